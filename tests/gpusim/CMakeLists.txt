# gpusim: a stand-in libcudart that interprets PTX. See docs/simulator.md.

foreach(library zstd lz4 jansson)
    find_library(GPUSIM_${library}_LIBRARY ${library} REQUIRED)
    find_path(GPUSIM_${library}_INCLUDE_DIR ${library}.h REQUIRED)
    include_directories(SYSTEM ${GPUSIM_${library}_INCLUDE_DIR})
endforeach()
find_package(Threads REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})
set(GPUSIM_CUDART libcudart.so.${CUDAToolkit_VERSION_MAJOR})

add_library(gpusim_interpreter OBJECT
    check/cluster_races.cpp check/footprint.cpp check/order.cpp check/races.cpp check/shadow.cpp
    check/traffic.cpp
    core/fault.cpp core/settings.cpp
    exec/access.cpp exec/block.cpp exec/cluster.cpp exec/compile.cpp exec/decoder.cpp
    exec/launch.cpp exec/memory.cpp exec/program.cpp exec/special_registers.cpp exec/warp.cpp
    isa/async_copy.cpp isa/atomic.cpp isa/bits.cpp isa/cluster.cpp isa/compare.cpp isa/control.cpp
    isa/convert.cpp isa/float.cpp isa/float_modes.cpp isa/forms.cpp isa/integer.cpp
    isa/load_store.cpp isa/move.cpp isa/tensor.cpp isa/warp_level.cpp
    ptx/fatbin.cpp ptx/lexer.cpp ptx/parse_body.cpp ptx/parse_module.cpp)
# Optimised in every build type, or the GPU tests would take hours. PTX says what is fused.
target_compile_options(gpusim_interpreter PRIVATE
    -O2 -ftree-vectorize -ffp-contract=off -fno-math-errno -fvisibility=hidden)
if(MGPU_SANITIZE MATCHES thread)
    # It runs under the runtime's lock, and would be many times as slow.
    target_compile_options(gpusim_interpreter PRIVATE -fno-sanitize=thread)
endif()
target_link_libraries(gpusim_interpreter PUBLIC ${GPUSIM_zstd_LIBRARY} ${GPUSIM_lz4_LIBRARY})

configure_file(runtime/exports.map.in exports.map @ONLY)
add_library(gpusim_cudart SHARED
    runtime/api_copy.cpp runtime/api_device.cpp runtime/api_driver.cpp runtime/api_graph.cpp
    runtime/api_launch.cpp runtime/api_memory.cpp runtime/api_stream.cpp runtime/library.cpp
    runtime/modules.cpp runtime/reports.cpp runtime/runtime.cpp runtime/scheduler.cpp
    runtime/streams.cpp)
target_link_libraries(gpusim_cudart PRIVATE gpusim_interpreter Threads::Threads)
target_link_options(gpusim_cudart PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:--no-undefined)
# With NVIDIA's soname, a function that is missing here is an error instead of a call to theirs.
set_target_properties(gpusim_cudart PROPERTIES
    OUTPUT_NAME cudart
    SUFFIX .so.${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)

add_library(gpusim_stats OBJECT tools/stats.cpp)
target_link_libraries(gpusim_stats PUBLIC ${GPUSIM_jansson_LIBRARY})

add_executable(gpusim tools/launcher.cpp)
target_compile_definitions(gpusim PRIVATE GPUSIM_CUDART="${GPUSIM_CUDART}")
target_link_libraries(gpusim PRIVATE gpusim_stats)
add_dependencies(gpusim gpusim_cudart)

add_executable(gpusim_inspect tools/inspect.cpp)
target_link_libraries(gpusim_inspect PRIVATE gpusim_interpreter gpusim_stats)

# Reading the standard headers is most of the time that a file takes, to compile and to lint.
set_target_properties(gpusim_interpreter gpusim_cudart PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 18)
# Its operations have the same names as the integers'.
set_source_files_properties(isa/float.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Little time is spent in these, so they are compiled for a quick build.
foreach(target gpusim_cudart gpusim_stats gpusim gpusim_inspect)
    target_compile_options(${target} PRIVATE -O1)
endforeach()

set(venv ${PROJECT_SOURCE_DIR}/build/venv) # from tools/setup
add_subdirectory(tests)
if(MGPU_HAVE_CUBLASLT)
    add_subdirectory(cublaslt)
endif()
if(MGPU_HAVE_CUDNN)
    add_subdirectory(cudnn)
endif()
if(MGPU_HAVE_NCCL)
    add_subdirectory(nccl)
endif()
if(MGPU_FULL_CHECKS)
    add_subdirectory(calibration)
endif()

# ---- Checks on the library's kernels

# Patterns for the kernels that are bound by memory, and so must use 128-bit accesses.
set(memory_bound_kernels activation_backward_kernel activation_forward_kernel add_splits_kernel
    convert_kernel gather_kernel finite_check_kernel [0-9]loss_kernel montage_kernelIj softmax_kernel update_kernel)
# These write little.
set(reading_kernels count_zeros_kernel histogram_kernel image_pixels_kernel pr_.*_kernel)

add_test(NAME gpusim.machine_code
    COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/tools/check_machine_code.py
        $<TARGET_FILE:mgpu> --wide ${memory_bound_kernels} --wide-loads ${reading_kernels}
        --tensor bf16_kernel fused_forward_.*kernel fused_gradients_kernel tile_forward_tensor_kernel
        --tools ${venv} ${CUDAToolkit_BIN_DIR})

# MGPU_LOCAL_GPUS compiles the kernels as one file, in which their names must not clash.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    add_test(NAME gpusim.one_file
        COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -arch=sm_90 -ptx --fdevice-syntax-only
            -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_BINARY_DIR}/generated
            ${PROJECT_BINARY_DIR}/kernels/cuda/all_kernels.cu)
endif()

add_test(NAME gpusim.forms COMMAND gpusim_inspect forms $<TARGET_FILE:mgpu>
    ${CMAKE_CURRENT_SOURCE_DIR}/calibration/forms.txt)

add_test(NAME gpusim.coverage
    COMMAND gpusim_inspect coverage $<TARGET_FILE:mgpu> ${MGPU_GPUSIM_STATS_DIR})
set_tests_properties(gpusim.coverage PROPERTIES FIXTURES_REQUIRED gpusim_stats)
