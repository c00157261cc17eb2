# The headers of `mgpu_ckpt export --format c`, compiled and run as a solver's author would.

# The build runs the tool, for the example's header.
if(CMAKE_CROSSCOMPILING)
    return()
endif()

mgpu_add_test_program(c_export_cases SOURCES make_cases.cpp)

set(environment MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER})
set(cases Tool Host)
if(MGPU_HAVE_FORTRAN AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    list(APPEND environment FC=${CMAKE_Fortran_COMPILER})
endif()
if(MGPU_HAVE_CUDA)
    list(APPEND environment CUDACXX=${CMAKE_CUDA_COMPILER})
    list(APPEND cases Gpu)
endif()
foreach(case ${cases})
    string(TOLOWER c_export.${case} name)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_headers.py ${case})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
set_tests_properties(c_export.host PROPERTIES LABELS scripts)

set(rates ${PROJECT_BINARY_DIR}/examples/rates)
if(MGPU_HAVE_CUDA)
    set_tests_properties(c_export.gpu PROPERTIES LABELS "gpu;scripts")
    add_executable(c_export_live live_test.cu)
    add_dependencies(c_export_live rates)
    target_include_directories(c_export_live PRIVATE ${PROJECT_BINARY_DIR}/examples)
    target_link_libraries(c_export_live PRIVATE mgpu::mgpu)
    set_target_properties(c_export_live PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
    mgpu_add_gpu_test(c_export.live GPUSIM --sms 2 COMMAND $<TARGET_FILE:c_export_live>)
endif()

if(MGPU_HAVE_FORTRAN AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    set_source_files_properties(${rates}.F90 PROPERTIES GENERATED TRUE)
    foreach(api openmp openacc)
        add_custom_command(OUTPUT ${api}.o DEPENDS rates ${rates}.h
            COMMAND ${CMAKE_C_COMPILER} -O2 -fPIC -f${api} -foffload=disable
                    -c -x c -Drates_DEFINE ${rates}.h -o ${api}.o)
        add_executable(c_export_${api} rates_test.f90 ${rates}.F90 ${api}.o)
        add_dependencies(c_export_${api} rates)
        target_include_directories(c_export_${api} PRIVATE ${PROJECT_BINARY_DIR}/tests/fortran)
        target_link_libraries(c_export_${api} PRIVATE fortran_checks m)
        target_compile_options(c_export_${api} PRIVATE -f${api} -foffload=disable)
        target_link_options(c_export_${api} PRIVATE -f${api} -foffload=disable)
        set_target_properties(c_export_${api} PROPERTIES
            Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${api})
        add_test(NAME c_export.fortran.${api} COMMAND c_export_${api} ${rates}.safetensors)
        set_tests_properties(c_export.fortran.${api} PROPERTIES
            ENVIRONMENT "MGPU_TEST_DEVICE=cpu;ACC_DEVICE_TYPE=host")
    endforeach()
endif()
