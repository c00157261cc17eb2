# Bounds, the replay buffer and the caller's arrays in checkpoints, alone and on ranks as threads.
set(sources bounds_test.cpp replay_test.cpp kept_arrays_test.cpp)
if(MGPU_HAVE_CUDA)
    list(APPEND sources capture_test.cpp)
endif()
mgpu_add_test(online_tests UNITY LABELS threads GPU GPUSIM --devices 4 --sms 2 SOURCES ${sources})
