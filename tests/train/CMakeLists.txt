# These take the simulator a minute in the resident executor. The layered turn below has them too.
set(long ReferenceRuns.With*Hidden*/gpu Data.EachEpochAndSeed*/gpu Data.AnyLayout*/gpu Data.ASample*/gpu)
list(JOIN long : long)
mgpu_add_test(train_tests UNITY GPU GPUSIM --sms 2 ENVIRONMENT GTEST_FILTER=-${long}
    SOURCES checkpoint_test.cpp data_test.cpp divergence_test.cpp gradient_test.cpp hooks_test.cpp
            reference_test.cpp repeat_test.cpp scopes_test.cpp update_test.cpp
            steps_test.cpp callbacks_test.cpp spatial_test.cpp passes_test.cpp)
target_compile_definitions(train_tests PRIVATE MGPU_TEST_CUBLASLT=$<BOOL:${MGPU_HAVE_CUBLASLT}>)
if(MGPU_HAVE_CUDNN)
    target_sources(train_tests PRIVATE cudnn_test.cpp)
    target_link_libraries(train_tests PRIVATE mgpu_cudnn_header ${CMAKE_DL_LIBS})
    target_link_options(train_tests PRIVATE LINKER:--wrap=dlopen)
    # On its own, so that ctest lists it as skipped where NVIDIA's library is absent.
    add_test(NAME cudnn.descriptors COMMAND train_tests --gtest_filter=CudnnLibrary.*)
    set_tests_properties(cudnn.descriptors PROPERTIES SKIP_REGULAR_EXPRESSION "NOT checked")
endif()

# Small models go to the other executors by default, so the layered one takes a turn of its own.
set(again $<TARGET_FILE:train_tests> --gtest_brief=1 --gtest_filter=-Spatial*:Cudnn*)
add_test(NAME train_tests.layered COMMAND ${again})
set_tests_properties(train_tests.layered PROPERTIES
    ENVIRONMENT "MGPU_TEST_DEVICE=cpu;MGPU_TEST_LAYERED=1")
mgpu_add_gpu_test(train_tests.layered.gpu COMMAND ${again} GPUSIM --sms 2
    ENVIRONMENT MGPU_TEST_LAYERED=1)
mgpu_add_gpu_test(train_tests.long.gpu COMMAND ${again} --gtest_filter=${long} GPUSIM --sms 2
    LABELS full)

mgpu_add_test(executor_tests GPU GPUSIM --sms 2 SOURCES executors_test.cpp)
mgpu_add_test(memory_tests GPU GPUSIM --sms 2 SOURCES memory_test.cpp
    LIBRARIES PkgConfig::PROTOBUF_C PNG::PNG ${CMAKE_DL_LIBS})

# With two multiprocessors, a batch of 64 rows makes a layer of 256 by 256 large.
if(MGPU_HAVE_CUBLASLT)
    mgpu_add_test(cublaslt_tests GPU GPUSIM --sms 2 SOURCES cublaslt_test.cpp)
endif()
