/* Jansson, made to take whatever text and numbers a run produces. */
#ifndef MGPU_HOST_FORMATS_JSON_H
#define MGPU_HOST_FORMATS_JSON_H

#include <jansson.h>

/* 15 digits give back any number that was typed with up to 15, as it was typed: 0.9, and not
 * 0.90000000000000002. */
#define MGPU_JSON_DIGITS JSON_REAL_PRECISION(15)

/* json_loadb for text from a file. Duplicate keys are an error, as are more values than
 * MGPU_MAX_JSON_VALUES: each takes up to a hundred times its bytes. */
json_t *mgpu_json_parse(const char *text, size_t bytes, json_error_t *error);

/* A string, or null for NULL. Paths need not be UTF-8, and JSON must be: a byte that is not part
 * of a character becomes the four characters \xNN. */
json_t *mgpu_json_text(const char *text);

/* The string of an object's key; "" if it has none. */
static inline const char *mgpu_json_string_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* A number, or null for NaN and the infinities, which JSON cannot hold. */
json_t *mgpu_json_number(double value);

#endif
