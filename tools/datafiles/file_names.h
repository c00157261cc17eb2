/* The files of a training set or a test set, and what their names say. */
#ifndef MGPU_TOOLS_DATAFILES_FILE_NAMES_H
#define MGPU_TOOLS_DATAFILES_FILE_NAMES_H

#include <limits.h>

#include "host/core/files.h"

typedef enum mgpu_data_format {
    MGPU_FORMAT_IDX,
    MGPU_FORMAT_NUMPY,
    MGPU_FORMAT_TABLE,
    MGPU_FORMAT_NETCDF /* or plain HDF5 */
} mgpu_data_format;

/* Whether its columns are chosen, and matched to a model's, by name. */
static inline bool mgpu_format_has_names(mgpu_data_format format) {
    return format == MGPU_FORMAT_TABLE || format == MGPU_FORMAT_NETCDF;
}

/* Which split is wanted; and the NumPy arrays that hold it. */
typedef enum mgpu_split_query {
    MGPU_QUERY_TRAIN,       /* x_train and y_train, else x and y */
    MGPU_QUERY_TEST,        /* x_test and y_test, else x and y */
    MGPU_QUERY_TEST_BESIDE, /* x_test and y_test, else nothing */
    MGPU_QUERY_INPUTS       /* x_test, else x, else an only array */
} mgpu_split_query;

typedef struct mgpu_split_files {
    mgpu_data_format format;
    /* Both are "" for a split that is not there, and the same where it has names. */
    mgpu_path inputs, targets;
    /* Of NumPy files: the derivatives of those targets, or "". They are stray if their name goes
     * with no inputs. Of a pattern, those of its first match that has any. */
    mgpu_path jacobians;
    bool jacobians_are_stray;
    mgpu_path archive;      /* "", or else those are "<archive>:<member>" */
    bool is_pattern;        /* `inputs` is one, each of whose matches has a part of the split */
    mgpu_split_query query; /* that finds those parts */
} mgpu_split_files;

typedef enum mgpu_file_role { MGPU_FILE_OTHER, MGPU_FILE_INPUTS, MGPU_FILE_TARGETS } mgpu_file_role;

typedef enum mgpu_file_split { MGPU_SPLIT_NONE, MGPU_SPLIT_TRAIN, MGPU_SPLIT_TEST } mgpu_file_split;

/* What the name of an IDX file says: <family><split><role><ending>, as in
 * "emnist-digits-" "train" "-images" "-idx3-ubyte.gz". Case and separators do not matter. */
typedef struct mgpu_file_name {
    char family[NAME_MAX + 1]; /* in lower case, with '-' after each word */
    mgpu_file_split split;
    mgpu_file_role role;
    bool idx_ending; /* false for a stray such as "train-images.png" or "....gz.part" */
    bool gzipped;
} mgpu_file_name;

mgpu_file_name mgpu_file_name_parse(const char *name);

/* By its ending. */
bool mgpu_is_netcdf_name(const char *path);

#endif
