# The features in pairs. The default run takes a share of the cases, and `full` takes them all.
mgpu_add_test(crossed_tests LABELS threads GPU GPUSIM --devices 4 --sms 2
    ENVIRONMENT GTEST_FILTER=Crossed.AShare* SOURCES crossed_test.cpp reference.cpp)
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
target_compile_definitions(crossed_tests PRIVATE WITH_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>)

set(every_pair $<TARGET_FILE:crossed_tests> --gtest_brief=1 --gtest_filter=Crossed.EveryPair*)
add_test(NAME crossed_tests.every_pair COMMAND ${every_pair})
set_tests_properties(crossed_tests.every_pair PROPERTIES
    LABELS full ENVIRONMENT MGPU_TEST_DEVICE=cpu TIMEOUT 900)
mgpu_add_gpu_test(crossed_tests.every_pair.gpu COMMAND ${every_pair} GPUSIM --devices 4 --sms 2
    LABELS full)
