find_package(Threads REQUIRED)

# The loops over elements are the only test code that is worth optimising.
add_library(mgpu_test_loops STATIC float64.cpp table.cpp)
target_link_libraries(mgpu_test_loops PUBLIC mgpu_internal)
target_compile_options(mgpu_test_loops PRIVATE -O2)

add_library(mgpu_test_support STATIC
    arrays.cpp assertions.cpp backend.cpp files.cpp reference.cpp training.cpp)
target_link_libraries(mgpu_test_support PUBLIC
    mgpu_test_loops mgpu::mgpu_static GTest::gtest PkgConfig::JANSSON Threads::Threads)
target_compile_options(mgpu_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)
set_source_files_properties(backend.cpp PROPERTIES
    COMPILE_DEFINITIONS MGPU_HAVE_CUDNN=$<BOOL:${MGPU_HAVE_CUDNN}>)
target_precompile_headers(mgpu_test_support PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/precompiled.h>")
set_target_properties(mgpu_test_support PROPERTIES POSITION_INDEPENDENT_CODE OFF UNITY_BUILD ON)

# Programs find the data from their own path, so the same code works in a bundle that has moved.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/fixtures ${PROJECT_BINARY_DIR}/share/test-data SYMBOLIC)

if(MGPU_HAVE_CUDA)
    target_link_libraries(mgpu_test_support PUBLIC CUDA::cudart)
    add_executable(on_gpu on_gpu.c)
    target_link_libraries(on_gpu PRIVATE mgpu_internal CUDA::cudart)
endif()
