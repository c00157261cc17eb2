# The tools as their users see them, with NumPy and the safetensors package as independent readers.

# mgpu_add_tool_test(<name> <topic> [CASES <class>...] [LABELS <label>...] [ENVIRONMENT <a=b>...])
function(mgpu_add_tool_test name topic)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "CASES;LABELS;ENVIRONMENT")
    string(TOLOWER ${name} name)
    add_test(NAME ${name}
        COMMAND ${MGPU_TEST_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py ${arg_CASES})
    set(environment MGPU_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_ENVIRONMENT})
    set_tests_properties(${name} PROPERTIES
        ENVIRONMENT "${environment}" LABELS "${arg_LABELS}" TIMEOUT 900 SKIP_RETURN_CODE 77)
endfunction()

foreach(library counts faults)
    add_library(${library} MODULE ${library}.c)
    target_compile_definitions(${library} PRIVATE _GNU_SOURCE)
    target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
# It defines memcmp, which a sanitizer's runtime calls before it is ready to check anything.
target_compile_options(counts PRIVATE -fno-builtin -fno-sanitize=all)

foreach(topic config data events fashion_mnist faults numpy options regression resume runs
              slurm_runs missing table_layouts tables tensorboard training warm_start)
    mgpu_add_tool_test(mgpu_train.${topic} ${topic})
endforeach()
mgpu_add_tool_test(mgpu_train.memory memory CASES Cpu)
mgpu_add_tool_test(mgpu_train.cgroups cgroups CASES Alone)
mgpu_add_tool_test(mgpu_train.ranks.launchers ranks CASES Launchers)
mgpu_add_tool_test(mgpu_train.convolution convolution CASES Images)
mgpu_add_tool_test(mgpu_train.convolution.accuracy convolution CASES Accuracy LABELS full)
mgpu_add_tool_test(growth growth)
mgpu_add_tool_test(limits limits)
mgpu_add_tool_test(weights weights)
mgpu_add_tool_test(mgpu_ckpt ckpt)
mgpu_add_tool_test(mgpu_eval eval)
mgpu_add_tool_test(mgpu_predict predict)

foreach(framework PyTorch TensorFlow)
    mgpu_add_tool_test(frameworks.${framework} frameworks CASES ${framework} LABELS full)
endforeach()
mgpu_add_tool_test(mgpu_train.many_kills faults CASES Kills LABELS full
    ENVIRONMENT MGPU_TEST_KILLS=200)

if(MGPU_HAVE_MPI)
    foreach(case Training Refusals Stopping Uncounted)
        mgpu_add_tool_test(mgpu_train.ranks.${case} ranks CASES ${case} LABELS mpi)
    endforeach()
    mgpu_add_tool_test(mgpu_train.cgroups.ranks cgroups CASES Ranks LABELS mpi)
    mgpu_add_tool_test(mgpu_train.slurm slurm LABELS mpi full)
endif()

# Each of these starts the simulator or on_gpu itself, to give every run its own options.
if(MGPU_HAVE_CUDA)
    foreach(case Agreement Costs Placement Resume)
        mgpu_add_tool_test(mgpu_train.${case}.gpu gpu CASES ${case} LABELS gpu)
    endforeach()
    mgpu_add_tool_test(mgpu_train.accuracy.gpu gpu CASES Accuracy LABELS gpu full)
    mgpu_add_tool_test(mgpu_train.memory.gpu memory CASES Gpu LABELS gpu)
endif()
if(MGPU_HAVE_CUDNN)
    mgpu_add_tool_test(mgpu_train.convolution.gpu convolution CASES Gpu LABELS gpu)
endif()
if(MGPU_HAVE_NCCL)
    mgpu_add_tool_test(mgpu_train.ranks.threads ranks CASES Threads LABELS gpu threads)
endif()
if(MGPU_HAVE_NCCL AND MGPU_HAVE_MPI)
    mgpu_add_tool_test(mgpu_train.ranks.processes ranks CASES Processes LABELS gpu mpi)
    mgpu_add_tool_test(mgpu_train.memory.ranks memory CASES Ranks LABELS gpu mpi)
endif()
