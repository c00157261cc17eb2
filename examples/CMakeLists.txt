# These build with mgpu, or alone against an installed one:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)

if(NOT TARGET mgpu::mgpu)
    project(mgpu_examples LANGUAGES C)
    if(NOT DEFINED ENV{CUDAARCHS})
        set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "mgpu's oldest; later cards run its PTX")
    endif()
    include(CheckLanguage)
    foreach(language CUDA Fortran)
        check_language(${language})
        if(CMAKE_${language}_COMPILER)
            enable_language(${language})
        endif()
    endforeach()
    find_package(mgpu REQUIRED)
    find_package(MPI COMPONENTS Fortran)
endif()

add_executable(train_arrays train_arrays.c)
target_link_libraries(train_arrays PRIVATE mgpu::mgpu m)

add_executable(poisson_pinn poisson_pinn.c)
target_link_libraries(poisson_pinn PRIVATE mgpu::mgpu m)

if(MGPU_HAVE_CUDA AND CMAKE_CUDA_COMPILER_LOADED)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared) # the one that mgpu uses
    add_executable(kernels kernels.cu)
    target_link_libraries(kernels PRIVATE mgpu::ops)
    add_executable(heat heat.cu)
    target_link_libraries(heat PRIVATE mgpu::mgpu)
endif()

# Trains a network, and exports it as rates.h and, for Fortran, rates.F90.
if(NOT CMAKE_CROSSCOMPILING)
    set(mgpu_ckpt mgpu_ckpt)
    if(NOT TARGET mgpu_ckpt)
        find_program(MGPU_CKPT mgpu_ckpt HINTS ${mgpu_DIR}/../../../bin REQUIRED)
        set(mgpu_ckpt ${MGPU_CKPT})
    endif()
    add_executable(reaction_fit reaction_fit.c)
    target_link_libraries(reaction_fit PRIVATE mgpu::mgpu)
    add_custom_command(OUTPUT rates.safetensors rates.h rates.F90 DEPENDS reaction_fit ${mgpu_ckpt}
        COMMAND reaction_fit rates.safetensors
        COMMAND ${mgpu_ckpt} export --format c --fortran rates.F90 rates.safetensors rates.h)
    add_custom_target(rates DEPENDS rates.h)
endif()

if(TARGET rates AND TARGET heat)
    add_executable(reaction reaction.cu)
    add_dependencies(reaction rates)
    target_include_directories(reaction PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()

if(TARGET mgpu::fortran)
    add_executable(newton newton.f90)
    target_link_libraries(newton PRIVATE mgpu::fortran)
endif()

if(TARGET mgpu::fortran_mpi AND MPI_Fortran_HAVE_F90_MODULE)
    add_executable(heat_mpi heat_mpi.f90)
    target_link_libraries(heat_mpi PRIVATE mgpu::fortran_mpi)
    target_compile_options(heat_mpi PRIVATE
        "$<$<Fortran_COMPILER_ID:GNU>:-ffpe-trap=invalid,zero,overflow>")
endif()
