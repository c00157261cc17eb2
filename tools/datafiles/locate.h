/* From what a user typed (a data set's name, a folder, a file or a pattern) to the files to read.
 */
#ifndef MGPU_TOOLS_DATAFILES_LOCATE_H
#define MGPU_TOOLS_DATAFILES_LOCATE_H

#include "tools/datafiles/file_names.h"

typedef struct mgpu_data_files {
    mgpu_split_files train, test;
    int64_t classes; /* of a data set known by name; else 0 */
} mgpu_data_files;

typedef struct mgpu_data_source {
    const char *data;
    const char *test_data;     /* NULL: the test files that go with `data`, if there are any */
    const char *fetch_command; /* what the user runs, with its name, to get a missing data set */
} mgpu_data_source;

mgpu_status mgpu_data_locate(const mgpu_data_source *source, mgpu_data_files *files);

/* Only what `test_data` names. */
mgpu_status mgpu_data_locate_test(const mgpu_data_source *source, mgpu_split_files *files);

/* A file of inputs, which need have no targets. */
mgpu_status mgpu_inputs_locate(const char *path, mgpu_split_files *files);

/* The files of one match of a pattern. */
mgpu_status mgpu_part_locate(const char *path, mgpu_split_query query, mgpu_split_files *files);

#endif
