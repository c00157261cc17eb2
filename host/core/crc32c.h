/* CRC-32C (Castagnoli), which checkpoints and TensorFlow's formats use. It is not zlib's CRC. */
#ifndef MGPU_HOST_CORE_CRC32C_H
#define MGPU_HOST_CORE_CRC32C_H

#include <stdint.h>

/* The CRC of the bytes that gave `crc`, followed by these. That of no bytes is 0. */
uint32_t mgpu_crc32c(uint32_t crc, const void *data, int64_t bytes);

/* The same without the processor's instruction. */
uint32_t mgpu_crc32c_portable(uint32_t crc, const void *data, int64_t bytes);

/* As TensorFlow stores a CRC. */
static inline uint32_t mgpu_crc32c_masked(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

#endif
