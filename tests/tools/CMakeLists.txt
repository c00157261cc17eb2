# mgpu_train as its users see it, with NumPy and the safetensors package as independent readers.

set(environment MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONDONTWRITEBYTECODE=1)

foreach(topic data fashion_mnist options runs training)
    add_test(NAME mgpu_train.${topic}
        COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py)
    set_tests_properties(mgpu_train.${topic} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()

# Each of these starts mgpu_train through on_gpu itself, to give every run its own gpusim options.
if(MGPU_HAVE_CUDA)
    foreach(case Accuracy Agreement Costs Placement)
        string(TOLOWER mgpu_train.${case}.gpu name)
        add_test(NAME ${name}
            COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu.py ${case})
        set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS gpu TIMEOUT 900)
    endforeach()
endif()
