/* What the tools need of devices, models, data sets and ranks beyond the public API. It shows no
 * private struct, and is no promise to users: it may change with any commit. */
#ifndef MGPU_HOST_TOOL_API_RUNTIME_H
#define MGPU_HOST_TOOL_API_RUNTIME_H

#include "host/comm/agree.h"
#include "host/comm/watchdog.h"
#include "host/core/mapping.h"
#include "host/device/dry_run.h"
#include "host/model/inputs.h"
#include "host/model/output_merit.h"
#include "host/ops/names.h"
#include "host/summary/curves.h"
#include "host/train/results.h"

typedef struct mgpu_model_outline {
    char text[256];  /* "784-64-10"; that of a very deep network is cut short */
    int last_hidden; /* the number of the layer that the last dense one reads, or else its own */
    bool gives_probabilities; /* of a softmax or a sigmoid, or what is made from those */
    bool has_dropout;
} mgpu_model_outline;

mgpu_model_outline mgpu_model_outline_of(const mgpu_model *model);

/* The row at `position` in the order from which a data set with that seed draws its sample. */
int64_t mgpu_dataset_sampled_row(int64_t position, int64_t rows, uint64_t seed);

/* The data set fails from now on if one of these files changes. Either may be NULL. */
mgpu_status mgpu_dataset_watch_files(mgpu_dataset *dataset, const mgpu_mapping *inputs,
                                     const mgpu_mapping *targets);

/* Does nothing if the cap is lower already. */
void mgpu_device_lower_cap(mgpu_device *device, int64_t bytes);

/* "NCCL", "MPI" or "MPI through host memory" */
const char *mgpu_comm_transport_name(const mgpu_comm *comm);

#endif
