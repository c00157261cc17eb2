#include "host/core/crc32c.h"

#include <pthread.h>
#include <string.h>

/* tables[k][b] is the effect of the byte b when k more bytes follow it. */
static uint32_t tables[8][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 1; bit <= 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0);
            if (bit % 8 == 0)
                tables[bit / 8 - 1][byte] = crc;
        }
    }
}

static uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

uint32_t mgpu_crc32c_portable(uint32_t crc, const void *data, int64_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *at = data;
    crc = ~crc;
    for (; bytes >= 8; bytes -= 8, at += 8) {
        const uint64_t word = load_word(at) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (; bytes > 0; bytes--)
        crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 255];
    return ~crc;
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t by_instruction(uint32_t crc, const uint8_t *at,
                                                                 int64_t bytes) {
    crc = ~crc;
    for (; bytes >= 8; bytes -= 8, at += 8)
        crc = (uint32_t)__builtin_ia32_crc32di(crc, load_word(at));
    for (; bytes > 0; bytes--)
        crc = __builtin_ia32_crc32qi(crc, *at++);
    return ~crc;
}
#endif

uint32_t mgpu_crc32c(uint32_t crc, const void *data, int64_t bytes) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return by_instruction(crc, data, bytes);
#endif
    return mgpu_crc32c_portable(crc, data, bytes);
}
