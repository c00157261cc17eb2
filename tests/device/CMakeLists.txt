set(sources device_test.cpp guest_test.cpp)
if(MGPU_HAVE_CUDA)
    list(APPEND sources stream_test.cpp)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
mgpu_add_test(device_tests UNITY GPU SOURCES ${sources} LIBRARIES OpenMP::OpenMP_CXX)
# OpenMP's flag would not match the precompiled header.
set_target_properties(device_tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

# Only a second GPU can show that calls leave the current one alone.
mgpu_add_gpu_test(device_tests.two_gpus SIMULATE GPUSIM --devices 2
    COMMAND $<TARGET_FILE:device_tests> --gtest_brief=1)

# It builds its programs with both GCC and Clang, which a sanitizer's runtime would not allow.
if(NOT MGPU_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_test(NAME host_threads
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_host_threads.py)
    set_tests_properties(host_threads PROPERTIES
        ENVIRONMENT MGPU_LIBRARY=$<TARGET_FILE:mgpu> LABELS scripts TIMEOUT 600)
endif()

add_test(NAME exports
    COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.py --nm ${CMAKE_NM}
            --headers ${PROJECT_SOURCE_DIR}/include/mgpu
            --whole $<TARGET_FILE:mgpu> --ops $<TARGET_FILE:mgpu_ops>
            --static $<TARGET_FILE:mgpu_static>)

mgpu_add_test(memory_tests GPU GPUSIM --sms 2 SOURCES memory_test.cpp
    LIBRARIES mgpu_tools_common PkgConfig::PROTOBUF_C PNG::PNG ${CMAKE_DL_LIBS})

# With two multiprocessors, a batch of 64 rows makes a layer of 256 by 256 large.
if(MGPU_HAVE_CUBLASLT)
    mgpu_add_test(cublaslt_tests GPU GPUSIM --sms 2 SOURCES cublaslt_test.cpp)
endif()
