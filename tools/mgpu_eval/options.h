#ifndef MGPU_TOOLS_EVAL_OPTIONS_H
#define MGPU_TOOLS_EVAL_OPTIONS_H

#include "tools/common/flags.h"

typedef struct eval_options {
    flag_value model_dir, watch, timeout;
    flag_value data, test_data, task, input_scale, test_sample_size, seed;
    flag_value activation, output_activation, loss;
    flag_value devices, allow_soft_placement, threads, precision, executor, test_batch_size;
    flag_value memory_fraction, memory_limit, no_memory_growth;
    flag_value log_dir, pr_thresholds, quiet, help, version;
} eval_options;

mgpu_status options_parse(int argc, char *const *argv, eval_options *options);
void options_print_help(FILE *out);

#endif
