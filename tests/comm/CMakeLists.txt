# Ranks as threads, on every transport; then as processes, under a real MPI.

set(sources comm_test.cpp data_parallel_test.cpp data_parallel_steps_test.cpp watchdog_test.cpp)
if(MGPU_HAVE_NCCL)
    list(APPEND sources nccl_test.cpp)
endif()
mgpu_add_test(comm_tests UNITY GPU GPUSIM --devices 8 --sms 2 LABELS threads
    SOURCES ${sources} LIBRARIES mgpu_nccl_header)

if(MGPU_HAVE_NCCL)
    add_executable(late_load late_load.c)
    target_link_libraries(late_load PRIVATE mgpu::mgpu mgpu_internal pthread)
    set(run gpusim --devices 2 --sms 2 -- env -u CUDA_MODULE_LOADING $<TARGET_FILE:late_load>)
    add_test(NAME comm.late_load.own COMMAND ${run} 32 fp32)
    if(MGPU_HAVE_CUBLASLT)
        add_test(NAME comm.late_load.cublaslt COMMAND ${run} 1024,256 tf32)
    endif()
    if(MGPU_HAVE_CUDNN)
        add_test(NAME comm.late_load.cudnn COMMAND ${run} conv4k3,pool2 fp32)
    endif()
endif()

if(NOT MGPU_HAVE_MPI)
    return()
endif()

add_executable(mpi_client mpi_client.c)
target_link_libraries(mpi_client PRIVATE mgpu::mgpu MPI::MPI_C mgpu_internal)
target_compile_options(mpi_client PRIVATE -pedantic)

set(cases Cpu)
if(MGPU_HAVE_NCCL)
    list(APPEND cases Gpu)
endif()
foreach(case ${cases})
    string(TOLOWER ${case} name)
    add_test(NAME comm.mpi.${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_mpi.py ${case})
    set_tests_properties(comm.mpi.${name} PROPERTIES
        ENVIRONMENT MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LABELS mpi TIMEOUT 600)
endforeach()
