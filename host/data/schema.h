/* What a model's inputs and outputs are called, and where they stood in its training file. */
#ifndef MGPU_HOST_DATA_SCHEMA_H
#define MGPU_HOST_DATA_SCHEMA_H

#include <stdbool.h>
#include <stdint.h>

#include "host/formats/json.h"
#include "mgpu/status.h"

/* The schema owns its lists. Each is NULL where the data did not tell. */
typedef struct mgpu_schema {
    int64_t inputs, outputs;
    json_t *features, *targets;               /* the names of those columns */
    json_t *target_columns, *ignored_columns; /* their numbers, from 1 */
    json_t *input_columns;                    /* likewise, only if they are out of order */
    json_t *variables; /* of NetCDF files, which made the columns: see tools/mgpu_netcdf/plugin.h */
    /* NULL also where a class is called by its number. With one output, there are two. */
    json_t *classes;
    /* The mgpu_missing_rules with which it was read. */
    json_t *missing_values;
    bool drops_missing;
    /* `features` and `targets` are a network's names for its own inputs and outputs, and no
     * table's. So a list of which a table has no name at all does not apply to it. */
    bool has_network_names;
} mgpu_schema;

/* An object with copies of the lists; NULL when out of memory. */
json_t *mgpu_schema_to_json(const mgpu_schema *schema);

/* Takes the lists from such an object, which may be NULL, for a schema whose widths are set. `path`
 * is for the message. After a failure too, the schema must be freed. */
mgpu_status mgpu_schema_from_json(const json_t *json, const char *path, mgpu_schema *schema);

void mgpu_schema_free(mgpu_schema *schema);

/* An item of a list of names; NULL if there is no such item. */
static inline const char *mgpu_name_at(const json_t *names, int64_t index) {
    return json_string_value(json_array_get(names, (size_t)index));
}

static inline int64_t mgpu_list_length(const json_t *list) {
    return (int64_t)json_array_size(list);
}

/* The columns of the training file; 0 if that was no table. */
int64_t mgpu_schema_width(const mgpu_schema *schema);

#endif
