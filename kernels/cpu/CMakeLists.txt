# simd/ is compiled once for each instruction set, and dispatch.c picks one at run time.

# Every fused multiply-add is written out, so that no two copies of a formula round differently.
add_compile_options(-ffp-contract=off -fno-math-errno)

file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.c)

function(mgpu_add_instruction_set name lanes)
    mgpu_add_objects(mgpu_cpu_${name} ${simd_sources})
    target_compile_definitions(mgpu_cpu_${name} PRIVATE SIMD_PREFIX=mgpu_${name}_ LANES=${lanes})
    target_compile_options(mgpu_cpu_${name} PRIVATE ${ARGN})
endfunction()

mgpu_add_objects(mgpu_cpu dispatch.c team.c)
mgpu_add_instruction_set(portable 4)

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" MGPU_X86_64)
if(MGPU_X86_64)
    mgpu_add_instruction_set(avx2 8 -mavx2 -mfma)
    mgpu_add_instruction_set(avx512 16 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
endif()
