#include "tools/mgpu_train/same_run.h"

#include <stdlib.h>
#include <string.h>

/* The data's paths do not, as a job may stage its files under a new name at each start. Resuming
 * checks the data itself. */
static bool decides_the_run(const flag *f) {
    return f->name && strcmp(f->name, "test_data") != 0 &&
           (f->role != FLAG_FREE ||
            flag_is_one_of(f, "warm_start_from, warm_start_exclude, var_map, layer_order, "
                              "kernel_layout, ignore_weights"));
}

/* With the digits that a file has. */
static json_t *values_as_stored(const train_options *options) {
    json_t *values = options_to_json(options);
    char *text = json_dumps(values, MGPU_JSON_DIGITS);
    json_decref(values);
    values = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return values;
}

json_t *same_run_command(const train_options *options, int ranks) {
    json_t *command = values_as_stored(options);
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (f->name && !flag_value_in(options, f)->given)
            json_object_del(command, f->name);
    json_object_set_new(command, "ranks", json_integer(ranks));
    return command;
}

same_run same_run_of_commands(const json_t *now, const json_t *before) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++) {
        if (!decides_the_run(f))
            continue;
        const json_t *is = json_object_get(now, f->name), *was = json_object_get(before, f->name);
        if ((is || was) && !json_equal(is, was))
            return ANOTHER_RUN;
    }
    return json_equal(now, before) ? SAME_COMMAND : SAME_TRAINING;
}

/* A record shows what became of these, and not that they were left open. */
static bool is_left_open(const train_options *options, const flag *f) {
    return strcmp(f->name, "seed") == 0
               ? !options->seed.set
               : flag_is_one_of(f, "task, loss, input_scale, standardize, missing_value") &&
                     !flag_value_in(options, f)->given;
}

same_run same_run_to_record(const train_options *options, const json_t *config) {
    json_t *now = values_as_stored(options);
    bool same = true;
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++) {
        if (!decides_the_run(f) || is_left_open(options, f))
            continue;
        const json_t *was = json_object_get(config, f->name);
        same &= was ? json_equal(json_object_get(now, f->name), was)
                    : !flag_value_in(options, f)->given;
    }
    json_decref(now);
    return same ? SAME_TRAINING : ANOTHER_RUN;
}
