# The stand-in libcublasLt. Nothing may link it: only gpusim puts it on the loader's path.
add_library(gpusim_cublaslt SHARED api_descriptors.cpp api_matmul.cpp product.cpp rules.cpp)
target_link_libraries(gpusim_cublaslt PRIVATE gpusim_cudart)
target_link_options(gpusim_cublaslt PRIVATE LINKER:--no-undefined)
target_compile_options(gpusim_cublaslt PRIVATE -O1 -ffp-contract=off)
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(gpusim_cublaslt PROPERTIES
    UNITY_BUILD ON
    OUTPUT_NAME cublasLt
    SUFFIX .so.${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)
add_dependencies(gpusim gpusim_cublaslt)

add_executable(gpusim_planted_cublaslt planted.c)
target_link_libraries(gpusim_planted_cublaslt PRIVATE
    mgpu_internal mgpu::ops_static CUDA::cudart)

add_test(NAME gpusim.cublaslt
    COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_cublaslt.py)
set_tests_properties(gpusim.cublaslt PROPERTIES TIMEOUT 600 ENVIRONMENT
    "GPUSIM_BIN=$<TARGET_FILE_DIR:gpusim>;PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/../tests")
