/* The options of mgpu_train. options.c has the table that describes them. */
#ifndef MGPU_TOOLS_TRAIN_OPTIONS_H
#define MGPU_TOOLS_TRAIN_OPTIONS_H

#include "tools/common/program.h"

/* The job fills in those whose default depends on the data or the machine, so that the record
 * shows what was used. */
typedef struct train_options {
    flag_value data, test_data, label_column, ignore_columns, task, input_scale, standardize;
    flag_value input_columns, feature_dims, missing_value, drop_missing;
    flag_value train_sample_size, test_sample_size, no_shuffle, channels_last;
    flag_value validation_fraction, validation_data, hold_out, hold_out_gap;
    flag_value validation_steps, patience, plateau_patience, min_improvement;
    flag_value layers, activation, output_activation, leaky_slope, dropout_keep_prob;
    flag_value members, loss, huber_delta, scope, precision;
    flag_value derivative_weight;
    flag_value optimizer, lr, momentum, beta1, beta2, eps, weight_decay, clip_norm;
    flag_value lr_schedule, warmup_steps, decay_steps, decay_factor, final_lr;
    flag_value batch_size, test_batch_size, epochs, steps, seed;
    flag_value devices, allow_soft_placement, log_device_placement, threads, executor, list_devices;
    flag_value io_threads, memory_fraction, memory_limit, no_memory_growth;
    flag_value collective_timeout, dry_run;
    flag_value model_dir, checkpoint_steps, checkpoint_secs, keep_checkpoint_max, clear_model;
    flag_value warm_start_from, warm_start_exclude, var_map, ignore_missing_vars, reshape_variables;
    flag_value layer_order, kernel_layout, ignore_weights, allow_other_function, trainable_scopes;
    flag_value run_name, log_steps, eval_steps, summary_steps, trace_steps, pr_thresholds;
    flag_value commit, results_file, quiet;
    flag_value config, help, version;
    json_t *texts; /* holds the values that came from JSON */
} train_options;

enum { HOLD_OUT_RANDOM, HOLD_OUT_LAST };
enum {
    SCHEDULE_PLATEAU = 100
}; /* beside the library's schedules, for which it is a validation's */

extern const flag_table options_table;
extern const program_usage options_usage;

/* NULL when out of memory. */
json_t *options_to_json(const train_options *options);

#endif
