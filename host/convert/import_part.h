/* One file of an import, as a network with weights and statistics. */
#ifndef MGPU_HOST_CONVERT_IMPORT_PART_H
#define MGPU_HOST_CONVERT_IMPORT_PART_H

#include "host/convert/import_options.h"
#include "host/network/network.h"

typedef struct mgpu_import_part {
    const mgpu_source *source;
    mgpu_model_info info;
    mgpu_network network;
    bool standardizes[MGPU_SIDES];
    double *mean[MGPU_SIDES], *deviation[MGPU_SIDES]; /* 0 and 1 where it does not */
    uint64_t *bounds; /* a table of those of its inputs; NULL if it has none */
} mgpu_import_part;

/* `part` starts as zeros. After a failure too, it must be released. */
mgpu_status mgpu_import_part_read(const mgpu_import_file *file, const mgpu_import_options *options,
                                  mgpu_import_part *part);
void mgpu_import_part_release(mgpu_import_part *part);

/* The kernel or the bias of a node, as packed floats. */
mgpu_status mgpu_import_part_values(const mgpu_import_part *part, int member, int node, bool bias,
                                    float *values);

#endif
