/* A file of its own, so that the tests can put an emulator in its place as they link. */
#include "kernels/cpu/features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

bool mgpu_cpu_has_avx512_bf16(void) {
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx; /* GCC's __builtin_cpu_supports lacks it before version 11 */
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 5 & 1);
#else
    return false;
#endif
}
