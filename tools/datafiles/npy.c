#include "tools/datafiles/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/core/text.h"
#include "tools/datafiles/archive.h"
#include "tools/datafiles/elements.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };

static const char *const codes[MGPU_ELEMENT_COUNT] = {
    [MGPU_ELEMENT_BOOL] = "b1", [MGPU_ELEMENT_U8] = "u1",  [MGPU_ELEMENT_U16] = "u2",
    [MGPU_ELEMENT_U32] = "u4",  [MGPU_ELEMENT_U64] = "u8", [MGPU_ELEMENT_I8] = "i1",
    [MGPU_ELEMENT_I16] = "i2",  [MGPU_ELEMENT_I32] = "i4", [MGPU_ELEMENT_I64] = "i8",
    [MGPU_ELEMENT_F16] = "f2",  [MGPU_ELEMENT_F32] = "f4", [MGPU_ELEMENT_F64] = "f8"};

typedef struct header {
    const char *name; /* of the file */
    mgpu_element_layout layout;
    bool fortran_order;
    int64_t text_length; /* 0 for numbers */
} header;

/* ---- The header ---- */

static mgpu_status malformed(const header *h, const char *key) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has no valid '%s' in its header; write it again with numpy.save", h->name,
                     key);
}

static const char *skip_blanks(const char *at) {
    return at + strspn(at, " \t");
}

/* Where the key's value starts, or "". */
static const char *value_of(const char *text, const char *key) {
    const char *at = strstr(text, key);
    if (!at || (at[strlen(key)] != '\'' && at[strlen(key)] != '"'))
        return "";
    at = skip_blanks(at + strlen(key) + 1);
    return *at == ':' ? skip_blanks(at + 1) : "";
}

static mgpu_status parse_type(const char *at, header *h, mgpu_array *array) {
    if (*at == '[')
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is a structured array; save its fields as the columns of a plain one",
                         h->name);
    if ((*at != '\'' && *at != '"') || !at[1] || !strchr("<>|=", at[1]))
        return malformed(h, "descr");
    h->layout.big_endian = at[1] == '>';
    const mgpu_text code = {at + 2, strcspn(at + 2, "'\"")};
    if (*code.start == 'O')
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is an array of Python objects, which only unpickling can read; save "
                         "it as numbers, with astype",
                         h->name);
    if (*code.start == 'U' || *code.start == 'S') {
        array->type = *code.start == 'U' ? MGPU_ELEMENT_U32 : MGPU_ELEMENT_U8;
        at = code.start + 1;
        h->text_length = mgpu_take_integer(&at);
        return h->text_length > 0 ? MGPU_OK : malformed(h, "descr");
    }
    for (array->type = 0; array->type < MGPU_ELEMENT_COUNT; array->type++)
        if (codes[array->type] && mgpu_text_equal(code, mgpu_text_of(codes[array->type])))
            return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has elements of the type '%.*s'; save it as integers, or as floats of up "
                     "to 64 bits",
                     h->name, (int)mgpu_min((int64_t)code.length, 20), code.start);
}

static mgpu_status add_dimension(const header *h, int64_t size, mgpu_array *array) {
    if (array->rank == MGPU_MAX_RANK)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has more than %d dimensions; flatten it", h->name,
                         MGPU_MAX_RANK);
    array->shape[array->rank++] = size;
    return MGPU_OK;
}

static mgpu_status parse_shape(const char *at, const header *h, mgpu_array *array) {
    if (*at != '(')
        return malformed(h, "shape");
    for (at = skip_blanks(at + 1); *at != ')'; at = skip_blanks(at + (*at == ','))) {
        const int64_t size = mgpu_take_integer(&at);
        at = skip_blanks(at + (*at == 'L')); /* Python 2's long integers */
        if (size < 0 || (*at != ',' && *at != ')'))
            return malformed(h, "shape");
        MGPU_TRY(add_dimension(h, size, array));
    }
    return MGPU_OK;
}

static mgpu_status parse_header(const char *text, header *h, mgpu_array *array) {
    MGPU_TRY(parse_type(value_of(text, "descr"), h, array));
    const char *order = value_of(text, "fortran_order");
    if (!mgpu_starts_with(order, "True") && !mgpu_starts_with(order, "False"))
        return malformed(h, "fortran_order");
    MGPU_TRY(parse_shape(value_of(text, "shape"), h, array));
    h->fortran_order = *order == 'T' && array->rank > 1;
    return MGPU_OK;
}

static mgpu_status take_bytes(mgpu_stream *stream, header *h, void *to, int64_t bytes) {
    int64_t got;
    MGPU_TRY(mgpu_stream_read(stream, to, bytes, &got));
    h->layout.header_bytes += got;
    if (got < bytes)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is %s; fetch or copy it again", h->name,
                         h->layout.header_bytes ? "truncated within its header" : "empty");
    return MGPU_OK;
}

static mgpu_status read_header(mgpu_stream *stream, header *h, mgpu_array *array) {
    unsigned char start[MAGIC_BYTES + 2];
    MGPU_TRY(take_bytes(stream, h, start, sizeof start));
    const int version = start[MAGIC_BYTES];
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0 || version < 1 || version > 3)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not an .npy file of version 1 to 3; write it with numpy.save",
                         h->name);
    uint32_t length = 0;
    MGPU_TRY(take_bytes(stream, h, &length, version == 1 ? 2 : 4));
    if (length > MGPU_MAX_NPY_HEADER_BYTES)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s claims a header of %" PRIu32
                         " bytes, and one may have %d; write it again with numpy.save",
                         h->name, length, MGPU_MAX_NPY_HEADER_BYTES);
    char *text = calloc(length + 1, 1);
    if (!text)
        return MGPU_OUT_OF_MEMORY(h->name);
    mgpu_status status = take_bytes(stream, h, text, length);
    if (status == MGPU_OK)
        status = parse_header(text, h, array);
    free(text);
    return status;
}

/* ---- The elements ---- */

static mgpu_status make_row_major(mgpu_array *array, const char *name) {
    mgpu_array ordered = *array;
    MGPU_TRY(mgpu_array_allocate(&ordered, name));
    const int64_t count = mgpu_array_count(array), width = mgpu_element_bytes(array->type);
    int64_t index[MGPU_MAX_RANK] = {0}, strides[MGPU_MAX_RANK] = {width}, from = 0;
    for (int d = 1; d < array->rank; d++)
        strides[d] = mgpu_size_mul(strides[d - 1], array->shape[d - 1]);
    for (int64_t i = 0; i < count; i++) {
        memcpy((char *)ordered.data + i * width, (char *)array->data + from, (size_t)width);
        int d = array->rank - 1;
        for (; d > 0 && index[d] == array->shape[d] - 1; d--) {
            from -= index[d] * strides[d];
            index[d] = 0;
        }
        index[d]++;
        from += strides[d];
    }
    mgpu_array_free(array);
    *array = ordered;
    return MGPU_OK;
}

static mgpu_status read_array(mgpu_stream *stream, mgpu_array *array, bool *is_text) {
    header h = {.name = mgpu_stream_name(stream)};
    MGPU_TRY(read_header(stream, &h, array));
    if (is_text)
        *is_text = h.text_length > 0;
    if (h.text_length > 0 && (!is_text || h.fortran_order))
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is an array of texts, which only a list of labels may be; save it as "
                         "numbers, with astype",
                         h.name);
    if (h.text_length > 0)
        MGPU_TRY(add_dimension(&h, h.text_length, array));
    const bool usable = array->type == MGPU_ELEMENT_U8 || array->type == MGPU_ELEMENT_F32 ||
                        array->type == MGPU_ELEMENT_F64;
    h.layout.map = usable && (!h.fortran_order || array->rank == 2);
    MGPU_TRY(mgpu_elements_read(stream, h.layout, array));
    array->by_columns = h.fortran_order && array->mapping && h.layout.map;
    return h.fortran_order && !array->by_columns ? make_row_major(array, h.name) : MGPU_OK;
}

mgpu_status mgpu_npy_read(const char *path, const char *member, mgpu_array *array, bool *is_text) {
    *array = (mgpu_array){0};
    mgpu_stream *stream;
    MGPU_TRY(member ? mgpu_archive_open_member(path, member, &stream)
                    : mgpu_stream_open(path, &stream));
    const mgpu_status status = read_array(stream, array, is_text);
    mgpu_stream_close(stream);
    if (status != MGPU_OK)
        mgpu_array_free(array);
    return status;
}

/* ---- Writing ---- */

mgpu_status mgpu_npy_add_header(mgpu_buffer *to, const mgpu_array *array, bool is_text) {
    MGPU_REQUIRE(codes[array->type], "an .npy file cannot hold elements of the type %s",
                 mgpu_element_name(array->type));
    enum { LENGTH_AT = MAGIC_BYTES + 2, TEXT_AT = LENGTH_AT + 2 };
    char start[sizeof(mgpu_shape_text) + 256] = MAGIC "\x01", *end = start + TEXT_AT;
    const int rank = array->rank - is_text;
    end += is_text ? sprintf(end, "{'descr': '<U%" PRId64, array->shape[rank])
                   : sprintf(end, "{'descr': '<%s", codes[array->type]);
    end += sprintf(end, "', 'fortran_order': %s, 'shape': (", array->by_columns ? "True" : "False");
    for (int d = 0; d < rank; d++)
        end += sprintf(end, "%" PRId64 ", ", array->shape[d]);
    end = stpcpy(end, "), }");
    const int64_t bytes = mgpu_round_up(end - start + 1, HEADER_ALIGNMENT);
    memset(end, ' ', (size_t)(start + bytes - end));
    start[bytes - 1] = '\n';
    const uint16_t length = (uint16_t)(bytes - TEXT_AT);
    memcpy(start + LENGTH_AT, &length, sizeof length);
    mgpu_buffer_add(to, start, (size_t)bytes);
    return to->failed ? MGPU_OUT_OF_MEMORY("an .npy header") : MGPU_OK;
}
