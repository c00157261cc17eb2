# A folder a release, which is never edited afterwards. docs/testing.md says how to record one.

foreach(release 0.1 0.2)
    # Strict C, on the shared library. With that release's header, it stands for a program that was
    # linked back then.
    foreach(headers old new)
        set(client client_${release}_${headers})
        add_executable(${client} ${release}/client.c)
        target_link_libraries(${client} PRIVATE mgpu::mgpu m)
        target_compile_options(${client} PRIVATE -pedantic)
        add_test(NAME release.${client} COMMAND ${client} cpu ${CMAKE_CURRENT_BINARY_DIR}/${client})
    endforeach()
    target_include_directories(client_${release}_old BEFORE PRIVATE ${release}/include)
    mgpu_add_gpu_test(release.client_${release}_old.gpu GPUSIM --sms 2
        COMMAND $<TARGET_FILE:client_${release}_old> gpu ${CMAKE_CURRENT_BINARY_DIR}/gpu_${release})

    if(MGPU_HAVE_FORTRAN)
        add_executable(client_${release}_fortran ${release}/client.f90)
        target_link_libraries(client_${release}_fortran PRIVATE mgpu::fortran)
        add_test(NAME release.client_${release}_fortran COMMAND client_${release}_fortran)
    endif()
endforeach()

foreach(case Interface Stored)
    string(TOLOWER release.${case} name)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_release.py ${case})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT "MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};CC=${CMAKE_C_COMPILER}")
endforeach()
# It links a program of its own, which would lack the sanitizers' runtimes.
set_tests_properties(release.interface PROPERTIES LABELS scripts)
