/* Checksums of every value of a split, however it is stored. They take one pass over it. */
#ifndef MGPU_TOOLS_DATAFILES_DIGEST_H
#define MGPU_TOOLS_DATAFILES_DIGEST_H

#include "host/formats/json.h"
#include "tools/datafiles/split.h"

/* The size of a split, and a checksum of a sample of its rows. Release 0.1 knew its data by this
 * alone, so it must not change; a digest covers every value. */
typedef struct mgpu_fingerprint {
    char text[96];
} mgpu_fingerprint;

mgpu_fingerprint mgpu_split_fingerprint(const mgpu_split *split);

enum { MGPU_DIGEST_SAMPLES = 16 };

/* Each checksum is a CRC-32C in row-major order. Zeroed, it is of no data. */
typedef struct mgpu_digest {
    int64_t rows, held_out; /* `rows` includes those */
    bool holds_out_last;
    uint32_t inputs, targets; /* of the values as floats; inputs that are bytes stay so */
    uint32_t digits;          /* of what doubles have beyond floats, where that counts; else 0 */
    uint32_t samples[MGPU_DIGEST_SAMPLES]; /* of evenly spaced rows, each with its targets */
} mgpu_digest;

/* `doubles` is as in mgpu_data_request. */
mgpu_digest mgpu_digest_of(const mgpu_split *split, bool doubles);

/* "1000 rows, checksum 0123abcd-4567ef01-00000000" */
mgpu_fingerprint mgpu_digest_text(const mgpu_digest *digest);

/* NULL when out of memory. Anything but such an object gives zeros. */
json_t *mgpu_digest_to_json(const mgpu_digest *digest);
mgpu_digest mgpu_digest_from_json(const json_t *json);

/* Whether the split has over three quarters of the sampled rows, in any order. */
bool mgpu_digest_is_found_in(const mgpu_digest *digest, const mgpu_split *split);

#endif
