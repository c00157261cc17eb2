# With two multiprocessors, shapes that are small enough to simulate reach the largest tiles. The
# memory is for far_test.cpp, which touches little of it.
mgpu_add_test(kernel_tests UNITY GPU GPUSIM --sms 2 --memory 40G
    SOURCES arguments_test.cpp bf16_test.cpp dense_test.cpp elementwise_test.cpp gradient_test.cpp
            guards_test.cpp random_test.cpp reference_test.cpp repeat_test.cpp rows_test.cpp
            activations_test.cpp histogram_test.cpp images_test.cpp pr_curve_test.cpp
            every_function_test.cpp far_test.cpp huge_test.cpp)

add_library(bf16_emulator OBJECT bf16_emulator.c)
target_link_libraries(bf16_emulator PRIVATE mgpu_internal)
mgpu_add_test(cpu_bf16_tests SOURCES cpu_bf16_test.cpp LIBRARIES bf16_emulator)

# mgpu_check_inner_loops(<instruction set> <instruction> <file>:<vectors of sums>...)
function(mgpu_check_inner_loops set)
    if(TARGET mgpu_cpu_${set} AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT MGPU_SANITIZE)
        add_test(NAME inner_loops.${set} COMMAND_EXPAND_LISTS
            COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_inner_loops.py
                    ${CMAKE_OBJDUMP} ${ARGN} -- $<TARGET_OBJECTS:mgpu_cpu_${set}>)
        set_tests_properties(inner_loops.${set} PROPERTIES LABELS full)
    endif()
endfunction()
mgpu_check_inner_loops(avx512_bf16 vdpbf16ps bf16/strip.c:24 bf16/dense_step.c:24)
mgpu_check_inner_loops(neon fmla gemm/strip.c:24 tiled/dense.c:24 gemm/one_row.c:12)

add_test(NAME kernel_tests.every_function
    COMMAND ${MGPU_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_every_function.py
            ${PROJECT_SOURCE_DIR}/include/mgpu ${CMAKE_CURRENT_SOURCE_DIR}/every_function_test.cpp)

add_test(NAME kernel_tests.huge COMMAND kernel_tests --gtest_filter=Huge*)
set_tests_properties(kernel_tests.huge PROPERTIES LABELS full ENVIRONMENT MGPU_TEST_HUGE=1)

if(TARGET CUDA::curand)
    mgpu_add_test(curand_tests SOURCES curand_test.cpp LIBRARIES CUDA::curand)
elseif(MGPU_HAVE_CUDA)
    message(STATUS "mgpu: no cuRAND library, so Philox is checked by its known answers alone")
endif()
