#include "host/train/resume_check.h"

#include <stdio.h>

#include "host/core/text.h"
#include "host/ops/names.h"
#include "kernels/optimizer.h"

#define LOSS_SETTINGS "loss, huber_delta, derivative_weight"
#define SETTINGS                                                                                   \
    "input_scale, " LOSS_SETTINGS ", dropout_keep_prob, rows, sample, "                            \
    "batch_size, shuffle, seed, beta1, beta2, arrays, replay"

mgpu_status mgpu_resume_accept(const char *names, char **copy) {
    const char *rest = names;
    for (mgpu_text name; mgpu_next_item(&rest, &name);)
        MGPU_REQUIRE(name.length == 0 || mgpu_is_one_of(name, SETTINGS),
                     "accept_changes names '%.*s', which is none of " SETTINGS, (int)name.length,
                     name.start);
    *copy = strdup(names ? names : "");
    return *copy ? MGPU_OK : MGPU_OUT_OF_MEMORY("the trainer's options");
}

/* JSON's integers are signed. */
json_t *mgpu_sampling_json(const mgpu_stepper *s) {
    if (!s->dataset)
        return json_pack("{s:I}", "seed", (json_int_t)s->plan.seed);
    const mgpu_dataset *d = s->dataset;
    json_t *sample = d->rows < d->inputs.rows ? json_integer((json_int_t)d->sample_key) : NULL;
    return json_pack("{s:I, s:o*, s:I, s:b, s:I}", "rows", (json_int_t)d->rows, "sample", sample,
                     "batch_size", (json_int_t)s->batch_size, "shuffle", s->reader.options.shuffle,
                     "seed", (json_int_t)s->plan.seed);
}

static json_t *real_if(bool applies, double value) {
    return applies ? json_real(value) : NULL;
}

/* Under the checkpoint's keys, and without those that have no effect. A scale of 0 is none yet. */
static json_t *settings_json(const mgpu_stepper *s, const json_t *their_model) {
    const mgpu_model *model = s->model;
    const mgpu_model_info *info = &model->info;
    const mgpu_optimizer_options *rule = &s->optimizer.rule;
    const bool adam = mgpu_optimizer_slots(rule->kind) == 2;
    const bool scaled = info->input_scale != 0 &&
                        json_number_value(json_object_get(their_model, "input_scale")) != 0;
    /* clang-format off */
    return json_pack("[{s:o*, s:s, s:o*, s:f, s:f}, o, {s:o*, s:o*}]",
        "input_scale", real_if(scaled, info->input_scale),
        "loss", mgpu_loss_name(info->loss),
        "huber_delta", real_if(info->loss == MGPU_LOSS_HUBER, info->huber_delta),
        "derivative_weight", (double)info->derivative_weight,
        "dropout_keep_prob", (double)model->network.options.dropout_keep_prob,
        mgpu_sampling_json(s),
        "beta1", real_if(adam, rule->beta1),
        "beta2", real_if(adam, rule->beta2));
    /* clang-format on */
}

typedef struct differences {
    char values[640], names[sizeof SETTINGS];
    bool changes_loss;
} differences;

typedef struct value_text {
    char text[32];
} value_text;

static value_text text_of(const json_t *value) {
    value_text t = {{0}};
    (void)json_dumpb(value, t.text, sizeof t.text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(8));
    return t;
}

static void note_differences(const json_t *theirs, json_t *ours, const char *accepted,
                             differences *d) {
    const char *name;
    json_t *here;
    json_object_foreach(ours, name, here) {
        const json_t *there = json_object_get(theirs, name);
        if (!there || json_equal(there, here))
            continue;
        d->changes_loss |= mgpu_is_one_of(mgpu_text_of(name), LOSS_SETTINGS);
        if (mgpu_is_one_of(mgpu_text_of(name), accepted))
            continue;
        const size_t values = strlen(d->values), names = strlen(d->names);
        snprintf(d->values + values, sizeof d->values - values, "%s%s is %s there, but %s here",
                 values ? "; " : "", name, text_of(there).text, text_of(here).text);
        snprintf(d->names + names, sizeof d->names - names, "%s%s", names ? "," : "", name);
    }
}

mgpu_status mgpu_resume_check(const mgpu_stepper *s, const char *accepted,
                              const mgpu_tensors *contents, const json_t *training,
                              const char *path, bool *changes_loss) {
    json_t *model = mgpu_checkpoint_json(contents, "model");
    if (!json_object_get(model, "derivative_weight"))
        json_object_set_new(model, "derivative_weight", json_real(0));
    const json_t *theirs[] = {model, json_object_get(training, "sampling"),
                              json_object_get(training, "optimizer")};
    json_t *ours = settings_json(s, model);
    differences d = {"", "", false};
    for (size_t i = 0; ours && i < sizeof theirs / sizeof(json_t *); i++)
        note_differences(theirs[i], json_array_get(ours, i), accepted, &d);
    json_decref(model);
    if (!ours)
        return MGPU_OUT_OF_MEMORY("the trainer's settings");
    json_decref(ours);
    *changes_loss = d.changes_loss;
    MGPU_REQUIRE(!*d.names,
                 "%s was trained with other settings: %s. Make them the same, or set the trainer's "
                 "accept_changes to \"%s\"",
                 path, d.values, d.names);
    return MGPU_OK;
}
