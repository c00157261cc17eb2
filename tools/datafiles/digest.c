#include "tools/datafiles/digest.h"

#include <inttypes.h>

#include "host/core/crc32c.h"
#include "host/core/mapping.h"
#include "host/core/sizes.h"

/* A fingerprint has enough rows to tell data sets apart, in a time that does not grow with them. */
enum { BLOCK = 2048, FINGERPRINT_ROWS = 4096 };

/* ---- Checksums ---- */

/* mgpu_array_get, for the types of a split and an index in the order of memory. */
static inline double stored_at(const mgpu_array *array, int64_t index) {
    return array->type == MGPU_ELEMENT_F64   ? ((const double *)array->data)[index]
           : array->type == MGPU_ELEMENT_F32 ? (double)((const float *)array->data)[index]
           : array->type == MGPU_ELEMENT_I32 ? (double)((const int32_t *)array->data)[index]
                                             : (double)((const uint8_t *)array->data)[index];
}

/* The elements from `first` on, in row-major order. */
static void read_block(const mgpu_array *array, int64_t first, int64_t count, double *values) {
    /* A row-major array is read as one long row. */
    const int64_t columns = array->by_columns ? array->shape[1] : INT64_MAX;
    const int64_t stride = array->by_columns ? array->shape[0] : 1;
    int64_t row = first / columns, column = first % columns;
    for (int64_t i = 0; i < count; i++) {
        values[i] = stored_at(array, row + column * stride);
        if (++column == columns) {
            column = 0;
            row++;
        }
    }
}

typedef struct sums {
    uint32_t values, digits;
} sums;

static void add_block(sums *s, double *values, int64_t count, bool as_bytes, bool with_digits) {
    float floats[BLOCK];
    uint8_t bytes[BLOCK];
    for (int64_t i = 0; i < count; i++)
        floats[i] = (float)values[i];
    for (int64_t i = 0; as_bytes && i < count; i++)
        bytes[i] = (uint8_t)floats[i];
    s->values = as_bytes ? mgpu_crc32c(s->values, bytes, count)
                         : mgpu_crc32c(s->values, floats, count * (int64_t)sizeof *floats);
    int any = 0;
    for (int64_t i = 0; with_digits && i < count; i++)
        any |= (values[i] -= floats[i]) != 0;
    if (any)
        s->digits = mgpu_crc32c(s->digits, values, count * (int64_t)sizeof *values);
}

typedef struct row_range {
    int64_t first, count;
} row_range;

/* Targets count as floats, since labels may change their type. */
static void add_rows(sums *s, const mgpu_array *array, row_range rows, bool are_inputs,
                     bool doubles) {
    const int64_t columns = mgpu_array_columns(array), end = (rows.first + rows.count) * columns;
    const bool as_bytes = are_inputs && array->type == MGPU_ELEMENT_U8;
    if (!array->by_columns && (as_bytes || array->type == MGPU_ELEMENT_F32)) {
        const int64_t row_bytes = columns * mgpu_element_bytes(array->type);
        s->values = mgpu_crc32c(s->values, (const char *)array->data + rows.first * row_bytes,
                                rows.count * row_bytes);
        return;
    }
    double values[BLOCK];
    for (int64_t at = rows.first * columns; at < end; at += BLOCK) {
        const int64_t count = mgpu_min(BLOCK, end - at);
        read_block(array, at, count, values);
        add_block(s, values, count, as_bytes, doubles && array->type == MGPU_ELEMENT_F64);
    }
}

static uint32_t row_checksum(const mgpu_split *split, int64_t row) {
    sums s = {0};
    add_rows(&s, &split->inputs, (row_range){row, 1}, true, false);
    add_rows(&s, &split->targets, (row_range){row, 1}, false, false);
    return s.values;
}

mgpu_fingerprint mgpu_split_fingerprint(const mgpu_split *split) {
    const int64_t rows = split->inputs.shape[0], targets = mgpu_array_columns(&split->targets);
    sums s = {0};
    for (int64_t row = 0; row < rows; row += mgpu_ceil_div(rows, FINGERPRINT_ROWS)) {
        add_rows(&s, &split->inputs, (row_range){row, 1}, true, false);
        for (int64_t i = 0; i < targets; i++) {
            const double target = (float)mgpu_array_get(&split->targets, row * targets + i);
            s.values = mgpu_crc32c(s.values, &target, sizeof target);
        }
    }
    mgpu_fingerprint result;
    snprintf(result.text, sizeof result.text,
             "%" PRId64 " rows of %" PRId64 " features, checksum %08" PRIx32,
             mgpu_split_rows(split), mgpu_array_columns(&split->inputs), s.values);
    return result;
}

static void expect_scan(const mgpu_split *split, bool scan) {
    mgpu_mapping_expect_scan(split->inputs.mapping, scan);
    mgpu_mapping_expect_scan(split->targets.mapping, scan);
}

mgpu_digest mgpu_digest_of(const mgpu_split *split, bool doubles) {
    mgpu_digest d = {.rows = split->inputs.shape[0],
                     .held_out = split->held_out,
                     .holds_out_last = split->holds_out_last};
    expect_scan(split, true);
    sums s = {0};
    add_rows(&s, &split->inputs, (row_range){0, d.rows}, true, doubles);
    d.inputs = s.values;
    s.values = 0;
    add_rows(&s, &split->targets, (row_range){0, d.rows}, false, doubles);
    d.targets = s.values;
    d.digits = s.digits;
    expect_scan(split, false);
    for (int i = 0; i < MGPU_DIGEST_SAMPLES; i++)
        d.samples[i] = row_checksum(split, i * d.rows / MGPU_DIGEST_SAMPLES);
    return d;
}

/* A row that recurs says nothing: data with few distinct rows shares them with any of its kind. */
bool mgpu_digest_is_found_in(const mgpu_digest *digest, const mgpu_split *split) {
    int64_t times[MGPU_DIGEST_SAMPLES] = {0};
    expect_scan(split, true);
    for (int64_t row = 0; row < split->inputs.shape[0]; row++) {
        const uint32_t sum = row_checksum(split, row);
        for (int i = 0; i < MGPU_DIGEST_SAMPLES; i++)
            times[i] += sum == digest->samples[i];
    }
    expect_scan(split, false);
    int found = 0;
    for (int i = 0; i < MGPU_DIGEST_SAMPLES; i++)
        found += times[i] == 1 || times[i] == 2;
    return 4 * found > 3 * MGPU_DIGEST_SAMPLES;
}

/* ---- As text ---- */

mgpu_fingerprint mgpu_digest_text(const mgpu_digest *d) {
    mgpu_fingerprint result;
    snprintf(result.text, sizeof result.text,
             "%" PRId64 " rows, checksum %08" PRIx32 "-%08" PRIx32 "-%08" PRIx32,
             d->rows - d->held_out, d->inputs, d->targets, d->digits);
    return result;
}

json_t *mgpu_digest_to_json(const mgpu_digest *d) {
    json_t *samples = json_array();
    for (int i = 0; i < MGPU_DIGEST_SAMPLES; i++) {
        if (json_array_append_new(samples, json_integer(d->samples[i])) != 0) {
            json_decref(samples);
            return NULL;
        }
    }
    /* clang-format off */
    return json_pack("{s:I, s:I, s:o*, s:I, s:I, s:I, s:o}",
        "rows", (json_int_t)d->rows,
        "held_out", (json_int_t)d->held_out,
        "holds_out_last", d->holds_out_last ? json_true() : NULL,
        "inputs", (json_int_t)d->inputs,
        "targets", (json_int_t)d->targets,
        "digits", (json_int_t)d->digits,
        "samples", samples);
    /* clang-format on */
}

static int64_t integer_at(const json_t *json, const char *key) {
    return mgpu_max(json_integer_value(json_object_get(json, key)), 0);
}

mgpu_digest mgpu_digest_from_json(const json_t *json) {
    mgpu_digest d = {.rows = integer_at(json, "rows"),
                     .held_out = integer_at(json, "held_out"),
                     .holds_out_last = json_is_true(json_object_get(json, "holds_out_last")),
                     .inputs = (uint32_t)integer_at(json, "inputs"),
                     .targets = (uint32_t)integer_at(json, "targets"),
                     .digits = (uint32_t)integer_at(json, "digits")};
    const json_t *samples = json_object_get(json, "samples");
    for (size_t i = 0; i < MGPU_DIGEST_SAMPLES; i++)
        d.samples[i] = (uint32_t)json_integer_value(json_array_get(samples, i));
    return d;
}
