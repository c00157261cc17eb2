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
mgpu_add_script_test(perf COMMAND test_perf.Profiles test_perf.Comparison)

add_test(NAME bench COMMAND mgpu_bench --quick --device cpu)
mgpu_add_gpu_test(bench.gpu GPUSIM --sms 2 COMMAND $<TARGET_FILE:mgpu_bench> --quick --device gpu)

if(MGPU_HAVE_CUDA)
    mgpu_add_script_test(perf.gpu gpu COMMAND test_perf.SimulatedBench)
    mgpu_add_script_test(gpu_check gpu COMMAND test_gpu_check.Bundle test_gpu_check.Faults)
    mgpu_add_script_test(gpu_check.whole gpu full COMMAND test_gpu_check.WholeRun)
endif()
if(MGPU_HAVE_NCCL AND MGPU_HAVE_CUBLASLT)
    mgpu_add_gpu_test(probe.nccl COMMAND $<TARGET_FILE:mgpu_probe> nccl)
endif()
if(MGPU_HAVE_NVTX)
    add_library(print_ranges MODULE print_ranges.c)
    target_include_directories(print_ranges SYSTEM PRIVATE ${MGPU_NVTX_INCLUDE_DIR})
    mgpu_add_script_test(perf.ranges gpu COMMAND test_perf.Ranges)
endif()
