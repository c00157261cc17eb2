mgpu_add_test(derivative_tests UNITY LABELS threads GPU GPUSIM --sms 2
    SOURCES predict_test.cpp train_test.cpp)

add_executable(run_derivatives run_derivatives.c)
target_link_libraries(run_derivatives PRIVATE mgpu::mgpu)

# The script starts on_gpu itself, so that PyTorch does not load the simulator's libraries.
function(mgpu_add_pytorch_comparison name case)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_pytorch.py ${case})
    set(environment
        MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/onnx)
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT "${environment}" LABELS "full;${ARGN}" TIMEOUT 900)
endfunction()

mgpu_add_pytorch_comparison(derivatives.pytorch Cpu)
if(MGPU_HAVE_CUDA)
    mgpu_add_pytorch_comparison(derivatives.pytorch.gpu Gpu gpu)
endif()
