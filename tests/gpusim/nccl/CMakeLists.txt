# The stand-in libnccl. Nothing may link it: only gpusim puts it on the loader's path.
add_library(gpusim_nccl SHARED api.cpp meeting.cpp rank.cpp)
target_link_libraries(gpusim_nccl PRIVATE gpusim_cudart mgpu_nccl_header Threads::Threads)
target_link_options(gpusim_nccl PRIVATE LINKER:--no-undefined)
target_compile_options(gpusim_nccl PRIVATE -O1)
set_target_properties(gpusim_nccl PROPERTIES
    OUTPUT_NAME nccl
    SUFFIX .so.2
    UNITY_BUILD ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)
add_dependencies(gpusim gpusim_nccl)

add_executable(gpusim_planted_nccl planted.c)
target_link_libraries(gpusim_planted_nccl PRIVATE
    mgpu_internal mgpu::ops_static mgpu_nccl_header CUDA::cudart Threads::Threads)

add_test(NAME gpusim.nccl COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_nccl.py)
set_tests_properties(gpusim.nccl PROPERTIES TIMEOUT 600 ENVIRONMENT
    "GPUSIM_BIN=$<TARGET_FILE_DIR:gpusim>;PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/../tests")
