/* The format is in the appendix "File Format Specifications" of the NetCDF User's Guide. */
#include "tools/mgpu_netcdf/classic_header.h"

#include <inttypes.h>

#include "host/core/buffer.h"
#include "host/core/sizes.h"

enum { DIMENSIONS = 10, VARIABLES = 11, ATTRIBUTES = 12, ALIGNMENT = 4, LONGEST_NAME = 256 };

typedef struct parser {
    mgpu_file *file;
    int64_t at;
    int count_bytes, offset_bytes;
    bool failed;       /* after which every number is 0 */
    mgpu_buffer sizes; /* an int64_t for each dimension; 0 for that of the records */
    int64_t end;       /* of the variables that have no records */
    int64_t end_of_first_record, record_bytes, unpadded_record_bytes, record_variables;
} parser;

static int64_t take_number(parser *p, int bytes) {
    uint64_t number = 0;
    p->failed |= bytes > p->file->bytes - p->at;
    for (int i = 0; i < bytes && !p->failed; i++, p->at++)
        number = number << 8 | (uint8_t)getc_unlocked(p->file->stream);
    p->failed |= number > INT64_MAX;
    return p->failed ? 0 : (int64_t)number;
}

/* Of things that take at least a byte each. */
static int64_t take_count(parser *p) {
    const int64_t count = take_number(p, p->count_bytes);
    p->failed |= count > p->file->bytes - p->at;
    return p->failed ? 0 : count;
}

static void skip(parser *p, int64_t bytes) {
    p->at = mgpu_size_add(p->at, mgpu_round_up(bytes, ALIGNMENT));
    p->failed = p->failed || p->at > p->file->bytes || fseeko(p->file->stream, p->at, SEEK_SET);
}

static void skip_name(parser *p) {
    const int64_t length = take_count(p);
    p->failed |= length < 1 || length > LONGEST_NAME;
    skip(p, length);
}

static int64_t take_list(parser *p, int tag) {
    const int64_t found = take_number(p, 4), count = take_count(p);
    p->failed |= found != tag && (found != 0 || count != 0);
    return count;
}

static int64_t take_type_bytes(parser *p) {
    static const int bytes[] = {0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
    const int64_t type = take_number(p, 4);
    p->failed |= type < 1 || type >= (int64_t)(sizeof bytes / sizeof *bytes);
    return p->failed ? 0 : bytes[type];
}

static void skip_attributes(parser *p) {
    for (int64_t left = take_list(p, ATTRIBUTES); left > 0 && !p->failed; left--) {
        skip_name(p);
        const int64_t width = take_type_bytes(p);
        skip(p, mgpu_size_mul(width, take_count(p)));
    }
}

static void take_variable(parser *p) {
    skip_name(p);
    int64_t count = 1;
    bool has_records = false;
    for (int64_t left = take_count(p); left > 0 && !p->failed; left--) {
        const int64_t dimension = take_number(p, p->count_bytes);
        p->failed |= dimension >= (int64_t)(p->sizes.bytes / sizeof(int64_t));
        const int64_t size = p->failed ? 0 : ((const int64_t *)p->sizes.data)[dimension];
        has_records |= size == 0;
        count = mgpu_size_mul(count, mgpu_max(size, 1));
    }
    skip_attributes(p);
    const int64_t bytes = mgpu_size_mul(count, take_type_bytes(p));
    skip(p, p->count_bytes); /* its size, which a large one cannot state */
    int64_t *end = has_records ? &p->end_of_first_record : &p->end;
    *end = mgpu_max(*end, mgpu_size_add(take_number(p, p->offset_bytes), bytes));
    if (!has_records)
        return;
    p->record_variables++;
    p->unpadded_record_bytes = bytes;
    p->record_bytes = mgpu_size_add(p->record_bytes, mgpu_round_up(bytes, ALIGNMENT));
}

static int64_t promised_bytes(parser *p) {
    const int64_t records = take_number(p, p->count_bytes);
    for (int64_t left = take_list(p, DIMENSIONS); left > 0 && !p->failed; left--) {
        skip_name(p);
        const int64_t size = take_number(p, p->count_bytes);
        mgpu_buffer_add(&p->sizes, &size, sizeof size);
    }
    skip_attributes(p);
    for (int64_t left = take_list(p, VARIABLES); left > 0 && !p->failed; left--)
        take_variable(p);
    if (records == 0)
        return p->end;
    const int64_t record = p->record_variables == 1 ? p->unpadded_record_bytes : p->record_bytes;
    return mgpu_max(p->end,
                    mgpu_size_add(p->end_of_first_record, mgpu_size_mul(records - 1, record)));
}

mgpu_status classic_header_check(mgpu_file *file, int version) {
    parser p = {.file = file,
                .at = 4,
                .count_bytes = version == 5 ? 8 : 4,
                .offset_bytes = version == 1 ? 4 : 8};
    const int64_t promised = promised_bytes(&p);
    mgpu_buffer_free(&p.sizes);
    if (p.failed)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is truncated or damaged within its header; fetch or copy it again",
                         file->path);
    if (promised > file->bytes)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is truncated: its header promises %" PRId64
                         " bytes, but it has %" PRId64 "; fetch or copy it again",
                         file->path, promised, file->bytes);
    return MGPU_OK;
}
