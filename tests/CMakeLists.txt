# docs/testing.md explains the labels, and how a GPU test finds a GPU or the simulator.

find_package(GTest REQUIRED)
include(GoogleTest)
include(support/AddTest.cmake)

# tools/setup makes this environment. Tests that read our files with Python's packages use it.
find_program(MGPU_TEST_PYTHON python3
    HINTS ${PROJECT_SOURCE_DIR}/build/venv/bin REQUIRED DOC "Python with numpy and safetensors")

if(MGPU_HAVE_MPI)
    set(MGPU_TEST_MPIRUN ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/test_mpirun)
    configure_file(support/test_mpirun.in ${MGPU_TEST_MPIRUN} @ONLY)
endif()

set(folders support formats kernels device comm executor model derivatives summary train online
    crossed tools load scripts package release docs onnx)
if(MGPU_HAVE_CUDA)
    list(APPEND folders costs gpusim)
endif()
if(MGPU_HAVE_FORTRAN)
    list(APPEND folders fortran)
endif()
foreach(folder ${folders} c_export)
    add_subdirectory(${folder})
endforeach()

# perf/gpu_check packs these.
get_property(programs GLOBAL PROPERTY mgpu_gpu_test_programs)
list(JOIN programs "\n" programs)
file(WRITE ${PROJECT_BINARY_DIR}/gpu_test_programs.txt "${programs}\n")

# Each example checks its own result.
add_test(NAME examples.train_arrays COMMAND train_arrays)
mgpu_add_gpu_test(examples.kernels GPUSIM --sms 2 COMMAND $<TARGET_FILE:kernels>)
mgpu_add_gpu_test(examples.heat GPUSIM --sms 2 COMMAND $<TARGET_FILE:heat>)
if(TARGET reaction)
    mgpu_add_gpu_test(examples.reaction GPUSIM --sms 2 COMMAND $<TARGET_FILE:reaction>)
endif()
add_test(NAME examples.poisson_pinn COMMAND ${MGPU_TEST_PYTHON} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/derivatives/test_pinn.py $<TARGET_FILE:poisson_pinn>)
if(TARGET newton)
    add_test(NAME examples.newton COMMAND newton)
endif()
if(TARGET heat_mpi)
    add_test(NAME examples.heat_mpi COMMAND ${MGPU_TEST_MPIRUN} -n 2 $<TARGET_FILE:heat_mpi>)
    # Its thousands of small messages would each wait for a time slice beside another test.
    set_tests_properties(examples.heat_mpi PROPERTIES LABELS mpi PROCESSORS 2 TIMEOUT 600)
endif()
