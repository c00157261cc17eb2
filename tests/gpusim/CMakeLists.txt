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
    check/footprint.cpp check/order.cpp check/races.cpp check/shadow.cpp check/traffic.cpp
    core/fault.cpp core/settings.cpp
    exec/access.cpp exec/block.cpp exec/compile.cpp exec/decoder.cpp exec/launch.cpp
    exec/memory.cpp exec/program.cpp exec/special_registers.cpp exec/warp.cpp
    isa/async_copy.cpp isa/atomic.cpp isa/bits.cpp isa/compare.cpp isa/control.cpp isa/convert.cpp
    isa/float.cpp isa/float_modes.cpp isa/forms.cpp isa/integer.cpp isa/load_store.cpp
    isa/move.cpp isa/tensor.cpp isa/warp_level.cpp
    ptx/fatbin.cpp ptx/lexer.cpp ptx/parse_body.cpp ptx/parse_module.cpp)
# Optimised in every build type, or the GPU tests would take hours. PTX says what is fused.
target_compile_options(gpusim_interpreter PRIVATE
    -O2 -ftree-vectorize -ffp-contract=off -fno-math-errno -fvisibility=hidden)
target_link_libraries(gpusim_interpreter PUBLIC ${GPUSIM_zstd_LIBRARY} ${GPUSIM_lz4_LIBRARY})

configure_file(runtime/exports.map.in exports.map @ONLY)
add_library(gpusim_cudart SHARED
    runtime/api_copy.cpp runtime/api_device.cpp runtime/api_graph.cpp runtime/api_launch.cpp
    runtime/api_memory.cpp runtime/api_stream.cpp runtime/modules.cpp runtime/reports.cpp
    runtime/runtime.cpp runtime/scheduler.cpp runtime/streams.cpp)
target_compile_options(gpusim_cudart PRIVATE -O1) # Little time is spent here.
target_link_libraries(gpusim_cudart PRIVATE gpusim_interpreter Threads::Threads)
target_link_options(gpusim_cudart PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:--no-undefined)
# With NVIDIA's soname, a function that is missing here is an error instead of a call to theirs.
set_target_properties(gpusim_cudart PROPERTIES
    OUTPUT_NAME cudart
    SUFFIX .so.${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpusim)

add_executable(gpusim tools/launcher.cpp tools/stats.cpp)
target_compile_definitions(gpusim PRIVATE GPUSIM_CUDART="${GPUSIM_CUDART}")
target_compile_options(gpusim PRIVATE -O1)
target_link_libraries(gpusim PRIVATE ${GPUSIM_jansson_LIBRARY})
add_dependencies(gpusim gpusim_cudart)
