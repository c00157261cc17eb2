# The functions that declare tests.

option(MGPU_FULL_CHECKS "Also build the programs that only the tests labelled `full` need" OFF)

# Each simulated test of the default run leaves <test>.json here. They are all setups of the
# fixture `gpusim_stats`, so a test that requires it runs after them.
set(MGPU_GPUSIM_STATS_DIR ${PROJECT_BINARY_DIR}/gpusim-stats)
file(MAKE_DIRECTORY ${MGPU_GPUSIM_STATS_DIR})

# mgpu_add_test_program(<name> SOURCES <file>... [LIBRARIES <target>...] [UNITY])
# A GoogleTest program that may use the library's internals and tests/support. Test code is not
# optimised, since it compiles for far longer than it runs. UNITY compiles the files as one, so
# that the compiler and clang-tidy go through GoogleTest's headers once.
function(mgpu_add_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "UNITY" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE mgpu_test_support GTest::gtest_main ${arg_LIBRARIES})
    target_precompile_headers(${name} REUSE_FROM mgpu_test_support)
    # The precompiled header must see the flags that it was built with, -fPIC among them.
    set_target_properties(${name} PROPERTIES
        POSITION_INDEPENDENT_CODE OFF UNITY_BUILD ${arg_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# mgpu_add_gpu_test(<name> COMMAND <argument>... [GPUSIM <option>...] [LABELS <label>...]
#                   [ENVIRONMENT <name>=<value>...] [TIMEOUT <seconds>] [SIMULATE])
# Runs the command on a GPU if the machine has one when the test runs, and else under gpusim with
# those options. SIMULATE always takes gpusim. A build without CUDA has no such tests.
#
# Without SIMULATE it also adds <name>.132_sms, labelled `full`: the same under gpusim with an H100's
# multiprocessors, whose number picks the tiles, splits and executors that a card will run.
function(mgpu_add_gpu_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "SIMULATE" "TIMEOUT" "COMMAND;GPUSIM;LABELS;ENVIRONMENT")
    if(NOT MGPU_HAVE_CUDA)
        return()
    endif()
    set(environment MGPU_TEST_DEVICE=gpu MGPU_SEPARATE_ALLOCATIONS=1 ${arg_ENVIRONMENT})
    if(arg_SIMULATE)
        list(APPEND environment MGPU_TEST_SIMULATE=1)
    endif()
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 900)
    endif()
    if(NOT arg_SIMULATE)
        # The last --sms counts. The lock keeps the two from writing the same files at once.
        mgpu_add_gpu_test(${name}.132_sms SIMULATE COMMAND ${arg_COMMAND} TIMEOUT 1800
            GPUSIM ${arg_GPUSIM} --sms 132 LABELS full ENVIRONMENT ${arg_ENVIRONMENT})
        set_tests_properties(${name}.132_sms PROPERTIES RESOURCE_LOCK ${name})
    endif()
    set(fixtures "")
    if(NOT "full" IN_LIST arg_LABELS)
        list(APPEND arg_GPUSIM --stats ${MGPU_GPUSIM_STATS_DIR}/${name}.json)
        set(fixtures gpusim_stats)
    endif()
    add_test(NAME ${name} COMMAND on_gpu ${arg_GPUSIM} -- ${arg_COMMAND})
    set(labels gpu ${arg_LABELS})
    set_tests_properties(${name} PROPERTIES LABELS "${labels}" ENVIRONMENT "${environment}"
        TIMEOUT ${arg_TIMEOUT} FIXTURES_SETUP "${fixtures}" RESOURCE_LOCK ${name})
endfunction()

# The PTX of each other architecture that was built, under another schedule and with other cases.
function(mgpu_add_simulated_variants name)
    foreach(architecture 75 80 120)
        if(architecture IN_LIST CMAKE_CUDA_ARCHITECTURES)
            mgpu_add_gpu_test(${name}.sm_${architecture} SIMULATE LABELS full
                COMMAND $<TARGET_FILE:${name}> --gtest_brief=1
                GPUSIM ${ARGN} --arch ${architecture} --seed ${architecture}
                ENVIRONMENT MGPU_TEST_SEED=${architecture})
        endif()
    endforeach()
endfunction()

# mgpu_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [LABELS <label>...]
#               [ENVIRONMENT <name>=<value>...] [UNITY] [GPU] [GPUSIM <option>...])
# Builds the program <name> and runs it as the test <name>. With GPU it is also the test <name>.gpu,
# in which the cases of tests/support/backend.h take the GPU, and it joins perf/gpu_check's bundle.
function(mgpu_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "GPU;UNITY" ""
        "SOURCES;LIBRARIES;LABELS;ENVIRONMENT;GPUSIM")
    mgpu_add_test_program(${name} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES})
    set_target_properties(${name} PROPERTIES UNITY_BUILD ${arg_UNITY})
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    set(environment MGPU_TEST_DEVICE=cpu ${arg_ENVIRONMENT})
    set_tests_properties(${name} PROPERTIES
        LABELS "${arg_LABELS}" ENVIRONMENT "${environment}" TIMEOUT 600)
    if(arg_GPU)
        mgpu_add_gpu_test(${name}.gpu COMMAND $<TARGET_FILE:${name}> --gtest_brief=1
            GPUSIM ${arg_GPUSIM} LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT})
        mgpu_add_simulated_variants(${name} ${arg_GPUSIM})
        set_property(GLOBAL APPEND PROPERTY mgpu_gpu_test_programs ${name})
    endif()
endfunction()
