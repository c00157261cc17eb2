file(GLOB kernels CONFIGURE_DEPENDS */*.cu)
# For one architecture, nvcc spends most of its time on the headers. With this it reads them once.
list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
list(JOIN lines "" lines)
file(CONFIGURE OUTPUT all_kernels.cu CONTENT "${lines}" @ONLY)
if(MGPU_LOCAL_GPUS)
    set(kernels ${CMAKE_CURRENT_BINARY_DIR}/all_kernels.cu)
endif()
mgpu_add_objects(mgpu_cuda_objects ${kernels})

# Without exceptions or guarded statics the objects need no C++ runtime, so C programs link them.
target_compile_options(mgpu_cuda_objects PRIVATE
    -Xcompiler=-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra -Xptxas=-warn-spills)

# nvcc's start-up code announces each kernel to the runtime. That goes by way of
# host/device/cuda/kernels.c, which so has the list of them.
target_compile_options(mgpu_cuda_objects PRIVATE
    -Xcompiler=-D__cudaRegisterFunction=mgpu_cuda_register_kernel)

# By default only the PTX is compressed. The machine code is most of a library.
target_compile_options(mgpu_cuda_objects PRIVATE -Xfatbin=-compress-all)
# This saves 30% more. Some drivers that run CUDA 12 cannot unpack it.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(mgpu_cuda_objects PRIVATE --compress-mode=size)
endif()
