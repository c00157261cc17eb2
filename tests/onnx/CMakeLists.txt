# The ONNX importer, against ONNX's reference evaluator, its node cases, and real exporters.

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE mgpu::mgpu)

function(mgpu_add_onnx_test name topic)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "CASES;LABELS")
    add_test(NAME onnx.${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py ${arg_CASES})
    set_tests_properties(onnx.${name} PROPERTIES
        ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LABELS "${arg_LABELS}" TIMEOUT 900)
endfunction()

foreach(topic files import node_cases random_graphs)
    mgpu_add_onnx_test(${topic} ${topic})
endforeach()
mgpu_add_onnx_test(pytorch exporters CASES PyTorch LABELS full)
mgpu_add_onnx_test(scikit_learn exporters CASES ScikitLearn LABELS full)

mgpu_add_gpu_test(onnx.import.gpu GPUSIM --sms 2 LABELS full
    COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_import.py
    ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
