#include "host/formats/idx.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host/core/mapping.h"
#include "host/core/sizes.h"
#include "host/formats/stream.h"

enum { MAGIC_BYTES = 4, SIZE_BYTES = 4, HUGE_PAGE_BYTES = 2 << 20 };

static const struct {
    unsigned char code;
    mgpu_element type;
} types[] = {
    {0x08, MGPU_ELEMENT_U8},  {0x09, MGPU_ELEMENT_I8},  {0x0B, MGPU_ELEMENT_I16},
    {0x0C, MGPU_ELEMENT_I32}, {0x0D, MGPU_ELEMENT_F32}, {0x0E, MGPU_ELEMENT_F64},
};

/* What turns up under an IDX file's name. */
static const struct {
    const char *start, *advice;
} impostors[] = {
    {"\x1F\x8B", "it was gzipped twice, so gunzip it once"},
    {"PK", "it is a zip archive, so unzip it"},
    {"BZh", "it is compressed, so bunzip2 it"},
    {"\xFD\x37zX", "it is compressed, so unxz it"},
    {"\x28\xB5\x2F\xFD", "it is compressed, so unzstd it"},
    {"<", "it looks like a web page, so fetch it again"},
    {"vers", "it looks like a Git LFS pointer, so run git lfs pull"},
};

static mgpu_status not_idx(const char *path, const unsigned char *magic) {
    const char *advice = "IDX starts with 00 00, an element type such as 08, and a rank";
    for (size_t i = 0; i < sizeof impostors / sizeof *impostors; i++)
        if (memcmp(magic, impostors[i].start, strlen(impostors[i].start)) == 0)
            advice = impostors[i].advice;
    if (magic[0] && magic[1] == 0x08 && !magic[2] && !magic[3])
        advice = "its header is little-endian, so write it again as big-endian";
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s is not an IDX file (it starts %02x %02x %02x %02x): %s",
                     path, magic[0], magic[1], magic[2], magic[3], advice);
}

static mgpu_status read_field(mgpu_stream *stream, const char *path, unsigned char field[4]) {
    int64_t got;
    MGPU_TRY(mgpu_stream_read(stream, field, 4, &got));
    if (got < 4)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is %s; fetch or copy it again", path,
                         mgpu_stream_file_bytes(stream) ? "truncated within its IDX header"
                                                        : "empty");
    return MGPU_OK;
}

static bool find_type(unsigned char code, mgpu_element *type) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        *type = types[i].type;
        if (types[i].code == code)
            return true;
    }
    return false;
}

static mgpu_status read_header(mgpu_stream *stream, const char *path, mgpu_array *array) {
    unsigned char field[4];
    MGPU_TRY(read_field(stream, path, field));
    if (field[0] != 0 || field[1] != 0 || !find_type(field[2], &array->type))
        return not_idx(path, field);
    if (field[3] > MGPU_MAX_RANK)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has %d dimensions; flatten it to at most %d", path,
                         field[3], MGPU_MAX_RANK);
    array->rank = field[3];
    for (int i = 0; i < array->rank; i++) {
        MGPU_TRY(read_field(stream, path, field));
        array->shape[i] = (int64_t)field[0] << 24 | field[1] << 16 | field[2] << 8 | field[3];
    }
    return MGPU_OK;
}

static mgpu_status truncated(const char *path, const mgpu_array *array, const char *qualifier,
                             int64_t held) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is truncated: its header promises %s %s, but %s%" PRId64
                     " bytes follow it; fetch or copy it again",
                     path, mgpu_element_name(array->type), mgpu_array_shape_text(array).text,
                     qualifier, held);
}

/* Huge pages fill faster, and spare the TLB when batches gather rows at random. Only a hint. */
static void prefer_huge_pages(void *data, int64_t bytes) {
    const int64_t skip = (int64_t)(-(uintptr_t)data % HUGE_PAGE_BYTES);
    const int64_t pages = (bytes - skip) / HUGE_PAGE_BYTES;
    if (pages > 0)
        madvise((char *)data + skip, (size_t)pages * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

/* A gzipped file shows its true size only as it is read. So the buffer starts at what such files
 * usually expand to, and grows as data arrives: a header alone cannot claim much memory. */
static mgpu_status read_elements(mgpu_stream *stream, const char *path, mgpu_array *array) {
    const int64_t bytes = mgpu_array_bytes(array);
    int64_t capacity = mgpu_stream_file_bytes(stream), filled = 0;
    do {
        capacity = mgpu_min(bytes, mgpu_size_mul(mgpu_max(capacity, 1), filled ? 2 : 8));
        char *grown = realloc(array->data, (size_t)mgpu_max(capacity, 1));
        if (!grown)
            return MGPU_OUT_OF_MEMORY(path);
        array->data = grown;
        if (capacity == bytes)
            prefer_huge_pages(grown, bytes);
        int64_t got;
        MGPU_TRY(mgpu_stream_read(stream, grown + filled, capacity - filled, &got));
        filled += got;
        if (filled < capacity)
            return truncated(path, array, "only ", filled);
    } while (filled < bytes);
    return MGPU_OK;
}

static mgpu_status overlong(const char *path, const mgpu_array *array) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has trailing bytes after the %s %s that its header promises; "
                     "correct the header, or fetch or copy it again",
                     path, mgpu_element_name(array->type), mgpu_array_shape_text(array).text);
}

static mgpu_status expect_end(mgpu_stream *stream, const char *path, const mgpu_array *array) {
    /* More than a byte: damage often inflates to a little too much, and then the checksum that
     * follows gives the truer message. */
    char extra[4096];
    int64_t got;
    MGPU_TRY(mgpu_stream_read(stream, extra, sizeof extra, &got));
    return got > 0 ? overlong(path, array) : MGPU_OK;
}

/* With a constant `width`, this compiles to byte-swap instructions. */
static inline void reverse_each(unsigned char *bytes, int64_t count, int width) {
    for (int64_t i = 0; i < count; i++, bytes += width) {
        uint64_t value = 0;
        memcpy(&value, bytes, (size_t)width);
        value = __builtin_bswap64(value) >> (64 - 8 * width);
        memcpy(bytes, &value, (size_t)width);
    }
}

static void to_host_order(mgpu_array *array) {
    const int64_t width = mgpu_element_bytes(array->type), count = mgpu_array_count(array);
    if (width == 2)
        reverse_each(array->data, count, 2);
    else if (width == 4)
        reverse_each(array->data, count, 4);
    else if (width == 8)
        reverse_each(array->data, count, 8);
}

/* `room` is what follows the header. */
static mgpu_status map_elements(const mgpu_file *file, int64_t room, mgpu_array *array) {
    if (mgpu_array_bytes(array) < room)
        return overlong(file->path, array);
    MGPU_TRY(mgpu_mapping_open(file, &array->mapping));
    array->data = (char *)mgpu_mapping_data(array->mapping) + file->bytes - room;
    return MGPU_OK;
}

static mgpu_status read_array(mgpu_stream *stream, const char *path, int64_t least_mapped,
                              mgpu_array *array) {
    MGPU_TRY(read_header(stream, path, array));
    const int64_t most = mgpu_stream_max_bytes(stream);
    const int64_t room = most - MAGIC_BYTES - SIZE_BYTES * array->rank;
    if (mgpu_array_bytes(array) > room)
        return truncated(path, array, most == mgpu_stream_file_bytes(stream) ? "only " : "at most ",
                         room);
    const mgpu_file *plain = mgpu_stream_plain_file(stream);
    if (plain && array->type == MGPU_ELEMENT_U8 && plain->bytes >= least_mapped)
        return map_elements(plain, room, array);
    MGPU_TRY(read_elements(stream, path, array));
    MGPU_TRY(expect_end(stream, path, array));
    to_host_order(array);
    return MGPU_OK;
}

mgpu_status mgpu_idx_map(const char *path, int64_t least_bytes, mgpu_array *array) {
    *array = (mgpu_array){0};
    mgpu_stream *stream;
    MGPU_TRY(mgpu_stream_open(path, &stream));
    const mgpu_status status = read_array(stream, path, least_bytes, array);
    mgpu_stream_close(stream);
    if (status != MGPU_OK)
        mgpu_array_free(array);
    return status;
}

mgpu_status mgpu_idx_read(const char *path, mgpu_array *array) {
    return mgpu_idx_map(path, INT64_MAX, array);
}
