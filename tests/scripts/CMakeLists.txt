# mgpu_add_script_test(<name> <label>... COMMAND <unittest argument>...)
function(mgpu_add_script_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND")
    add_test(NAME ${name} COMMAND ${MGPU_TEST_PYTHON} -B -m unittest ${arg_COMMAND}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set(labels scripts ${arg_UNPARSED_ARGUMENTS})
    set_tests_properties(${name} PROPERTIES
        LABELS "${labels}" ENVIRONMENT MGPU_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 900)
endfunction()

mgpu_add_script_test(scripts COMMAND test_include_order test_setup)
if(MGPU_HAVE_CUDA)
    mgpu_add_script_test(gpu_check gpu COMMAND test_gpu_check.Bundle test_gpu_check.Faults)
    mgpu_add_script_test(gpu_check.whole gpu full COMMAND test_gpu_check.WholeRun)
endif()
