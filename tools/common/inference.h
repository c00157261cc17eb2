/* The options with which mgpu_eval and mgpu_predict run a checkpoint. */
#ifndef MGPU_TOOLS_COMMON_INFERENCE_H
#define MGPU_TOOLS_COMMON_INFERENCE_H

#include "tools/common/console.h"
#include "tools/common/foreign.h"

typedef struct inference_options {
    foreign_options foreign;
    flag_value devices, allow_soft_placement, threads, precision, executor;
    flag_value memory_fraction, memory_limit, no_memory_growth;
} inference_options;

/* Rows for the table of a struct that has those as its first member. */
/* clang-format off */
#define INFERENCE_FLAG(...) FLAG_OF(inference_options, __VA_ARGS__)

#define DEVICE_FLAGS \
    FLAG_HEADING_OF("Devices"), \
    INFERENCE_FLAG(TEXT, devices, "NAME", "cpu, gpu, gpu:N, or auto: a GPU if there is one", \
                   .fallback = "auto", .synonym = "gpu"), \
    INFERENCE_FLAG(SWITCH, allow_soft_placement, NULL, "fall back when the named GPU is missing"), \
    INFERENCE_FLAG(INTEGER, threads, "N", "CPU threads; 0: OMP_NUM_THREADS, else the usable cores", \
                   .fallback = "0", .max = 1024), \
    MEMORY_FLAGS_OF(inference_options), \
    INFERENCE_FLAG(CHOICE, precision, "NAME", "of the matrix products", \
                   .fallback = "fp32", .choices = precision_choices), \
    INFERENCE_FLAG(CHOICE, executor, "NAME", "how the network runs", \
                   .fallback = "auto", .choices = executor_choices)
/* clang-format on */

mgpu_status inference_open_device(const inference_options *options, console *c,
                                  mgpu_device **device);

mgpu_status inference_make_model(const inference_options *options, const mgpu_source *source,
                                 mgpu_device *device, int64_t batch_size, float input_scale,
                                 mgpu_model **model);

#endif
