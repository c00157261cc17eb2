#include "tools/mgpu_train/parse_options.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/error.h"
#include "host/core/limits.h"
#include "host/formats/text_file.h"
#include "mgpu/model.h"
#include "tools/common/choices.h"

/* ---- --config: a JSON object, or a run record ---- */

/* A record's options would otherwise resume, or clear, the run that it records. */
static json_t *options_in(json_t *file) {
    json_t *recorded = json_object_get(file, "config");
    if (!json_is_object(recorded))
        return file;
    json_object_del(recorded, "model_dir");
    json_object_del(recorded, "run_name");
    json_object_del(recorded, "clear_model");
    return recorded;
}

static mgpu_status take_options(json_t *values, train_options *options) {
    MGPU_REQUIRE(json_is_object(values), "it holds a list; give an object, as {\"lr\": 0.01}");
    MGPU_REQUIRE(!json_object_get(values, "config"), "it names another --config; merge the two");
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        MGPU_TRY(flags_take_json(options_table, name, value, options->texts, options));
    }
    return MGPU_OK;
}

/* Those given on the command line stay as they are. */
static mgpu_status config_read(const char *path, train_options *options) {
    char *text;
    MGPU_TRY(as_bad_input(mgpu_text_file_read(path, MGPU_MAX_SETTINGS_BYTES, &text)));
    json_error_t error;
    json_t *file = mgpu_json_parse(text, strlen(text), &error);
    free(text);
    MGPU_REQUIRE(file, "--config %s is not JSON: line %d, column %d: %s", path, error.line,
                 error.column, error.text);
    const mgpu_status status = take_options(options_in(file), options);
    json_decref(file);
    if (status != MGPU_OK)
        mgpu_set_error("--config %s: %s", path, mgpu_last_error());
    return status;
}

/* ---- How the options bear on each other ---- */

/* Whether a flag has overridden the choice that a file's setting was meant for. */
static bool is_overridden(const flag_value *setting, const flag_value *choice) {
    return setting->from_file && choice->given && !choice->from_file;
}

/* An option that only some values of another one read. */
typedef struct setting {
    const char *name;
    flag_value *value;
    const char *reader; /* such a value */
    bool used;
    bool zero_is_off; /* then 0 asks for just what the other values do */
} setting;

/* A user who gives a setting expects it to act, so one that would not is an error. */
static mgpu_status validate_setting(const char *choice_name, const flag_value *choice, setting s) {
    const bool asked =
        s.value->given && !is_overridden(s.value, choice) && !(s.zero_is_off && s.value->real == 0);
    MGPU_REQUIRE(s.used || !asked, "--%s %s has no effect with %s--%s%s%s; drop it, or use --%s %s",
                 s.name, s.value->text, choice->set ? "" : "no ", choice_name,
                 choice->set ? " " : "", choice->set ? choice->text : "", choice_name, s.reader);
    s.value->set = s.used && s.value->text;
    return MGPU_OK;
}

static mgpu_status validate_optimizer(train_options *o) {
    const int64_t kind = o->optimizer.integer;
    const bool adam = kind != MGPU_OPTIMIZER_SGD && kind != MGPU_OPTIMIZER_MOMENTUM;
    const setting settings[] = {
        {"momentum", &o->momentum, "momentum", kind == MGPU_OPTIMIZER_MOMENTUM, true},
        {"beta1", &o->beta1, "adam", adam, false},
        {"beta2", &o->beta2, "adam", adam, false},
        {"eps", &o->eps, "adam", adam, false},
        {"weight-decay", &o->weight_decay, "adamw", kind == MGPU_OPTIMIZER_ADAMW, true},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        MGPU_TRY(validate_setting("optimizer", &o->optimizer, settings[i]));
    return MGPU_OK;
}

static mgpu_status validate_schedule(train_options *o) {
    const int64_t kind = o->lr_schedule.integer;
    const bool steps = kind == MGPU_SCHEDULE_STEP, plateau = kind == SCHEDULE_PLATEAU;
    const bool ends = kind == MGPU_SCHEDULE_COSINE || kind == MGPU_SCHEDULE_LINEAR;
    const setting settings[] = {
        {"decay-steps", &o->decay_steps, "step", steps || ends, false},
        {"decay-factor", &o->decay_factor, "step", steps || plateau, false},
        {"final-lr", &o->final_lr, "cosine", ends || plateau, false},
        {"plateau-patience", &o->plateau_patience, "plateau", plateau, false},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        MGPU_TRY(validate_setting("lr-schedule", &o->lr_schedule, settings[i]));
    MGPU_REQUIRE(!steps || o->decay_steps.set,
                 "--lr-schedule step needs --decay-steps, the steps between two falls");
    MGPU_REQUIRE(!plateau || (o->decay_factor.real > 0 && o->decay_factor.real < 1),
                 "--lr-schedule plateau needs a --decay-factor above 0 and below 1, and not %s",
                 o->decay_factor.text);
    MGPU_REQUIRE(
        !plateau || !o->patience.set || o->patience.integer > o->plateau_patience.integer,
        "--patience %s would end the run before the rate fell, after --plateau-patience %s; "
        "raise the first, or lower the second",
        o->patience.text, o->plateau_patience.text);
    MGPU_REQUIRE(!o->final_lr.set || o->final_lr.real <= o->lr.real,
                 "--final-lr %s is above --lr %s; give a lower one", o->final_lr.text, o->lr.text);
    return MGPU_OK;
}

/* Whatever reads the validation loss implies a validation set. */
static mgpu_status validate_validation(train_options *o) {
    if (is_overridden(&o->validation_fraction, &o->validation_data))
        o->validation_fraction = (flag_value){0};
    if (is_overridden(&o->validation_data, &o->validation_fraction))
        o->validation_data = (flag_value){0};
    MGPU_REQUIRE(!o->validation_fraction.given || !o->validation_data.set,
                 "--validation-fraction and --validation-data both give the validation set; give "
                 "one of them");
    const bool counts = o->patience.set || o->lr_schedule.integer == SCHEDULE_PLATEAU;
    if (counts && !o->validation_fraction.set && !o->validation_data.set)
        o->validation_fraction = (flag_value){.set = true, .text = "0.1", .real = 0.1};
    MGPU_REQUIRE(!o->validation_steps.set || o->validation_fraction.set || o->validation_data.set,
                 "--validation-steps %s has no effect without a validation set; give "
                 "--validation-fraction or --validation-data",
                 o->validation_steps.text);
    MGPU_REQUIRE(counts || o->min_improvement.real == 0,
                 "--min-improvement %s has no effect without --patience or --lr-schedule plateau",
                 o->min_improvement.text);
    MGPU_REQUIRE(o->hold_out.integer == HOLD_OUT_LAST || o->hold_out_gap.integer == 0,
                 "--hold-out-gap %s has no effect without --hold-out last", o->hold_out_gap.text);
    return MGPU_OK;
}

static mgpu_status validate_functions(train_options *o) {
    const bool leaky = o->activation.integer == MGPU_ACTIVATION_LEAKY_RELU ||
                       o->output_activation.integer == MGPU_ACTIVATION_LEAKY_RELU;
    const bool huber = o->loss.set && o->loss.integer == MGPU_LOSS_HUBER;
    MGPU_REQUIRE(o->loss.integer != MGPU_LOSS_SIGMOID_CROSS_ENTROPY ||
                     o->output_activation.integer != MGPU_ACTIVATION_SIGMOID,
                 "--loss %s applies the sigmoid itself; drop --output-activation sigmoid",
                 o->loss.text);
    MGPU_TRY(
        validate_setting("activation", &o->activation,
                         (setting){"leaky-slope", &o->leaky_slope, "leaky_relu", leaky, false}));
    return validate_setting("loss", &o->loss,
                            (setting){"huber-delta", &o->huber_delta, "huber", huber, false});
}

static mgpu_status check_warm_start(const train_options *o) {
    const char *idle = o->warm_start_exclude.set && *o->warm_start_exclude.text
                           ? "warm-start-exclude"
                       : o->var_map.set && *o->var_map.text ? "var-map"
                       : o->ignore_missing_vars.integer     ? "ignore-missing-vars"
                       : o->reshape_variables.integer       ? "reshape-variables"
                       : o->allow_other_function.integer    ? "allow-other-function"
                                                            : NULL;
    MGPU_REQUIRE(!idle || o->warm_start_from.set, "--%s has no effect without --warm-start-from",
                 idle);
    return MGPU_OK;
}

/* Refuses options that contradict each other, and unsets those that the others leave unused. */
static mgpu_status options_validate(train_options *o) {
    if (is_overridden(&o->steps, &o->epochs))
        o->steps = (flag_value){0};
    if (is_overridden(&o->epochs, &o->steps))
        o->epochs = (flag_value){0};
    MGPU_REQUIRE(!o->epochs.given || !o->steps.given,
                 "--epochs %s and --steps %s both set the length of the run; give one of them",
                 o->epochs.text, o->steps.text);
    if (o->patience.set && !o->epochs.given) /* the usual few would end the run before it could */
        o->epochs = (flag_value){.text = "1000", .integer = 1000};
    o->epochs.set = !o->steps.given;
    const bool no_hidden = !*o->layers.text || strcmp(o->layers.text, "none") == 0;
    MGPU_REQUIRE(!no_hidden || o->dropout_keep_prob.real == 1,
                 "--dropout-keep-prob %s has no effect without hidden layers; drop it, or give "
                 "--layers some widths",
                 o->dropout_keep_prob.text);
    MGPU_TRY(check_warm_start(o));
    MGPU_TRY(pr_thresholds_check(&o->pr_thresholds));
    MGPU_TRY(validate_functions(o));
    MGPU_TRY(validate_schedule(o));
    MGPU_TRY(validate_validation(o));
    return validate_optimizer(o);
}

/* ---- The whole ---- */

mgpu_status options_parse(int argc, char *const *argv, train_options *options) {
    *options = (train_options){.texts = json_array()};
    MGPU_TRY(flags_parse(options_table, argc, argv, options));
    if (options->help.integer)
        return MGPU_OK;
    if (options->config.given)
        MGPU_TRY(config_read(options->config.text, options));
    return options_validate(options);
}

void options_release(train_options *options) {
    json_decref(options->texts);
}

mgpu_status options_adopt(train_options *options, json_t *values) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++) {
        const json_t *value = f->name ? json_object_get(values, f->name) : NULL;
        if (value && !flag_value_in(options, f)->given)
            MGPU_TRY(flags_take_json(options_table, f->name, value, options->texts, options));
    }
    return options_validate(options);
}
