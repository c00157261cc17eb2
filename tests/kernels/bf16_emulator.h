/* Linked into a test, this makes a processor with AVX-512 claim AVX512-BF16 too. If it has none,
 * each such instruction of the compiled kernels traps, and is carried out as Intel's manual says.
 */
#ifndef MGPU_TESTS_KERNELS_BF16_EMULATOR_H
#define MGPU_TESTS_KERNELS_BF16_EMULATOR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

int64_t mgpu_emulated_instructions(void);

#ifdef __cplusplus
}
#endif
#endif
