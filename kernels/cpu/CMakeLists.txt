# The subfolders are compiled once for each instruction set, and dispatch.c picks one at run time.

# Every fused multiply-add is written out, so that no two copies of a formula round differently.
add_compile_options(-ffp-contract=off -fno-math-errno)

file(GLOB simd_sources CONFIGURE_DEPENDS */*.c)

function(mgpu_add_instruction_set name lanes)
    mgpu_add_objects(mgpu_cpu_${name} ${simd_sources})
    target_compile_definitions(mgpu_cpu_${name} PRIVATE SIMD_PREFIX=mgpu_${name}_ LANES=${lanes})
    target_compile_options(mgpu_cpu_${name} PRIVATE ${ARGN})
    if(MGPU_LOCAL_GPUS AND name MATCHES avx) # not always, since ccache would then miss
        target_precompile_headers(mgpu_cpu_${name} PRIVATE <immintrin.h>)
    endif()
endfunction()

mgpu_add_objects(mgpu_cpu chain_fit.c dispatch.c features.c team.c)
if(MGPU_SANITIZE MATCHES thread AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # ThreadSanitizer ignores fences. The team's one orders wake-ups, and guards no data.
    target_compile_options(mgpu_cpu PRIVATE -Wno-tsan)
endif()

# With 16, any processor can test the tile shapes and edge cases of the AVX-512 build.
set(MGPU_PORTABLE_LANES 4 CACHE STRING "Floats in a vector of the portable CPU kernels")
mark_as_advanced(MGPU_PORTABLE_LANES)
mgpu_add_instruction_set(portable ${MGPU_PORTABLE_LANES} -Wno-psabi)

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" MGPU_X86_64)
if(MGPU_X86_64)
    mgpu_add_instruction_set(avx2 8 -mavx2 -mfma)
endif()
check_symbol_exists(__aarch64__ "" MGPU_AARCH64)
if(MGPU_AARCH64)
    # GCC's first scheduler would move loads up until the sums no longer fit in the registers.
    mgpu_add_instruction_set(neon 4 -DUSE_NEON $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
option(MGPU_AVX512 "Build the AVX-512 kernels too, on x86-64" ON)
mark_as_advanced(MGPU_AVX512)
target_compile_definitions(mgpu_cpu PRIVATE MGPU_AVX512=$<BOOL:${MGPU_AVX512}>)
if(MGPU_X86_64 AND MGPU_AVX512)
    set(flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
    mgpu_add_instruction_set(avx512 16 ${flags})
    include(CheckCCompilerFlag)
    check_c_compiler_flag(-mavx512bf16 MGPU_COMPILER_HAS_AVX512_BF16)
endif()

# All but these files are those of AVX-512.
if(TARGET mgpu_cpu_avx512 AND MGPU_COMPILER_HAS_AVX512_BF16)
    file(GLOB bf16_sources CONFIGURE_DEPENDS bf16/*.c)
    mgpu_add_objects(mgpu_cpu_avx512_bf16 ${bf16_sources} common/table.c)
    target_compile_definitions(mgpu_cpu_avx512_bf16 PRIVATE
        SIMD_PREFIX=mgpu_avx512_ LANES=16 USE_AVX512_BF16)
    target_compile_options(mgpu_cpu_avx512_bf16 PRIVATE ${flags} -mavx512bf16)
    target_compile_definitions(mgpu_cpu PRIVATE MGPU_AVX512_BF16)
endif()
