/* Whether two starts in one Slurm job stand for the same run. */
#ifndef MGPU_TOOLS_TRAIN_SAME_RUN_H
#define MGPU_TOOLS_TRAIN_SAME_RUN_H

#include "tools/mgpu_train/options.h"

typedef enum same_run {
    ANOTHER_RUN,
    SAME_TRAINING, /* but for its length, devices, reports, or where the data lies */
    SAME_COMMAND
} same_run;

/* The options that were given, and the number of ranks. It leaves out the defaults, which a later
 * release may change. NULL when out of memory. */
json_t *same_run_command(const train_options *options, int ranks);

same_run same_run_of_commands(const json_t *now, const json_t *before);

/* For a folder that has only the `config` of its run.json, as those of 0.1 do. */
same_run same_run_to_record(const train_options *options, const json_t *config);

#endif
