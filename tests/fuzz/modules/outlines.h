/* Well-formed files, from outlines in JSON. What a library refuses to write is left out.
 *
 * Values are [type, value...], or just a string. A type is one of NetCDF's numbers for them, and a
 * variable repeats its values. Among numbers, a string such as "nan" is read by strtod. */
#ifndef MGPU_TESTS_FUZZ_MODULES_OUTLINES_H
#define MGPU_TESTS_FUZZ_MODULES_OUTLINES_H

#include <netcdf.h>
#include <stdlib.h>

#include "host/formats/json.h"

enum { MOST_ELEMENTS = 256, MOST_AXES = 6 };

/* {"path": {"shape": [size...], "values": values, "attributes": {"name": values}}}. Without a
 * shape it is a group, and without values it is never written. */
void write_hdf5(const char *path, json_t *objects);

/* {"dims": {"name": size}, "variables": {"path": {"dims": [name...], "values": values,
 * "attributes": {"name": values}, "chunk": size}}}. A size below 0 is of an unlimited dimension. */
void write_netcdf(const char *path, int format, const json_t *outline);

static inline int outline_type(const json_t *values) {
    if (json_is_string(values))
        return NC_CHAR;
    return 1 + (int)(((uint64_t)json_integer_value(json_array_get(values, 0)) + 11) % NC_STRING);
}

static inline size_t outline_count(const json_t *values) {
    return json_array_size(values) > 0 ? json_array_size(values) - 1 : 0;
}

static inline const char *outline_text(const json_t *values, size_t i) {
    const size_t count = outline_count(values);
    const char *text = json_string_value(count ? json_array_get(values, 1 + i % count) : values);
    return text ? text : "";
}

static inline double outline_number(const json_t *values, size_t i) {
    const size_t count = outline_count(values);
    const json_t *value = count ? json_array_get(values, 1 + i % count) : NULL;
    return json_is_string(value) ? strtod(json_string_value(value), NULL)
                                 : json_number_value(value);
}

#endif
