/* The spellings that count as one name of a column. */
#ifndef MGPU_HOST_FORMATS_COLUMN_NAME_H
#define MGPU_HOST_FORMATS_COLUMN_NAME_H

#include "host/core/text.h"
#include "host/formats/json.h"

typedef struct mgpu_column_key {
    char text[1024];
} mgpu_column_key;

/* The name in lower case, without what a comment may leave on it: "# X," is "x". */
mgpu_column_key mgpu_column_key_of(mgpu_text name);

/* An object with the key of each name in a list; NULL when out of memory. */
json_t *mgpu_column_keys(const json_t *names);

#endif
