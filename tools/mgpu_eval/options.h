#ifndef MGPU_TOOLS_EVAL_OPTIONS_H
#define MGPU_TOOLS_EVAL_OPTIONS_H

#include "tools/common/inference.h"

typedef struct eval_options {
    inference_options inference;
    flag_value model_dir, watch, timeout;
    flag_value data, test_data, input_columns, feature_dims, label_column, ignore_columns,
        missing_value, drop_missing, task, input_scale;
    flag_value test_sample_size, seed, loss, test_batch_size;
    flag_value report, each_output, log_dir, pr_thresholds, quiet, help, version;
    bool answered; /* --help or --version has been, so there is nothing to do */
} eval_options;

/* `options` starts as zeros. */
mgpu_status eval_options_parse(console *c, int argc, char *const *argv, eval_options *options);

#endif
