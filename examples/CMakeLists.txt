add_executable(train_arrays train_arrays.c)
target_link_libraries(train_arrays PRIVATE mgpu::mgpu m)
