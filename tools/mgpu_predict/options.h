#ifndef MGPU_TOOLS_PREDICT_OPTIONS_H
#define MGPU_TOOLS_PREDICT_OPTIONS_H

#include "tools/common/inference.h"

enum { ENSEMBLE_MEAN, ENSEMBLE_SPREAD, ENSEMBLE_MEMBERS };

typedef struct predict_options {
    inference_options inference;
    flag_value model, input, output, logits, ensemble, input_columns, feature_dims, ignore_columns,
        missing_value, drop_missing, input_scale, task, batch_size;
    flag_value jacobian;
    flag_value outside_bounds, bounds_margin;
    flag_value quiet, help, version;
    bool answered; /* --help or --version has been, so there is nothing to do */
} predict_options;

/* `options` starts as zeros. */
mgpu_status predict_options_parse(console *c, int argc, char *const *argv,
                                  predict_options *options);

#endif
