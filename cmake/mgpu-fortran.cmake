# Defines mgpu::fortran and mgpu::fortran_mpi from the sources in `folder`. find_package(mgpu) does
# this in the caller's own build, since a .mod file suits one compiler, and mgpu_mpi one MPI.
function(mgpu_add_fortran_modules folder)
    add_library(mgpu_fortran STATIC EXCLUDE_FROM_ALL ${folder}/mgpu.F90)
    target_link_libraries(mgpu_fortran PUBLIC mgpu::mgpu)

    # With mpifort as the compiler there is no such target, and no need of one.
    add_library(mgpu_fortran_mpi STATIC EXCLUDE_FROM_ALL ${folder}/mgpu_mpi.f90)
    target_link_libraries(mgpu_fortran_mpi PUBLIC
        mgpu_fortran $<TARGET_NAME_IF_EXISTS:MPI::MPI_Fortran>)

    foreach(name fortran fortran_mpi)
        set(modules ${CMAKE_CURRENT_BINARY_DIR}/mgpu_${name}_modules)
        set_target_properties(mgpu_${name} PROPERTIES
            Fortran_MODULE_DIRECTORY ${modules} POSITION_INDEPENDENT_CODE ON)
        # Threads call the module at once. Without this, -fcheck=recursion would stop them.
        target_compile_options(mgpu_${name} PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-frecursive>)
        target_include_directories(mgpu_${name} INTERFACE ${modules})
        add_library(mgpu::${name} ALIAS mgpu_${name})
    endforeach()
endfunction()
