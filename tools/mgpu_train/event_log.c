#include "tools/mgpu_train/event_log.h"

#include <stdlib.h>

#include "tools/common/data.h"

/* The options that decide the result, and not where it is computed or how it is reported. */
static bool is_hparam(const flag *f) {
    return f->role != FLAG_FREE || flag_is_one_of(f, "data, epochs, steps");
}

/* Says whether the option has a value. A seed may have more digits than a double. */
static bool describe(const char *name, const json_t *value, phrase *digits, mgpu_hparam *hparam) {
    const char *text = json_string_value(value);
    if (json_integer_value(value) > (json_int_t)1 << 53) {
        snprintf(digits->text, sizeof digits->text, "%" JSON_INTEGER_FORMAT,
                 json_integer_value(value));
        text = digits->text;
    }
    if (text)
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_TEXT, 0, text};
    else if (json_is_boolean(value))
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_BOOL, json_is_true(value), NULL};
    else
        *hparam = (mgpu_hparam){name, MGPU_HPARAM_NUMBER, json_number_value(value), NULL};
    return text ? *text != '\0' : json_is_boolean(value) || json_is_number(value);
}

static mgpu_status write_hparams(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)p, (void)scores;
    const job *j = user;
    mgpu_hparam *list = calloc(options_table.count, sizeof *list);
    phrase *digits = calloc(options_table.count, sizeof *digits);
    int count = 0;
    for (size_t i = 0; list && digits && i < options_table.count; i++) {
        const flag *f = &options_table.flags[i];
        if (is_hparam(f))
            count +=
                describe(f->name, json_object_get(j->config, f->name), &digits[i], &list[count]);
    }
    const mgpu_status status = list && digits ? mgpu_events_hparams(j->events, list, count)
                                              : MGPU_OUT_OF_MEMORY("the options");
    free(digits);
    free(list);
    return status;
}

mgpu_status event_log_attach(job *j) {
    const train_options *o = &j->options;
    mgpu_summary_options options;
    mgpu_summary_options_init(&options, sizeof options);
    options.every_steps = o->summary_steps.integer;
    options.trace_steps = o->trace_steps.integer;
    options.image = shown_shape_of(&j->data.train.inputs);
    if (options.every_steps == 0 && options.trace_steps == 0)
        return MGPU_OK;
    mgpu_events_options log;
    mgpu_events_options_init(&log, sizeof log);
    log.comm = j->comm;
    MGPU_TRY(mgpu_events_create(j->device, o->model_dir.text, &log, &j->events));
    MGPU_TRY(mgpu_trainer_add_summaries(j->trainer, j->events, &options));
    mgpu_hook_options when;
    mgpu_hook_options_init(&when, sizeof when);
    when.at_start = true;
    when.at_end = when.at_stop = false;
    return mgpu_trainer_add_hook(j->trainer, write_hparams, j, &when);
}
