# The stand-in libcudnn. Nothing may link it: only gpusim puts it on the loader's path.
add_library(gpusim_cudnn SHARED
    api_convolution.cpp api_descriptors.cpp api_pooling.cpp arithmetic.cpp handle.cpp)
target_link_libraries(gpusim_cudnn PRIVATE gpusim_cudart mgpu_cudnn_header ${CMAKE_DL_LIBS})
target_link_options(gpusim_cudnn PRIVATE LINKER:--no-undefined)
target_compile_options(gpusim_cudnn PRIVATE -O1 -ffp-contract=off)
set_target_properties(gpusim_cudnn PROPERTIES
    UNITY_BUILD ON
    OUTPUT_NAME cudnn
    SUFFIX .so.9
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)
# It is also the part that NVIDIA's keeps its convolutions in.
add_custom_command(TARGET gpusim_cudnn POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libcudnn.so.9 libcudnn_cnn.so.9
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)
if(NOT MGPU_HAVE_CUBLASLT) # cuDNN needs a library of that name even so
    add_custom_command(TARGET gpusim_cudnn POST_BUILD
        COMMAND ${CMAKE_COMMAND} -E create_symlink libcudnn.so.9
            libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}
        WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)
endif()
add_dependencies(gpusim gpusim_cudnn)

add_executable(gpusim_planted_cudnn planted.c)
target_link_libraries(gpusim_planted_cudnn PRIVATE
    mgpu_internal mgpu_cudnn_header mgpu::ops_static CUDA::cudart)

add_test(NAME gpusim.cudnn
    COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_cudnn.py)
set_tests_properties(gpusim.cudnn PROPERTIES TIMEOUT 600 ENVIRONMENT
    "GPUSIM_BIN=$<TARGET_FILE_DIR:gpusim>;PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/../tests")
