find_package(Threads REQUIRED)

add_library(mgpu_test_support STATIC files.cpp)
target_link_libraries(mgpu_test_support PUBLIC
    mgpu_internal mgpu::mgpu_static GTest::gtest Threads::Threads)
target_compile_options(mgpu_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
target_precompile_headers(mgpu_test_support PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/precompiled.h>")
set_target_properties(mgpu_test_support PROPERTIES POSITION_INDEPENDENT_CODE OFF)

# Programs find the data from their own path, so the same code works in a bundle that has moved.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/data ${PROJECT_BINARY_DIR}/share/test-data SYMBOLIC)

if(MGPU_HAVE_CUDA)
    target_link_libraries(mgpu_test_support PUBLIC CUDA::cudart)
    add_executable(on_gpu on_gpu.c)
    target_link_libraries(on_gpu PRIVATE mgpu_internal CUDA::cudart)
endif()
