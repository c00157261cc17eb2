mgpu_add_test(model_tests UNITY GPU GPUSIM --sms 2 SOURCES metric_test.cpp model_test.cpp)
