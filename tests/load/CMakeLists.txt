# Large data and long runs. They count CPU time, memory and descriptors, and never the clock.

add_executable(many_steps many_steps.c)
target_link_libraries(many_steps PRIVATE mgpu::mgpu)

find_package(Threads REQUIRED)
add_library(heap_gauge MODULE heap_gauge.c)
target_compile_definitions(heap_gauge PRIVATE _GNU_SOURCE)
target_link_libraries(heap_gauge PRIVATE Threads::Threads)

set(environment
    MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools)
foreach(topic large_data long_runs)
    add_test(NAME load.${topic}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
    set_tests_properties(load.${topic} PROPERTIES
        ENVIRONMENT "${environment}" LABELS full TIMEOUT 1800)
endforeach()
