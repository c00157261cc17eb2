add_test(NAME fortran.mirror COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_mirror.py
    ${PROJECT_SOURCE_DIR}/include/mgpu)

# Simulations are often built to trap, and the library must raise nothing in their threads.
add_compile_options("$<$<Fortran_COMPILER_ID:GNU>:-O0;-ffpe-trap=invalid,zero,overflow>")

add_library(fortran_checks STATIC checks.f90)
target_link_libraries(fortran_checks PUBLIC mgpu::fortran)

foreach(topic arrays objects derivatives device_memory online)
    add_executable(fortran_${topic} ${topic}_test.f90)
    target_link_libraries(fortran_${topic} PRIVATE fortran_checks)
    add_test(NAME fortran.${topic} COMMAND fortran_${topic})
    set_tests_properties(fortran.${topic} PROPERTIES
        ENVIRONMENT "MGPU_TEST_DEVICE=cpu;ACC_DEVICE_TYPE=host")
    mgpu_add_gpu_test(fortran.${topic}.gpu GPUSIM --sms 2 COMMAND $<TARGET_FILE:fortran_${topic}>
        ENVIRONMENT ACC_DEVICE_TYPE=host)
endforeach()
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    target_compile_options(fortran_device_memory PRIVATE -fopenacc -foffload=disable)
    target_link_options(fortran_device_memory PRIVATE -fopenacc -foffload=disable)

    add_executable(fortran_threads threads_test.f90)
    target_link_libraries(fortran_threads PRIVATE mgpu::fortran)
    target_compile_options(fortran_threads PRIVATE -fopenmp)
    target_link_options(fortran_threads PRIVATE -fopenmp)
    add_test(NAME fortran.threads COMMAND fortran_threads)
endif()

if(MPI_Fortran_HAVE_F90_MODULE)
    foreach(topic ranks timeout)
        add_executable(fortran_${topic} ${topic}_test.f90)
        target_link_libraries(fortran_${topic} PRIVATE fortran_checks mgpu::fortran_mpi)
    endforeach()
    add_test(NAME fortran.ranks COMMAND ${MGPU_TEST_MPIRUN} -n 3 $<TARGET_FILE:fortran_ranks>)
    add_test(NAME fortran.timeout COMMAND ${MGPU_TEST_MPIRUN} -n 2 $<TARGET_FILE:fortran_timeout>)
    set_tests_properties(fortran.ranks fortran.timeout PROPERTIES
        LABELS mpi ENVIRONMENT MGPU_TEST_DEVICE=cpu TIMEOUT 600)
    set_tests_properties(fortran.timeout PROPERTIES PASS_REGULAR_EXPRESSION "both steps timed out"
        FAIL_REGULAR_EXPRESSION "failed: ")
endif()
