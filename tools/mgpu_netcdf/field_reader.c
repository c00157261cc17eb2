#include "tools/mgpu_netcdf/field_reader.h"

#include <math.h>

/* More streams than this, a power of two apart, would evict each other from the cache. */
enum { COLUMNS_AT_ONCE = 8 };

static void *resize(mgpu_buffer *buffer, int64_t bytes) {
    buffer->bytes = 0;
    return mgpu_buffer_grow(buffer, (size_t)mgpu_max(bytes, 1));
}

/* ---- Texts ---- */

/* Without its padding, which is blanks from Fortran, or the fill character. 0 if it is missing. */
static size_t length_of(const field *f, const char *text, size_t length) {
    const char *fill = f->encoding.fill_text.text;
    const bool pads = f->variable.type == NC_CHAR;
    while (length > 0 && (text[length - 1] == ' ' || (pads && text[length - 1] == *fill)))
        length--;
    const mgpu_text rest = {text, length};
    const bool is_missing = length == 0 || mgpu_text_equal(rest, mgpu_text_of(fill)) ||
                            mgpu_text_equal(rest, mgpu_text_of(f->encoding.missing_text.text));
    return is_missing ? 0 : length;
}

static mgpu_status number_text(field_reader *r, const char *text, size_t length, double *number) {
    const variable *v = &r->field->variable;
    length = length_of(r->field, text, length);
    *number = NAN;
    r->has_gaps |= length == 0;
    if (length == 0)
        return MGPU_OK;
    char key[MGPU_MAX_CLASS_NAME_BYTES + 1];
    snprintf(key, sizeof key, "%.*s", (int)mgpu_min((int64_t)length, sizeof key), text);
    const size_t count = json_object_size(r->texts);
    const json_t *known = json_object_get(r->texts, key);
    *number = known ? (double)json_integer_value(known) : (double)count;
    MGPU_REQUIRE(
        length < sizeof key &&
            (known || (count < MGPU_MAX_CLASS_NAMES &&
                       json_object_set_new(r->texts, key, json_integer((json_int_t)count)) == 0)),
        "%s: '%.60s' of %s is no name for a class: there may be %d, each of up to %d bytes "
        "of UTF-8",
        v->file->path, key, v->name, MGPU_MAX_CLASS_NAMES, MGPU_MAX_CLASS_NAME_BYTES);
    return MGPU_OK;
}

static mgpu_status number_texts(field_reader *r) {
    const int64_t width = r->field->text_bytes;
    const bool are_pointers = r->field->variable.type == NC_STRING;
    for (int64_t i = 0; i < r->part.elements; i++) {
        const char *text = are_pointers ? ((char **)r->stored.data)[i] : r->stored.data + i * width;
        double number;
        MGPU_TRY(number_text(
            r, text, !text ? 0 : strnlen(text, are_pointers ? INT32_MAX : (size_t)width), &number));
        if (r->type == MGPU_ELEMENT_F32)
            ((float *)r->values.data)[i] = (float)number;
        else
            ((double *)r->values.data)[i] = number;
    }
    if (are_pointers)
        nc_free_string((size_t)r->part.elements, (char **)r->stored.data);
    return MGPU_OK;
}

/* ---- Reading ---- */

mgpu_status field_reader_read(field_reader *r, const slab *s) {
    const field *f = r->field;
    const variable *v = &f->variable;
    slab_part part = slab_part_of(s, &v->dims);
    part.count[v->dims.count] = (size_t)f->text_bytes;
    if (memcmp(&part, &r->part, sizeof part) == 0) /* it lacks the dimensions that have moved on */
        return MGPU_OK;
    r->part = part;
    r->has_gaps = false;
    const int64_t width = v->type == NC_CHAR ? f->text_bytes : variable_element_bytes(v);
    const mgpu_array values = {r->type,
                               1,
                               {part.elements},
                               .data =
                                   resize(&r->values, part.elements * mgpu_element_bytes(r->type))};
    void *stored = v->element == r->type ? values.data
                                         : resize(&r->stored, mgpu_size_mul(part.elements, width));
    int64_t *offsets = resize(&r->columns, f->columns * (int64_t)sizeof *offsets);
    if (!values.data || !stored || !offsets)
        return MGPU_OUT_OF_MEMORY(v->name);
    slab_column_offsets(&f->features, &v->dims, &part, offsets);
    file_guard(v->file, variable_bytes(v));
    MGPU_TRY(
        file_check(v->file, nc_get_vara(v->group, v->id, part.start, part.count, stored), v->name));
    if (v->element == MGPU_ELEMENT_STRING)
        return number_texts(r);
    r->has_gaps = encoding_decode(&f->encoding, stored, &values);
    return MGPU_OK;
}

/* ---- Gathering ---- */

typedef struct gather {
    const char *from;
    char *to;
    const int64_t *row_offsets, *column_offsets;
    int64_t rows, width;
} gather;

/* With constants for `count` and `bytes`, the inner loop is unrolled into plain moves. */
static inline void copy_columns(gather g, int64_t first, int count, int64_t bytes) {
    const char *columns[COLUMNS_AT_ONCE];
    for (int i = 0; i < count; i++)
        columns[i] = g.from + g.column_offsets[first + i] * bytes;
    for (int64_t row = 0; row < g.rows; row++) {
        const int64_t offset = g.row_offsets[row] * bytes;
        for (int i = 0; i < count; i++)
            memcpy(g.to + (row * g.width + first + i) * bytes, columns[i] + offset, (size_t)bytes);
    }
}

static inline void copy_all(gather g, int64_t columns, int64_t bytes) {
    int64_t first = 0;
    for (; first + COLUMNS_AT_ONCE <= columns; first += COLUMNS_AT_ONCE)
        copy_columns(g, first, COLUMNS_AT_ONCE, bytes);
    for (; first < columns; first++)
        copy_columns(g, first, 1, bytes);
}

void field_reader_gather(const field_reader *r, const slab *s, int64_t first, int64_t rows,
                         int64_t *offsets, void *tile, int64_t width) {
    const field *f = r->field;
    slab_row_offsets(s, &f->variable.dims, &r->part, first, rows, offsets);
    const gather g = {r->values.data, (char *)tile + f->first_column * mgpu_element_bytes(r->type),
                      offsets,        (const int64_t *)r->columns.data,
                      rows,           width};
    if (r->type == MGPU_ELEMENT_F32)
        copy_all(g, f->columns, sizeof(float));
    else
        copy_all(g, f->columns, sizeof(double));
}

void field_reader_free(field_reader *r) {
    mgpu_buffer_free(&r->stored);
    mgpu_buffer_free(&r->values);
    mgpu_buffer_free(&r->columns);
}
