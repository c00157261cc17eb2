mgpu_add_test(model_tests UNITY GPU GPUSIM --sms 2 SOURCES load_test.cpp metric_test.cpp model_test.cpp)
