/* Loading a tool's data, and checking it against a model. */
#ifndef MGPU_TOOLS_COMMON_DATA_H
#define MGPU_TOOLS_COMMON_DATA_H

#include "mgpu/statistics.h"
#include "tools/common/flags.h"
#include "tools/datafiles/load.h"

/* Rows for the table of a struct that has both fields. `action` ends in "rows". */
/* clang-format off */
#define MISSING_FLAGS_OF(values, action, usual, its_role) \
    FLAG_OF(values, TEXT, missing_value, "X,Y,...", action " with such a number or word, an empty " \
            "cell, NA or NaN; none: no number is a fill value" usual, \
            .synonym = "fill-value", .role = (its_role)), \
    FLAG_OF(values, SWITCH, drop_missing, NULL, action " with an empty cell, NA, NaN, or a fill " \
            "value such as -9999 or 1e20" usual, .synonym = "dropna", .role = (its_role))
/* clang-format on */

/* Sets the rules that the options give, and leaves the others. */
void missing_flags_apply(const flag_value *missing_value, const flag_value *drop_missing,
                         mgpu_missing_rules *rules);

/* What the user runs to get a missing data set. */
mgpu_status data_fetch_command(mgpu_path *command);

/* Both sets; with a schema, only inputs; with `trained_on` too, a test set. It fills in the
 * request's fetch command. */
mgpu_status data_load(mgpu_data_request request, const mgpu_schema *schema,
                      const mgpu_trained_on *trained_on, mgpu_data *data);

/* A further set beside those, as `data->test`, from the source's `test_data`. */
mgpu_status data_load_validation(mgpu_data_request request, const mgpu_schema *schema,
                                 mgpu_data *data);

/* Inputs are images if they are [rows, height, width], with or without channels after that, or 1
 * before. Else the shape is zeros. */
mgpu_image_shape image_shape_of(const mgpu_array *inputs);

/* The same, but zeros too unless a montage of them can be shown. */
mgpu_image_shape shown_shape_of(const mgpu_array *inputs);

/* Fails if the inputs, and those of a model, are images of different shapes. */
mgpu_status require_image_shape(const mgpu_array *inputs, mgpu_image_shape wanted);

/* That of --input-scale, or else the model's, which may be 0 for none. It refuses inputs that may
 * or may not have been scaled already, unless they are `of_the_run`. */
mgpu_status input_scale_choose(const flag_value *given, float of_model, const mgpu_array *inputs,
                               bool of_the_run, float *scale);

#endif
