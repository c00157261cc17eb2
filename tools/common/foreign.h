/* The options that say what another framework's weights do not. */
#ifndef MGPU_TOOLS_COMMON_FOREIGN_H
#define MGPU_TOOLS_COMMON_FOREIGN_H

#include "host/tool_api/checkpoints.h"
#include "tools/common/choices.h"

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

#endif
