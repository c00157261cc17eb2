/* All that the tools do with NetCDF and HDF5 data, in a module of its own. Only such a file then
 * loads libnetcdf and the dozens that it links, and the tools run where it is not installed. Each
 * job runs in a child process. docs/netcdf.md has the rules.
 *
 * A *selection* says which variables make a network's columns. Checkpoints keep it.
 *
 *     {"feature_dims": ["lev"],
 *      "inputs": [{"name": "T", "dims": ["time", "lev", "ncol"], "units": "K", "long_name": "...",
 *                  "features": [{"name": "lev", "size": 32, "direction": 1}]}, ...],
 *      "targets": [...]}
 *
 * "direction" is the sign of the steps of the dimension's coordinate, if it has one. To ask for
 * variables, their names are enough. "dims" then names the dimensions that a file leaves unnamed,
 * and a list "row_dims" orders the rows. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_PLUGIN_H
#define MGPU_TOOLS_MGPU_NETCDF_PLUGIN_H

#include "host/formats/json.h"
#include "tools/common/isolated.h"
#include "tools/datafiles/row_store.h"

enum { NETCDF_INPUTS, NETCDF_TARGETS, NETCDF_SIDES };
enum { NETCDF_CHUNKS_IN_MEMORY = 4 };

static inline const char *netcdf_side_key(int side) {
    return side == NETCDF_INPUTS ? "inputs" : "targets";
}

static inline int64_t netcdf_integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static inline bool netcdf_list_has(const json_t *list, const json_t *item) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return true;
    return false;
}

/* Checks every file's header, and replies with a *survey*:
 *
 *     "selection"  as found, with "row_dims"
 *     "rows"       of all the files, with those that lack a value; and "file_rows", of each
 *     "types"      for each side, a netcdf_value_type
 *     "stamps"     each file's size and time, which later jobs require
 *     "chunk_bytes"  of the largest chunk, of which NETCDF_CHUNKS_IN_MEMORY fit in memory
 *     "doubt"      if the selection seems a slip */
typedef struct netcdf_survey_job {
    const mgpu_listing *paths;
    const json_t *wanted;   /* a selection */
    const json_t *of_model; /* another, that it must agree with; may be NULL */
    bool inputs_only;
    bool as_arrays; /* of unnamed dimensions, only the first counts rows */
} netcdf_survey_job;

/* The narrowest that holds every value. */
typedef enum netcdf_value_type {
    NETCDF_BYTES,
    NETCDF_SHORTS, /* whole numbers that a float holds */
    NETCDF_INTEGERS,
    NETCDF_FLOATS,
    NETCDF_DOUBLES,
    NETCDF_TEXTS
} netcdf_value_type;

/* Each process writes a run of the rows to the stores, from the place of the first of them on. It
 * replies with {"first", "rows": those that it kept, "missing": those that lack a value, "texts":
 * [...]}. A label that is a text is stored as its place in that list. Without targets every row is
 * kept, and a missing value is NaN. */
typedef struct netcdf_rows_job {
    const mgpu_listing *paths;
    const json_t *survey;
    mgpu_row_store *stores;           /* one for each side, shared */
    mgpu_element types[NETCDF_SIDES]; /* F32 or F64 */
    int processes;
    bool passes_non_finite; /* as infinities; else such a value is refused */
} netcdf_rows_job;

/* Replies with each variable of floats that is no coordinate: this, and then its elements. Its
 * argument is the path. */
typedef struct netcdf_array_header {
    char name[MGPU_NAME_BYTES];
    mgpu_array array; /* F32 or F64 */
} netcdf_array_header;

/* Starts a NetCDF-4 file with the row dimensions and the coordinates of surveyed files. It replies
 * with a *grid*: {"dims": [{"name", "size", "unlimited"}], "attributes": {for each variable}}. */
typedef struct netcdf_grid_job {
    const mgpu_staged_file *output;
    const mgpu_listing *paths;
    const json_t *survey;  /* NULL: there is one dimension, of `rows` */
    const json_t *targets; /* of a selection, for the coordinates of their features; may be NULL */
    int64_t rows;
} netcdf_grid_job;

/* Adds variables to such a file. Each is described as in a selection, and with
 *
 *     "first"       its first column in `values`; and for each feature, "stride" in columns
 *     "attributes"  texts, or lists of integers */
typedef struct netcdf_write_job {
    const mgpu_staged_file *output;
    const json_t *grid, *variables;
    const mgpu_array *values; /* [rows, columns], with NaN where a row has none */
    bool as_integers;
} netcdf_write_job;

typedef enum netcdf_job {
    NETCDF_SURVEY,
    NETCDF_READ_ROWS,
    NETCDF_READ_ARRAYS,
    NETCDF_WRITE_GRID,
    NETCDF_WRITE_VARIABLES,
    NETCDF_JOBS
} netcdf_job;

typedef struct netcdf_plugin {
    isolated_job jobs[NETCDF_JOBS];
    const char *(*last_error)(void); /* the module has its own */
} netcdf_plugin;

#define NETCDF_PLUGIN_SYMBOL "mgpu_netcdf_plugin"

#endif
