mgpu_add_test(train_tests UNITY GPU GPUSIM --sms 2
    SOURCES data_test.cpp divergence_test.cpp gradient_test.cpp hooks_test.cpp reference_test.cpp
            repeat_test.cpp scopes_test.cpp)
