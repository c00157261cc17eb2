mgpu_add_test(derivative_tests UNITY LABELS threads GPU GPUSIM --sms 2
    SOURCES predict_test.cpp train_test.cpp)
