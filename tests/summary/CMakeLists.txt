mgpu_add_test(summary_tests UNITY GPU GPUSIM --sms 2
    SOURCES disk_test.cpp events_test.cpp projector_test.cpp trainer_test.cpp words_test.cpp
    LIBRARIES PkgConfig::PROTOBUF_C PNG::PNG)

# For tests/tools/test_tensorboard.py.
add_executable(write_sample_logs write_sample_logs.c)
target_link_libraries(write_sample_logs PRIVATE mgpu_internal mgpu::mgpu_static m)
