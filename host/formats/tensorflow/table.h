/* The sorted table of keys and values, in LevelDB's layout, that indexes a TensorFlow checkpoint:
 * data blocks, a block of handles to them, and a footer. Each block is followed by its checksum. */
#ifndef MGPU_HOST_FORMATS_TENSORFLOW_TABLE_H
#define MGPU_HOST_FORMATS_TENSORFLOW_TABLE_H

#include "host/core/files.h"
#include "host/core/limits.h"

typedef struct mgpu_tf_record {
    mgpu_bytes key, value; /* a key may hold zeros */
} mgpu_tf_record;

typedef struct mgpu_tf_table {
    mgpu_tf_record *records; /* by ascending key; each key is followed by a zero */
    int64_t count;
    char *file; /* which the values point into */
} mgpu_tf_table;

/* After a failure too, the table must be freed. */
mgpu_status mgpu_tf_table_read(const char *path, mgpu_tf_table *table);
void mgpu_tf_table_free(mgpu_tf_table *table);

/* NULL if there is no such key. */
const mgpu_tf_record *mgpu_tf_table_find(const mgpu_tf_table *table, mgpu_bytes key);

/* Sorts the records, of which there is at least one. Atomic: see mgpu_write_file. */
mgpu_status mgpu_tf_table_write(const char *path, mgpu_tf_record *records, int64_t count);

/* Whether the file ends as a table does. A whole V1 checkpoint is one. */
bool mgpu_is_tf_table(const char *path);

#endif
