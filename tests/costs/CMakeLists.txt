# Launches, bytes and bank conflicts. Only the simulator counts them, so these always use it.

add_executable(one_job one_job.c)
target_link_libraries(one_job PRIVATE mgpu::mgpu)
target_compile_definitions(one_job PRIVATE _GNU_SOURCE)
add_executable(default_job default_job.c)
target_link_libraries(default_job PRIVATE mgpu::mgpu_static mgpu_internal)

set(python ${MGPU_TEST_PYTHON} -B)
set(defaults ${CMAKE_CURRENT_SOURCE_DIR}/test_defaults.py)
add_test(NAME costs.gpu COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_costs.py)
add_test(NAME costs.defaults.gpu COMMAND ${python} ${defaults} Passes Tiles Science Ensembles)
set(cases OneLaunch Training TensorCores Bf16Chains)
if(MGPU_HAVE_CUBLASLT)
    list(APPEND cases Tf32)
endif()
add_test(NAME costs.fused.gpu COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_fused.py ${cases})
add_test(NAME costs.science.gpu COMMAND ${python} ${defaults} WideScience)
add_test(NAME costs.derivatives.gpu COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_derivatives.py)
set_tests_properties(costs.gpu costs.derivatives.gpu costs.defaults.gpu costs.fused.gpu costs.science.gpu PROPERTIES
    LABELS gpu ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set_property(TEST costs.science.gpu APPEND PROPERTY LABELS full)

set(cases Inference Conversions)
if(MGPU_HAVE_CUBLASLT)
    list(APPEND cases Tf32)
endif()
if(MGPU_HAVE_NCCL)
    list(APPEND cases SeveralGpus)
endif()
add_test(NAME costs.wide.gpu COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/test_wide.py ${cases})
set_tests_properties(costs.wide.gpu PROPERTIES
    LABELS gpu ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
