mgpu_add_test(executor_tests GPU GPUSIM --sms 2 SOURCES executors_test.cpp)
mgpu_add_test(independent_rows_tests GPU GPUSIM --sms 2 SOURCES independent_rows_test.cpp)
target_compile_definitions(independent_rows_tests PRIVATE WITH_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>)
