#include "tools/mgpu_netcdf/encoding.h"

#include <float.h>
#include <math.h>

#include "tools/datafiles/values.h"

enum { BLOCK = 1024 };

/* ---- Attributes ---- */

typedef struct numbers {
    double values[MOST_FILL_VALUES];
    int count;
    nc_type type;
} numbers;

/* Some programs write a number as text. `count` is 0 if there is no such attribute. */
static mgpu_status read_numbers(const variable *v, const char *attribute, int most, numbers *n) {
    *n = (numbers){0};
    size_t count = 0;
    const int code = nc_inq_att(v->group, v->id, attribute, &n->type, &count);
    if (code == NC_ENOTATT)
        return MGPU_OK;
    MGPU_TRY(file_check(v->file, code, v->name));
    bool good = count <= (size_t)most;
    if (n->type == NC_CHAR || n->type == NC_STRING) {
        const attribute_text text = variable_text(v, attribute);
        char *end;
        n->values[0] = strtod(text.text, &end);
        count = end > text.text;
        good = !end[strspn(end, " f")];
    } else if (n->type > NC_STRING) { /* an enumeration has the variable's type */
        uint64_t raw[MOST_FILL_VALUES];
        good =
            good && n->type == v->type && nc_get_att(v->group, v->id, attribute, raw) == NC_NOERR;
        for (size_t i = 0; good && i < count; i++)
            n->values[i] = mgpu_array_get(&(mgpu_array){v->element, .data = raw}, (int64_t)i);
    } else {
        good = good && nc_get_att_double(v->group, v->id, attribute, n->values) == NC_NOERR;
    }
    n->count = (int)count;
    return good ? MGPU_OK
                : MGPU_FAIL(MGPU_ERROR_DATA,
                            "%s: the %s of %s should be at most %d number%s; correct it",
                            v->file->path, attribute, v->name, most, most > 1 ? "s" : "");
}

/* A double of 1e20 stands for the float nearest it, and a short of -1 for an unsigned 65535. */
static double as_stored(const variable *v, const encoding *e, double value) {
    if (e->stored == MGPU_ELEMENT_F32)
        return (float)value;
    const bool wraps = e->stored != v->element && value < 0;
    return wraps ? value + ldexp(1, 8 * (int)mgpu_element_bytes(e->stored)) : value;
}

static bool says_unsigned(const variable *v) {
    return mgpu_text_alike(mgpu_text_of(variable_text(v, "_Unsigned").text), mgpu_text_of("true"));
}

static mgpu_element unsigned_type(const variable *v) {
    return v->element == MGPU_ELEMENT_I8    ? MGPU_ELEMENT_U8
           : v->element == MGPU_ELEMENT_I16 ? MGPU_ELEMENT_U16
           : v->element == MGPU_ELEMENT_I32 ? MGPU_ELEMENT_U32
           : v->element == MGPU_ELEMENT_I64 ? MGPU_ELEMENT_U64
                                            : v->element;
}

typedef struct limits {
    numbers low, high; /* the first of each */
} limits;

static mgpu_status read_limits(const variable *v, limits *l) {
    numbers range;
    MGPU_TRY(read_numbers(v, "valid_range", 2, &range));
    MGPU_TRY(read_numbers(v, "valid_min", 1, &l->low));
    MGPU_TRY(read_numbers(v, "valid_max", 1, &l->high));
    if (range.count == 2) {
        l->low = l->high = range;
        l->high.values[0] = range.values[1];
    }
    return MGPU_OK;
}

static bool are_reals(const numbers *n) {
    return n->type == NC_FLOAT || n->type == NC_DOUBLE;
}

/* Before _Unsigned, a byte or a short said so by limits of a wider type, such as 0 and 255. */
static bool has_unsigned_limits(const variable *v, const limits *l) {
    const double end = v->type == NC_BYTE ? 0x1p8 : v->type == NC_SHORT ? 0x1p16 : 0;
    return l->low.count > 0 && l->low.values[0] >= 0 && !are_reals(&l->high) &&
           l->high.values[0] >= end / 2 && l->high.values[0] < end;
}

/* What libnetcdf gives for an element that was never written; 0 if that could as well be data, as
 * with bytes, _Unsigned, and the integers of a file that libnetcdf did not write. */
static double default_fill(const variable *v, const encoding *e) {
    static const double fills[MGPU_ELEMENT_COUNT] = {
        [MGPU_ELEMENT_I16] = NC_FILL_SHORT,         [MGPU_ELEMENT_U16] = NC_FILL_USHORT,
        [MGPU_ELEMENT_I32] = NC_FILL_INT,           [MGPU_ELEMENT_U32] = NC_FILL_UINT,
        [MGPU_ELEMENT_I64] = (double)NC_FILL_INT64, [MGPU_ELEMENT_U64] = (double)NC_FILL_UINT64,
        [MGPU_ELEMENT_F32] = NC_FILL_FLOAT,         [MGPU_ELEMENT_F64] = NC_FILL_DOUBLE};
    const bool is_plain = v->dims.count > 0 && dimension_is_unnamed(v->dims.list);
    const bool is_integer = !mgpu_element_is_float(e->stored);
    return (e->stored != v->element && says_unsigned(v)) || (is_plain && is_integer)
               ? 0
               : as_stored(v, e, fills[v->element]);
}

static void add_fill(encoding *e, double fill) {
    e->nan_is_fill |= isnan(fill);
    if (!isnan(fill) && (e->fill_count == 0 || e->fills[0] != fill))
        e->fills[e->fill_count++] = fill;
}

static mgpu_status read_fills(const variable *v, encoding *e) {
    numbers fill, missing;
    MGPU_TRY(read_numbers(v, "_FillValue", 1, &fill));
    MGPU_TRY(read_numbers(v, "missing_value", MOST_FILL_VALUES, &missing));
    if (fill.count > 0 || default_fill(v, e) != 0)
        add_fill(e, fill.count > 0 ? as_stored(v, e, fill.values[0]) : default_fill(v, e));
    for (int i = 0; i < missing.count; i++)
        add_fill(e, as_stored(v, e, missing.values[i]));
    return MGPU_OK;
}

/* Limits are in stored units. But floats beside packed integers can only mean unpacked ones. */
static void set_limit(const variable *v, encoding *e, const numbers *n, bool is_high) {
    const bool is_unpacked = e->is_packed && !mgpu_element_is_float(e->stored) && are_reals(n);
    interval *range = is_unpacked ? &e->valid_unpacked : &e->valid;
    const double slack = (is_high ? 0.5 : -0.5) * fabs(e->scale); /* which packing rounded by */
    if (n->count > 0)
        *(is_high ? &range->high : &range->low) =
            is_unpacked ? n->values[0] + slack : as_stored(v, e, n->values[0]);
}

/* Each step has the wider type of its operands, as in NumPy. */
static mgpu_status read_packing(const variable *v, encoding *e) {
    numbers scale, offset;
    MGPU_TRY(read_numbers(v, "scale_factor", 1, &scale));
    MGPU_TRY(read_numbers(v, "add_offset", 1, &offset));
    e->scale = scale.count ? scale.values[0] : 1;
    e->offset = offset.count ? offset.values[0] : 0;
    if (!isfinite(e->scale) || !isfinite(e->offset) || e->scale == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s: %s has the scale_factor %g and the add_offset %g; correct them",
                         v->file->path, v->name, e->scale, e->offset);
    const int64_t width = mgpu_element_bytes(e->stored);
    e->is_packed = e->scale != 1 || e->offset != 0;
    e->scales_floats =
        (width < 4 || e->stored == MGPU_ELEMENT_F32) && (!scale.count || scale.type == NC_FLOAT);
    e->offsets_floats = e->scales_floats && (!offset.count || offset.type == NC_FLOAT);
    if (e->is_packed)
        e->type = e->offsets_floats ? NETCDF_FLOATS : NETCDF_DOUBLES;
    else if (mgpu_element_is_float(e->stored))
        e->type = width == 4 ? NETCDF_FLOATS : NETCDF_DOUBLES;
    else
        e->type = e->stored == MGPU_ELEMENT_U8 ? NETCDF_BYTES
                  : width < 4                  ? NETCDF_SHORTS
                                               : NETCDF_INTEGERS;
    return MGPU_OK;
}

mgpu_status encoding_of(const variable *v, encoding *e) {
    const interval any = {-INFINITY, INFINITY};
    *e =
        (encoding){.stored = v->element, .type = NETCDF_TEXTS, .valid = any, .valid_unpacked = any};
    if (v->element == MGPU_ELEMENT_STRING) {
        e->fill_text = variable_text(v, "_FillValue");
        e->missing_text = variable_text(v, "missing_value");
        return MGPU_OK;
    }
    limits l;
    MGPU_TRY(read_limits(v, &l));
    if (says_unsigned(v) || has_unsigned_limits(v, &l))
        e->stored = unsigned_type(v);
    MGPU_TRY(read_packing(v, e));
    MGPU_TRY(read_fills(v, e));
    set_limit(v, e, &l.low, false);
    set_limit(v, e, &l.high, true);
    if (e->type == NETCDF_BYTES &&
        (e->fill_count > 0 || e->valid.low > 0 || e->valid.high < UINT8_MAX))
        e->type = NETCDF_SHORTS; /* no byte can stand for a missing one */
    return MGPU_OK;
}

/* ---- Decoding, in loops that are vectorised ---- */

#define LOAD(type)                                                                                 \
    for (int i = 0; i < count; i++)                                                                \
    to[i] = (double)((const type *)from)[i]

static void load(mgpu_element type, const void *from, int count, double *restrict to) {
    if (type == MGPU_ELEMENT_F32)
        LOAD(float);
    else if (type == MGPU_ELEMENT_F64)
        LOAD(double);
    else if (type == MGPU_ELEMENT_I16)
        LOAD(int16_t);
    else if (type == MGPU_ELEMENT_U16)
        LOAD(uint16_t);
    else if (type == MGPU_ELEMENT_I32)
        LOAD(int32_t);
    else if (type == MGPU_ELEMENT_U8)
        LOAD(uint8_t);
    else
        for (int i = 0; i < count; i++)
            to[i] = mgpu_array_get(&(const mgpu_array){type, .data = (void *)from}, i);
}

static void mark_outside(interval valid, double *values, int count) {
    if (isinf(valid.low) && isinf(valid.high))
        return;
    for (int i = 0; i < count; i++)
        values[i] = ((values[i] < valid.low) | (values[i] > valid.high)) ? NAN : values[i];
}

static void mark_missing(const encoding *e, double *values, int count) {
    if (!e->nan_is_fill && mgpu_element_is_float(e->stored))
        for (int i = 0; i < count; i++)
            values[i] = isnan(values[i]) ? INFINITY : values[i];
    for (int f = 0; f < e->fill_count; f++) {
        const double fill = e->fills[f];
        for (int i = 0; i < count; i++)
            values[i] = values[i] == fill ? NAN : values[i];
    }
    mark_outside(e->valid, values, count);
}

static void unpack(const encoding *e, double *values, int count) {
    const double scale = e->scale, offset = e->offset;
    for (int i = 0; i < count; i++)
        values[i] = e->scales_floats ? (float)values[i] * (float)scale : values[i] * scale;
    for (int i = 0; offset != 0 && i < count; i++)
        values[i] = e->offsets_floats ? (float)values[i] + (float)offset : values[i] + offset;
    mark_outside(e->valid_unpacked, values, count);
}

/* Returns whether any is no finite float. */
static bool save(const double *values, int count, mgpu_element type, void *to) {
    int any = 0;
    if (type == MGPU_ELEMENT_F32) {
        float *restrict floats = to;
        for (int i = 0; i < count; i++) {
            floats[i] = (float)values[i];
            any |= !(fabsf(floats[i]) <= FLT_MAX);
        }
        return any;
    }
    double *restrict doubles = to;
    for (int i = 0; i < count; i++) {
        doubles[i] = values[i];
        any |= !(fabsf((float)doubles[i]) <= FLT_MAX);
    }
    return any;
}

/* The usual encodings, in one pass over floats. */
typedef struct float_encoding {
    float fills[2], low, high, scale, offset;
    float for_nan;
} float_encoding;

static bool has_float_encoding(const encoding *e, float_encoding *f) {
    *f = (float_encoding){{e->fill_count > 0 ? (float)e->fills[0] : NAN,
                           e->fill_count > 1 ? (float)e->fills[1] : NAN},
                          (float)e->valid.low,
                          (float)e->valid.high,
                          (float)e->scale,
                          e->offset != 0 ? (float)e->offset : -0.0f, /* which keeps a -0 */
                          e->nan_is_fill ? NAN : INFINITY};
    return (e->stored == MGPU_ELEMENT_F32 || e->stored == MGPU_ELEMENT_I16) &&
           e->type != NETCDF_DOUBLES && e->fill_count <= 2 && isinf(e->valid_unpacked.low) &&
           isinf(e->valid_unpacked.high);
}

static bool decode_floats(float_encoding f, float *values, int count) {
    int any = 0;
    for (int i = 0; i < count; i++) {
        const float stored = values[i], scaled = stored * f.scale;
        const int is_missing =
            (stored == f.fills[0]) | (stored == f.fills[1]) | (stored < f.low) | (stored > f.high);
        const float addend = is_missing ? NAN : f.offset,
                    number = isnan(scaled) ? f.for_nan : scaled;
        values[i] = number + addend;
        any |= !(fabsf(values[i]) <= FLT_MAX);
    }
    return any;
}

static bool decode_block(const encoding *e, const void *from, int count, mgpu_element type,
                         void *to) {
    float_encoding f;
    if (type == MGPU_ELEMENT_F32 && has_float_encoding(e, &f)) {
        for (int i = 0; e->stored == MGPU_ELEMENT_I16 && i < count; i++)
            ((float *)to)[i] = ((const int16_t *)from)[i];
        if (e->stored == MGPU_ELEMENT_F32 && from != to)
            memcpy(to, from, (size_t)count * sizeof(float));
        return decode_floats(f, to, count);
    }
    double block[BLOCK];
    load(e->stored, from, count, block);
    mark_missing(e, block, count);
    if (e->is_packed)
        unpack(e, block, count);
    return save(block, count, type, to);
}

/* Stored numbers within it are values as they stand. It may be empty. */
static interval plain_range(const encoding *e) {
    interval plain = {fmax(e->valid.low, -FLT_MAX), fmin(e->valid.high, FLT_MAX)};
    for (int i = 0; i < e->fill_count; i++) {
        if (e->fills[i] > 0)
            plain.high = fmin(plain.high, e->fills[i]);
        else
            plain.low = fmax(plain.low, e->fills[i]);
    }
    return (interval){nextafterf((float)plain.low, INFINITY),
                      nextafterf((float)plain.high, -INFINITY)};
}

bool encoding_decode(const encoding *e, const void *stored, const mgpu_array *values) {
    const interval plain = plain_range(e);
    if (stored == values->data && !e->is_packed &&
        mgpu_values_are_within(values, (float)plain.low, (float)plain.high))
        return false;
    const int64_t total = mgpu_array_count(values);
    bool any = false;
    for (int64_t first = 0; first < total; first += BLOCK)
        any |= decode_block(e, (const char *)stored + first * mgpu_element_bytes(e->stored),
                            (int)mgpu_min(BLOCK, total - first), values->type,
                            (char *)values->data + first * mgpu_element_bytes(values->type));
    return any;
}
