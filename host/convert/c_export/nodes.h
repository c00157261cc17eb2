/* A network's nodes as C statements. They read the flat weights at `w`, and the arrays v0, v1, ...
 */
#ifndef MGPU_HOST_CONVERT_C_EXPORT_NODES_H
#define MGPU_HOST_CONVERT_C_EXPORT_NODES_H

#include "host/convert/c_export/arrays.h"
#include "host/convert/c_export/writer.h"

typedef struct mgpu_c_function {
    mgpu_c_writer *writer;
    const mgpu_network *network;
    mgpu_c_arrays arrays;
} mgpu_c_function;

/* Opens a loop of `index` from 0 to `count`, over the columns of a value that has `cols`. */
void mgpu_c_open_loop(const mgpu_c_function *f, const char *index, int64_t count, int64_t cols);

/* From the array of value 0 to that of the last value. */
mgpu_status mgpu_c_write_nodes(const mgpu_c_function *f);

#endif
