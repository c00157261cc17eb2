#include "kernels/cpu/common/philox.h"

/* Each word of a counter sits in the low half of a 64-bit lane, where the multiplier wants it. */
void philox_words(mgpu_philox_counter counter, uint64_t seed, int64_t count,
                  uint32_t words[PHILOX_RUN]) {
    const wide_vec zero = {0};
    wide_vec columns = zero;
    UNROLL for (unsigned i = 0; i < LANES / 2; i++) columns[i] = counter.x + i;

    for (int64_t done = 0; done < count; done += 2 * LANES, columns += LANES / 2) {
        wide_vec x = columns, y = zero + counter.y, z = zero + counter.z, w = zero + counter.w;
        wide_vec key0 = zero + seed, key1 = zero + (seed >> 32);
        UNROLL for (int round = 0; round < 10; round++) {
            const wide_vec p = multiply_wide(x, 0xD2511F53u), q = multiply_wide(z, 0xCD9E8D57u);
            x = q >> 32 ^ (y ^ key0);
            z = p >> 32 ^ (w ^ key1);
            y = q;
            w = p;
            key0 += 0x9E3779B9u;
            key1 += 0xBB67AE85u;
        }
        const wide_vec xy = (x & UINT32_MAX) | y << 32, zw = (z & UINT32_MAX) | w << 32;
        wide_vec in_order[2];
        UNROLL for (int i = 0; i < LANES; i++) {
            in_order[i / (LANES / 2)][i % (LANES / 2)] = i % 2 ? zw[i / 2] : xy[i / 2];
        }
        memcpy(words + done, in_order, sizeof in_order);
    }
}
