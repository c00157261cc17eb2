set(sources ../data/staging_test.cpp input_scale_test.cpp ../convert/load_test.cpp metric_test.cpp
    model_test.cpp predict_test.cpp section_test.cpp standardize_test.cpp threads_test.cpp)
if(MGPU_HAVE_CUDA)
    list(APPEND sources default_stream_test.cpp)
endif()
mgpu_add_test(model_tests UNITY LABELS threads GPU GPUSIM --devices 2 --sms 2 SOURCES ${sources})
