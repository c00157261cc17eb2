# Launches, bytes and bank conflicts. Only the simulator counts them, so these always use it.

add_executable(one_job one_job.c)
target_link_libraries(one_job PRIVATE mgpu::mgpu)
target_compile_definitions(one_job PRIVATE _GNU_SOURCE)
add_test(NAME costs.gpu COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_costs.py)
set_tests_properties(costs.gpu PROPERTIES
    LABELS gpu ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
