# mgpu_train as its users see it, with NumPy and the safetensors package as independent readers.

set(environment MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONDONTWRITEBYTECODE=1)

add_library(faults MODULE faults.c)
target_compile_definitions(faults PRIVATE _GNU_SOURCE)

foreach(topic config data events fashion_mnist faults options resume runs tensorboard training
              warm_start)
    add_test(NAME mgpu_train.${topic}
        COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
    set_tests_properties(mgpu_train.${topic} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()

foreach(program ckpt eval)
    add_test(NAME mgpu_${program}
        COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${program}.py)
    set_tests_properties(mgpu_${program} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()

foreach(framework PyTorch TensorFlow)
    string(TOLOWER frameworks.${framework} name)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_frameworks.py ${framework})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS full TIMEOUT 900)
endforeach()

add_test(NAME mgpu_train.many_kills
    COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_faults.py Kills)
set_tests_properties(mgpu_train.many_kills PROPERTIES
    ENVIRONMENT "${environment};MGPU_TEST_KILLS=200" LABELS full TIMEOUT 900)

set(cases Launchers)
if(MGPU_HAVE_MPI)
    list(APPEND cases Training Refusals Stopping)
endif()
if(MGPU_HAVE_NCCL)
    list(APPEND cases Threads)
endif()
if(MGPU_HAVE_NCCL AND MGPU_HAVE_MPI)
    list(APPEND cases Processes)
endif()
foreach(case ${cases})
    string(TOLOWER mgpu_train.ranks.${case} name)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_ranks.py ${case})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS mpi TIMEOUT 600)
endforeach()

# Each of these starts mgpu_train through on_gpu itself, to give every run its own gpusim options.
if(MGPU_HAVE_CUDA)
    foreach(case Accuracy Agreement Costs Placement Resume)
        string(TOLOWER mgpu_train.${case}.gpu name)
        add_test(NAME ${name}
            COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu.py ${case})
        set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS gpu TIMEOUT 900)
    endforeach()
endif()
