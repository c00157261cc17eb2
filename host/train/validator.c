#include "host/train/validator.h"

#include <inttypes.h>
#include <math.h>

#include "host/core/sizes.h"
#include "host/core/text.h"

static const mgpu_validation_state first_state = {.step = -1,
                                                  .best_step = -1,
                                                  .loss = NAN,
                                                  .best_loss = NAN,
                                                  .improved_loss = INFINITY,
                                                  .lr_factor = 1};

void mgpu_validator_init(mgpu_validator *v, const mgpu_stepper *stepper) {
    *v = (mgpu_validator){.rule = stepper->optimizer.rule, .state = first_state, .shown.step = -1};
}

/* ---- The rules ---- */

static double lr_factor_of(const mgpu_validator *v) {
    const mgpu_validation_options *o = &v->options;
    if (o->plateau_patience == 0 || o->min_lr >= v->rule.lr)
        return 1;
    return fmax(v->state.lr_factor, o->min_lr / v->rule.lr);
}

static bool improves(const mgpu_validator *v, double loss) {
    const double before = v->state.improved_loss;
    return isfinite(loss) &&
           (!isfinite(before) || loss < before - fabs(before) * v->options.min_improvement);
}

static void count(mgpu_validator *v, double loss) {
    mgpu_validation_state *s = &v->state;
    if (improves(v, loss)) {
        s->improved_loss = loss;
        s->since_improvement = s->on_plateau = 0;
        return;
    }
    s->since_improvement++;
    if (v->options.plateau_patience == 0 || ++s->on_plateau < v->options.plateau_patience)
        return;
    s->on_plateau = 0;
    s->lr_factor *= v->options.plateau_factor;
    s->lr_factor = lr_factor_of(v);
}

void mgpu_validator_take(mgpu_validator *v, int64_t step, double loss, bool counts) {
    mgpu_validation_state *s = &v->state;
    if (isfinite(loss) && (s->best_step < 0 || (step != s->step && loss < s->best_loss))) {
        s->best_step = step;
        s->best_loss = loss;
        v->changes++;
    }
    if (step == s->step)
        return;
    s->rows = v->rows;
    s->step = step;
    s->loss = loss;
    if (counts)
        count(v, loss);
    v->changes++;
}

void mgpu_validator_apply(mgpu_validator *v, mgpu_stepper *stepper) {
    const mgpu_validation_state *s = &v->state;
    const double factor = lr_factor_of(v);
    mgpu_stepper_set_rates(stepper, v->rule.lr * factor, v->rule.final_lr * factor);
    const int64_t patience = v->options.patience;
    v->shown =
        (mgpu_validation){.step = s->step,
                          .scores = v->shown.step == s->step && v->shown.scores.rows > 0
                                        ? v->shown.scores
                                        : (mgpu_scores){s->loss, NAN, 0, NAN, NAN},
                          .best_step = s->best_step,
                          .best_loss = s->best_loss,
                          .since_improvement = s->since_improvement,
                          .lr_factor = factor,
                          .out_of_patience = patience > 0 && s->since_improvement >= patience};
}

void mgpu_validator_set_best(mgpu_validator *v, int64_t step, double loss) {
    v->shown.best_step = v->state.best_step = step;
    v->shown.best_loss = v->state.best_loss = loss;
}

/* ---- In a checkpoint ---- */

bool mgpu_validator_write(const mgpu_validator *v, json_t *training) {
    const mgpu_validation_state *s = &v->state;
    if (s->step < 0 && s->lr_factor == 1) /* a restart keeps the rate */
        return true;
    /* clang-format off */
    json_t *json = json_pack("{s:b, s:I, s:I, s:o, s:I, s:o, s:o, s:I, s:I, s:f}",
        "chooses", v->is_added,
        "rows", (json_int_t)s->rows,
        "step", (json_int_t)s->step,
        "loss", mgpu_json_number(s->loss),
        "best_step", (json_int_t)s->best_step,
        "best_loss", mgpu_json_number(s->best_loss),
        "improved_loss", mgpu_json_number(s->improved_loss),
        "since_improvement", (json_int_t)s->since_improvement,
        "on_plateau", (json_int_t)s->on_plateau,
        "lr_factor", s->lr_factor);
    /* clang-format on */
    return json_object_set_new(training, "validation", json) == 0;
}

static double number_or(const json_t *json, const char *key, double otherwise) {
    const json_t *value = json_object_get(json, key);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

static bool is_within(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

mgpu_status mgpu_validation_state_read(const json_t *training, int64_t step, const char *path,
                                       mgpu_validation_state *s) {
    const json_t *json = json_object_get(training, "validation");
    *s = first_state;
    if (!json)
        return MGPU_OK;
    *s = (mgpu_validation_state){
        .rows = json_integer_value(json_object_get(json, "rows")),
        .step = json_integer_value(json_object_get(json, "step")),
        .best_step = json_integer_value(json_object_get(json, "best_step")),
        .loss = number_or(json, "loss", NAN),
        .best_loss = number_or(json, "best_loss", NAN),
        .improved_loss = number_or(json, "improved_loss", INFINITY),
        .since_improvement = json_integer_value(json_object_get(json, "since_improvement")),
        .on_plateau = json_integer_value(json_object_get(json, "on_plateau")),
        .lr_factor = number_or(json, "lr_factor", -1)};
    if (is_within(s->step, -1, step) && is_within(s->best_step, -1, s->step) &&
        (s->best_step < 0 || isfinite(s->best_loss)) &&
        is_within(s->since_improvement, 0, mgpu_size_add(step, 1)) &&
        is_within(s->on_plateau, 0, s->since_improvement) && s->lr_factor >= 0 && s->lr_factor <= 1)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s has a state of validation that no run can reach", path);
}

void mgpu_validation_state_restart(mgpu_validation_state *s) {
    const double lr_factor = s->lr_factor;
    *s = first_state;
    s->lr_factor = lr_factor;
}

mgpu_status mgpu_validation_state_fit(mgpu_validation_state *s, int64_t rows,
                                      const char *accepted) {
    if (s->step < 0 || s->rows == rows)
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_is_one_of(mgpu_text_of("rows"), accepted),
                 "the checkpoint was validated on %" PRId64 " rows, but this trainer has %" PRId64
                 ", so their losses do not compare. Make them the same, or set the trainer's "
                 "accept_changes to \"rows\"",
                 s->rows, rows);
    mgpu_validation_state_restart(s);
    return MGPU_OK;
}
