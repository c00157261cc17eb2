# Baselines are loaded at run time or compiled from headers, so only headers are looked for.
if(MGPU_HAVE_CUDA)
    find_path(MGPU_CUB_INCLUDE_DIR cub/cub.cuh
        PATHS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl NO_DEFAULT_PATH)
endif()

find_package(OpenMP REQUIRED COMPONENTS C) # for the floors and baselines
file(GLOB sources CONFIGURE_DEPENDS bench/*.c)
add_executable(mgpu_bench ${sources})
target_link_libraries(mgpu_bench PRIVATE
    mgpu_static mgpu_internal mgpu_cudnn_header OpenMP::OpenMP_C PkgConfig::JANSSON m
    ${CMAKE_DL_LIBS})
target_compile_definitions(mgpu_bench PRIVATE
    MGPU_HAVE_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>
    MGPU_HAVE_CUB=$<BOOL:${MGPU_CUB_INCLUDE_DIR}>
    MGPU_HAVE_NVTX=$<BOOL:${MGPU_HAVE_NVTX}>)
# The loop that measures the peak rate needs its multiplies and adds fused.
set_source_files_properties(bench/floors.c PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

if(MGPU_HAVE_CUDA)
    target_link_libraries(mgpu_bench PRIVATE CUDA::cudart)
endif()
if(MGPU_CUB_INCLUDE_DIR)
    # CUB is slow to compile. Later cards run this architecture's PTX.
    add_library(mgpu_bench_cub OBJECT bench/cub_calls.cu)
    target_link_libraries(mgpu_bench_cub PRIVATE mgpu_internal)
    set_target_properties(mgpu_bench_cub PROPERTIES CUDA_ARCHITECTURES 80)
    target_link_libraries(mgpu_bench PRIVATE mgpu_bench_cub)
endif()

add_executable(mgpu_scaling scaling/main.c)
target_link_libraries(mgpu_scaling PRIVATE mgpu_tools_ranks)

if(MGPU_HAVE_CUBLASLT)
    file(GLOB sources CONFIGURE_DEPENDS gpu_check/probe/*.c)
    add_executable(mgpu_probe ${sources})
    target_link_libraries(mgpu_probe PRIVATE
        mgpu::ops_static mgpu_internal mgpu_cudnn_header mgpu_nccl_header CUDA::cudart pthread)
    target_compile_definitions(mgpu_probe PRIVATE MGPU_HAVE_CUBLASLT=1)
endif()
