#include "tools/mgpu_train/reports.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "tools/common/output_scores.h"

static const double bar_seconds = 0.1, line_seconds = 10;

enum { MIN_BAR_CELLS = 8, MAX_BAR_CELLS = 40 };

typedef struct field {
    char text[64];
} field;

static field rate_field(int64_t steps, double seconds) {
    const double rate = (double)steps / fmax(seconds, 1e-9);
    field f;
    snprintf(f.text, sizeof f.text, rate < 100 ? "%.3g steps/s" : "%.0f steps/s", rate);
    return f;
}

/* "4:05 left" or "1:04:05 left", at the mean rate so far. */
static field time_left_field(const mgpu_progress *p) {
    const double left = p->seconds * (double)(p->last_step - p->step) /
                        (double)mgpu_max(p->step - p->first_step, 1);
    const int seconds = (int)fmin(ceil(left), INT32_MAX), minutes = seconds / 60;
    field f;
    if (minutes < 60)
        snprintf(f.text, sizeof f.text, "%d:%02d left", minutes, seconds % 60);
    else
        snprintf(f.text, sizeof f.text, "%d:%02d:%02d left", minutes / 60, minutes % 60,
                 seconds % 60);
    return f;
}

static mgpu_status draw_bar(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    const reports *r = user;
    const double done = (double)p->step / (double)mgpu_max(p->last_step, 1);
    char numbers[256], bar[MAX_BAR_CELLS + 4] = "", line[320];
    /* A narrow terminal cuts the line short, so what matters most comes first. */
    snprintf(numbers, sizeof numbers, "%3d%%  %s  %s  step %" PRId64 "/%" PRId64 "  loss %#.4g",
             (int)(100 * done), time_left_field(p).text,
             rate_field(p->step - p->first_step, p->seconds).text, p->step, p->last_step,
             scores->loss);
    /* The room is that beside numbers of the usual length, so that the bar keeps its size. */
    const int64_t cells = mgpu_min(console_width() - 68, MAX_BAR_CELLS);
    if (cells >= MIN_BAR_CELLS) {
        bar[0] = '[';
        for (int64_t i = 0; i < cells; i++)
            bar[1 + i] = (double)(i + 1) <= done * (double)cells ? '#' : '.';
        memcpy(bar + 1 + cells, "] ", 3);
    }
    snprintf(line, sizeof line, "%s%s", bar, numbers);
    console_show_status(r->console, line);
    return MGPU_OK;
}

static mgpu_status print_loss(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    reports *r = user;
    if (scores->rows == 0)
        return MGPU_OK;
    console_line(r->console, "step %" PRId64 "/%" PRId64 "  loss %#.8g%s  %s  %s", p->step,
                 p->last_step, scores->loss, console_describe_scores("", scores).text,
                 rate_field(p->step - r->logged_step, p->seconds - r->logged_seconds).text,
                 time_left_field(p).text);
    r->logged_step = p->step;
    r->logged_seconds = p->seconds;
    return MGPU_OK;
}

/* "epoch 2  step 1876" */
static field place_field(const mgpu_progress *p) {
    field f;
    snprintf(f.text, sizeof f.text, "epoch %.*f  step %" PRId64,
             p->step % p->steps_per_epoch ? 2 : 0, (double)p->step / (double)p->steps_per_epoch,
             p->step);
    return f;
}

static mgpu_status print_validation(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    reports *r = user;
    const mgpu_validation *v = r->validation;
    field best = {""};
    if (v->best_step == p->step)
        best = (field){"  (the best so far)"};
    else if (v->best_step >= 0)
        snprintf(best.text, sizeof best.text, "  (best at step %" PRId64 ")", v->best_step);
    console_info(r->console, "%s  validation loss %#.4g%s%s", place_field(p).text, v->scores.loss,
                 console_describe_scores("validation ", &v->scores).text, best.text);
    if (v->lr_factor != r->lr_factor && !v->out_of_patience)
        console_info(r->console,
                     "the validation loss is on a plateau, so the learning rate falls to %g",
                     r->options->lr.real * v->lr_factor);
    r->lr_factor = v->lr_factor;
    return MGPU_OK;
}

static mgpu_status note_test(reports *r, int64_t step) {
    r->tested_step = step;
    json_decref(r->outputs);
    r->outputs = output_scores_json(r->schema, r->model);
    return r->outputs ? MGPU_OK : MGPU_OUT_OF_MEMORY("the scores");
}

static mgpu_status evaluate(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    reports *r = user;
    MGPU_TRY(r->events ? mgpu_events_evaluate(r->events, p->step, r->model, r->test_set, r->loss,
                                              (int)r->options->pr_thresholds.integer, &r->test)
                       : mgpu_model_evaluate(r->model, r->test_set, r->loss, &r->test));
    MGPU_TRY(note_test(r, p->step));
    if (scores->rows > 0)
        r->train = *scores;
    /* The last update can ruin the weights, and then no training loss is left to show it. */
    if (!isfinite(r->test.loss))
        return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                         "the test loss is not finite after step %" PRId64
                         "; lower the learning rate or scale the inputs",
                         p->step);
    if (r->options->quiet.integer)
        return MGPU_OK;
    field train = {""};
    if (scores->rows > 0)
        snprintf(train.text, sizeof train.text, "  train loss %#.4g", scores->loss);
    console_line(r->console, "%s%s  test loss %#.4g%s%s", place_field(p).text, train.text,
                 r->test.loss, console_describe_scores("test ", &r->test).text,
                 output_scores_worst(r->schema, r->model).text);
    return MGPU_OK;
}

/* A stopped run has seconds left to live, and its scores go on in the checkpoint. */
static mgpu_hook_options default_hook_options(void) {
    mgpu_hook_options when;
    mgpu_hook_options_init(&when, sizeof when);
    when.at_stop = false;
    return when;
}

static mgpu_status attach_loss_lines(reports *r, mgpu_trainer *trainer) {
    const flag_value *log_steps = &r->options->log_steps;
    mgpu_hook_options when = default_hook_options();
    when.every_steps = log_steps->integer;
    when.at_end = when.every_steps > 0;
    when.name = when.every_steps > 0 ? "loss lines" : NULL;
    if (!log_steps->given && !r->options->quiet.integer && !r->console->terminal)
        when.every_seconds = line_seconds;
    if (when.every_steps == 0 && when.every_seconds == 0)
        return MGPU_OK;
    return mgpu_trainer_add_hook(trainer, print_loss, r, &when);
}

static mgpu_status attach_evaluation(reports *r, mgpu_trainer *trainer) {
    mgpu_hook_options when = default_hook_options();
    when.every_steps = r->options->eval_steps.integer;
    when.every_epochs = !r->options->eval_steps.given;
    when.name = "evaluation";
    return mgpu_trainer_add_hook(trainer, evaluate, r, &when);
}

static mgpu_status attach_validation(reports *r, mgpu_trainer *trainer) {
    mgpu_hook_options when = default_hook_options();
    when.every_steps = r->options->validation_steps.integer;
    when.every_epochs = !r->options->validation_steps.set;
    r->validation = mgpu_trainer_validation(trainer);
    return r->validation ? mgpu_trainer_add_hook(trainer, print_validation, r, &when) : MGPU_OK;
}

static mgpu_status attach_bar(reports *r, mgpu_trainer *trainer) {
    const flag_value *log_steps = &r->options->log_steps;
    const bool off = r->options->quiet.integer || (log_steps->given && log_steps->integer == 0);
    if (off || !r->console->terminal || r->console->muted)
        return MGPU_OK;
    mgpu_hook_options when = default_hook_options();
    when.every_seconds = bar_seconds;
    when.at_end = false;
    return mgpu_trainer_add_hook(trainer, draw_bar, r, &when);
}

mgpu_status reports_attach(reports *r, mgpu_trainer *trainer) {
    MGPU_TRY(attach_loss_lines(r, trainer));
    MGPU_TRY(attach_evaluation(r, trainer));
    MGPU_TRY(attach_validation(r, trainer));
    return attach_bar(r, trainer);
}

static double metric(const json_t *metrics, const char *name) {
    const json_t *value = json_object_get(metrics, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

void reports_resume(reports *r, const mgpu_trainer *trainer, const json_t *record) {
    const json_t *metrics = json_object_get(record, "metrics");
    r->logged_step = mgpu_trainer_progress(trainer)->step;
    r->lr_factor = r->validation ? r->validation->lr_factor : 1;
    const json_t *step = json_object_get(metrics, "test_step");
    r->tested_step = json_is_integer(step) ? json_integer_value(step) : -1;
    r->outputs = json_incref(json_object_get(record, "outputs"));
    r->train = (mgpu_scores){metric(metrics, "train_loss"), NAN, 0, NAN, NAN};
    r->test = (mgpu_scores){metric(metrics, "test_loss"), metric(metrics, "test_accuracy"), 0,
                            metric(metrics, "test_rmse"), metric(metrics, "test_r_squared")};
}

mgpu_status reports_conclude(reports *r, mgpu_trainer *trainer, int64_t best_step) {
    if (best_step >= 0 && best_step != r->tested_step) {
        MGPU_TRY(mgpu_trainer_take_best_weights(trainer));
        MGPU_TRY(mgpu_model_evaluate(r->model, r->test_set, r->loss, &r->test));
        MGPU_TRY(note_test(r, best_step));
    }
    if (r->options->quiet.integer)
        return MGPU_OK;
    if (best_step >= 0)
        console_line(r->console,
                     "best: step %" PRId64 "  validation loss %#.4g  test loss %#.4g%s%s",
                     best_step, r->validation->best_loss, r->test.loss,
                     console_describe_scores("test ", &r->test).text,
                     output_scores_worst(r->schema, r->model).text);
    return output_scores_print(r->console, r->schema, r->model, false);
}

json_t *reports_metrics(const reports *r) {
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}",
        "train_loss", mgpu_json_number(r->train.loss),
        "test_step", r->tested_step < 0 ? json_null() : json_integer(r->tested_step),
        "test_loss", mgpu_json_number(r->test.loss),
        "test_accuracy", mgpu_json_number(r->test.accuracy),
        "test_rmse", mgpu_json_number(r->test.rmse),
        "test_r_squared", mgpu_json_number(r->test.r_squared));
    /* clang-format on */
}

void reports_release(reports *r) {
    json_decref(r->outputs);
}
