# The manual, held to this build: its examples run, and its names and links are real.

# An example would need the sanitizers' flags, or an emulator.
if(MGPU_SANITIZE OR CMAKE_CROSSCOMPILING)
    return()
endif()

# The programs that the manual's commands name, as this build found them.
set(programs cmake=${CMAKE_COMMAND} cc=${CMAKE_C_COMPILER})
if(MGPU_HAVE_CUDA)
    list(APPEND programs nvcc=${CMAKE_CUDA_COMPILER} gpusim=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gpusim)
endif()
if(MGPU_HAVE_MPI)
    list(APPEND programs mpicc=${MPI_C_COMPILER} mpirun=${MGPU_TEST_MPIRUN})
endif()
if(MGPU_HAVE_FORTRAN)
    list(APPEND programs gfortran=${CMAKE_Fortran_COMPILER})
endif()
if(MGPU_HAVE_FORTRAN AND MPI_Fortran_HAVE_F90_MODULE)
    list(APPEND programs mpifort=${MPI_Fortran_COMPILER})
endif()
list(JOIN programs : programs)

set(environment MGPU_BUILD_DIR=${PROJECT_BINARY_DIR} MGPU_TEST_PROGRAMS=${programs}
    MGPU_HAVE_NCCL=${MGPU_HAVE_NCCL} MGPU_HAVE_NETCDF=${MGPU_HAVE_NETCDF})
foreach(topic examples reference)
    add_test(NAME docs.${topic}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
    set_tests_properties(docs.${topic} PROPERTIES
        LABELS scripts ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()
