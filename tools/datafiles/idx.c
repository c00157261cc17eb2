#include "tools/datafiles/idx.h"

#include <string.h>

#include "tools/datafiles/elements.h"

enum { MAGIC_BYTES = 4, SIZE_BYTES = 4 };

static const unsigned char codes[MGPU_ELEMENT_COUNT] = {
    [MGPU_ELEMENT_U8] = 0x08,  [MGPU_ELEMENT_I8] = 0x09,  [MGPU_ELEMENT_I16] = 0x0B,
    [MGPU_ELEMENT_I32] = 0x0C, [MGPU_ELEMENT_F32] = 0x0D, [MGPU_ELEMENT_F64] = 0x0E};

/* What turns up under an IDX file's name. */
static const struct {
    const char *start, *advice;
} other_formats[] = {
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
    for (size_t i = 0; i < sizeof other_formats / sizeof *other_formats; i++)
        if (memcmp(magic, other_formats[i].start, strlen(other_formats[i].start)) == 0)
            advice = other_formats[i].advice;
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

static mgpu_status read_header(mgpu_stream *stream, const char *path, mgpu_array *array) {
    unsigned char field[4];
    MGPU_TRY(read_field(stream, path, field));
    const unsigned char *code = field[2] ? memchr(codes, field[2], sizeof codes) : NULL;
    if (field[0] != 0 || field[1] != 0 || !code)
        return not_idx(path, field);
    array->type = (mgpu_element)(code - codes);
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

static mgpu_status read_array(mgpu_stream *stream, const char *path, int64_t least_mapped,
                              mgpu_array *array) {
    MGPU_TRY(read_header(stream, path, array));
    const bool map =
        array->type == MGPU_ELEMENT_U8 && mgpu_stream_file_bytes(stream) >= least_mapped;
    const mgpu_element_layout layout = {
        .header_bytes = MAGIC_BYTES + SIZE_BYTES * array->rank, .big_endian = true, .map = map};
    return mgpu_elements_read(stream, layout, array);
}

mgpu_status mgpu_idx_read(const char *path, int64_t least_bytes, mgpu_array *array) {
    *array = (mgpu_array){0};
    mgpu_stream *stream;
    MGPU_TRY(mgpu_stream_open(path, &stream));
    const mgpu_status status = read_array(stream, path, least_bytes, array);
    mgpu_stream_close(stream);
    if (status != MGPU_OK)
        mgpu_array_free(array);
    return status;
}
