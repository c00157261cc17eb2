/* The options with which a tool runs a checkpoint: its device, and what another framework's weights
 * do not say. */
#ifndef MGPU_TOOLS_COMMON_INFERENCE_H
#define MGPU_TOOLS_COMMON_INFERENCE_H

#include "host/tool_api/checkpoints.h"
#include "tools/common/choices.h"
#include "tools/common/console.h"

typedef struct foreign_options {
    flag_value activation, output_activation, leaky_slope;
    flag_value layer_order, kernel_layout, ignore_weights;
} foreign_options;

extern const flag_choice kernel_layout_choices[];

/* clang-format off */
/* Rows for the table of a struct that has those last three members. */
#define LAYER_FLAGS_OF(values) \
    FLAG_OF(values, TEXT, layer_order, "A,B,...", "the file's layers, from the input on (as " \
            "names and widths show)", .may_be_empty = true), \
    FLAG_OF(values, CHOICE, kernel_layout, "NAME", "how the file stores a kernel (as names or " \
            "shapes show)", .choices = kernel_layout_choices), \
    FLAG_OF(values, TEXT, ignore_weights, "A,B,...", "names or scopes in the file that are no " \
            "part of the network (none)", .may_be_empty = true)

#define LAYER_HINTS_IN(options) \
    ((mgpu_layer_hints){(options)->layer_order.text, (options)->ignore_weights.text, \
                        (mgpu_kernel_layout)(options)->kernel_layout.integer})

/* Rows for the table of a struct that starts with a foreign_options. */
#define FOREIGN_FLAGS \
    FLAG_HEADING_OF("What another framework's checkpoint does not record"), \
    FLAG_OF(foreign_options, CHOICE, activation, "NAME", "after each hidden layer; required, and " \
            "asserts a plain chain with no skip connection", .choices = activation_choices), \
    FOREIGN_FLAGS_AFTER_ACTIVATION

#define FOREIGN_FLAGS_AFTER_ACTIVATION \
    FLAG_OF(foreign_options, CHOICE, output_activation, "NAME", "after the last layer", \
            .fallback = "none", .choices = activation_choices), \
    FLAG_OF(foreign_options, REAL, leaky_slope, "X", "of leaky_relu below 0", .fallback = "0.01", \
            .max = 1), \
    LAYER_FLAGS_OF(foreign_options)
/* clang-format on */

/* What they say, and otherwise the defaults. */
mgpu_model_options foreign_model_options(const foreign_options *options);

/* Refuses an option that contradicts the source, and bare weights of which they say too little. */
mgpu_status foreign_check(const foreign_options *options, const mgpu_source *source);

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
    INFERENCE_FLAG(CHOICE, precision, "NAME", "of the GEMMs", \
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
