/* An array that is built row by row, and may be larger than the memory. A large one goes to a
 * scratch file, which is mapped when it is whole. That file has no name, so no exit leaves it
 * behind. */
#ifndef MGPU_TOOLS_DATAFILES_ROW_STORE_H
#define MGPU_TOOLS_DATAFILES_ROW_STORE_H

#include "host/core/buffer.h"
#include "host/core/files.h"
#include "host/formats/array.h"

/* Zeroed, it holds nothing, and may be freed. */
typedef struct mgpu_row_store {
    const char *what; /* for messages */
    int64_t most_in_memory, expected_bytes;
    mgpu_buffer pending; /* all the rows, until there is a file */
    FILE *file;
    int64_t offset;   /* in the file, of what is pending */
    mgpu_path folder; /* of the file */
} mgpu_row_store;

/* A store is in memory only for a few MiB if `streams`, and else until it fills much of it. It
 * stays there if no disk has room for `expected_bytes`. */
mgpu_row_store mgpu_row_store_for(const char *what, int64_t expected_bytes, bool streams);

mgpu_status mgpu_row_store_add(mgpu_row_store *store, const void *data, int64_t bytes);

/* Adds elements of an array in row-major order, as `type`. That is the array's own; or U8, I32,
 * I64, F32 or F64, and holds every value. */
mgpu_status mgpu_row_store_add_elements(mgpu_row_store *store, const mgpu_array *array,
                                        int64_t first, int64_t count, mgpu_element type);

/* Lets child processes add to an empty store, each from an `offset` of its own, and flush it. It
 * fails at once if the expected bytes fit nowhere. */
mgpu_status mgpu_row_store_share(mgpu_row_store *store);
mgpu_status mgpu_row_store_flush(mgpu_row_store *store);

/* For the parent: adds what one of those wrote. Their parts must come in the order of the file. */
mgpu_status mgpu_row_store_add_written(mgpu_row_store *store, int64_t offset, int64_t bytes);

/* Hands the elements over to an array whose type and shape are set. */
mgpu_status mgpu_row_store_finish(mgpu_row_store *store, mgpu_array *array);

void mgpu_row_store_free(mgpu_row_store *store);

#endif
