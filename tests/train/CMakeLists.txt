# One program has the cases of every folder that need a trainer, so that they compile as one file.

# These take the simulator a minute in the resident executor. The layered turn below has them too.
set(long ReferenceRuns.With*Hidden*/gpu Data.EachEpochAndSeed*/gpu Data.AnyLayout*/gpu Data.ASample*/gpu)
list(JOIN long : long)
mgpu_add_test(train_tests UNITY GPU GPUSIM --sms 2 ENVIRONMENT GTEST_FILTER=-${long}
    SOURCES ../checkpoint/checkpoint_test.cpp ../data/data_test.cpp divergence_test.cpp
            ../network/gradient_test.cpp hooks_test.cpp reference_test.cpp repeat_test.cpp
            scopes_test.cpp update_test.cpp steps_test.cpp ../network/callbacks_test.cpp
            ../network/spatial_test.cpp ../network/nodes_test.cpp ../network/imported_test.cpp
            passes_test.cpp validation_test.cpp)
target_compile_definitions(train_tests PRIVATE MGPU_TEST_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>)
if(MGPU_HAVE_CUDNN)
    target_sources(train_tests PRIVATE ../device/cudnn_test.cpp)
    target_link_libraries(train_tests PRIVATE mgpu_cudnn_header ${CMAKE_DL_LIBS})
    target_link_options(train_tests PRIVATE LINKER:--wrap=dlopen)
    # On its own, so that ctest lists it as skipped where NVIDIA's library is absent.
    add_test(NAME cudnn.descriptors COMMAND train_tests --gtest_filter=CudnnLibrary.*)
    set_tests_properties(cudnn.descriptors PROPERTIES SKIP_REGULAR_EXPRESSION "NOT checked")
endif()

mgpu_add_test(network_tests UNITY GPU GPUSIM --sms 2
    SOURCES ../network/operations_test.cpp ../executor/tiled_test.cpp
            ../executor/tiled_training_test.cpp ensemble_test.cpp)

# Small models go to the other executors by default, so the layered one takes a turn of its own.
set(again $<TARGET_FILE:train_tests> --gtest_brief=1 --gtest_filter=-Spatial*:Cudnn*)
add_test(NAME train_tests.layered COMMAND ${again})
set_tests_properties(train_tests.layered PROPERTIES
    ENVIRONMENT "MGPU_TEST_DEVICE=cpu;MGPU_TEST_LAYERED=1")
mgpu_add_gpu_test(train_tests.layered.gpu COMMAND ${again} GPUSIM --sms 2
    ENVIRONMENT MGPU_TEST_LAYERED=1)
mgpu_add_gpu_test(train_tests.long.gpu COMMAND ${again} --gtest_filter=${long} GPUSIM --sms 2
    LABELS full)
