/* The files of a training set or a test set, and what their names say. */
#ifndef MGPU_TOOLS_DATAFILES_FILE_NAMES_H
#define MGPU_TOOLS_DATAFILES_FILE_NAMES_H

#include <limits.h>

#include "host/core/files.h"

typedef enum mgpu_data_format {
    MGPU_FORMAT_IDX,
    MGPU_FORMAT_NUMPY,
    MGPU_FORMAT_TABLE
} mgpu_data_format;

typedef struct mgpu_split_files {
    mgpu_data_format format;
    /* Both are "" for a split that is not there, and the same for a table. */
    mgpu_path inputs, targets;
    mgpu_path archive; /* "", or else those are "<archive>:<member>" */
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

#endif
