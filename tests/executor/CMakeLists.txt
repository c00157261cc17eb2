mgpu_add_test(executor_tests GPU GPUSIM --sms 2 SOURCES executors_test.cpp)
