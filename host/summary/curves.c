/* Precision-recall curves, of arrays and of a model's evaluation. */
#include <inttypes.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/sizes.h"
#include "host/data/dataset.h"
#include "host/model/model.h"
#include "host/ops/checks.h"
#include "host/summary/curves.h"
#include "host/summary/events.h"

enum { MAX_CLASS_CURVES = 100 };

typedef struct curves {
    mgpu_events *events;
    mgpu_tag tag;
    int64_t step, count;
    int thresholds;
    mgpu_pr_options options;
    int64_t *counts; /* in the log's room */
} curves;

static mgpu_status make_room(curves *c, mgpu_pr_kind kind) {
    MGPU_TRY(mgpu_thresholds_check(c->thresholds));
    mgpu_pr_options_init(&c->options, sizeof c->options);
    c->options.kind = kind;
    const int64_t bytes = mgpu_size_mul(c->count, 2 * (int64_t)sizeof(int64_t) * c->thresholds);
    void *room;
    MGPU_TRY(mgpu_events_room(c->events, &c->tag, bytes, 0, &room, NULL));
    c->counts = room;
    return MGPU_OK;
}

static mgpu_status count(curves *c, mgpu_matrix predictions, mgpu_matrix labels) {
    MGPU_TRY(mgpu_pr_count(c->events->device, predictions, labels, c->thresholds, c->counts,
                           &c->options));
    c->options.accumulate = true;
    return MGPU_OK;
}

static mgpu_status add(const curves *c) {
    const mgpu_entry entry = {
        .kind = MGPU_ENTRY_PR_CURVE, .step = c->step, .thresholds = c->thresholds};
    if (c->options.kind != MGPU_PR_CLASSES)
        return mgpu_events_add(c->events, entry, c->counts, "%s/pr_curves", c->tag.text);
    for (int64_t i = 0; i < c->count; i++)
        MGPU_TRY(mgpu_events_add(c->events, entry, c->counts + 2 * i * c->thresholds,
                                 "%s/class_%" PRId64 "/pr_curves", c->tag.text, i));
    return MGPU_OK;
}

mgpu_status mgpu_events_pr_curves(mgpu_events *events, const char *tag, int64_t step,
                                  mgpu_matrix predictions, mgpu_matrix labels, mgpu_pr_kind kind,
                                  int thresholds) {
    curves c = {.events = events,
                .step = step,
                .count = kind == MGPU_PR_CLASSES ? predictions.cols : 1,
                .thresholds = thresholds};
    MGPU_TRY(mgpu_events_begin(events, tag, step, &c.tag));
    MGPU_TRY(mgpu_matrix_check("predictions", &predictions, MGPU_ROLE_VALUES));
    MGPU_TRY(mgpu_reach_check(events->device, "predictions", predictions.data));
    MGPU_TRY(mgpu_reach_check(events->device, "labels", labels.data));
    MGPU_TRY(make_room(&c, kind));
    MGPU_TRY(count(&c, predictions, labels));
    return add(&c);
}

/* ---- Evaluation ---- */

static mgpu_status count_pass(void *context, mgpu_matrix labels, mgpu_matrix outputs) {
    curves *c = context;
    if (c->options.kind == MGPU_PR_CLASSES) {
        MGPU_TRY(mgpu_softmax(c->events->device, outputs, outputs));
        outputs.cols = c->count;
    }
    return count(c, outputs, labels);
}

static mgpu_status prepare(curves *c, const mgpu_model *model, mgpu_loss_kind loss,
                           bool has_curves) {
    MGPU_TRY(mgpu_events_begin(c->events, "test", c->step, &c->tag));
    MGPU_TRY(mgpu_events_device_check(c->events, model->device));
    const bool has_classes = mgpu_score_takes_labels((mgpu_row_score)loss);
    c->count = has_classes ? mgpu_min(model->network.outputs, MAX_CLASS_CURVES) : 1;
    return has_curves ? make_room(c, has_classes ? MGPU_PR_CLASSES : MGPU_PR_LOGITS) : MGPU_OK;
}

/* A rank may have had no rows to count. */
static mgpu_status total(const curves *c, mgpu_comm *comm) {
    mgpu_device *device = c->events->device;
    const int64_t length = 2 * c->count * c->thresholds;
    if (!c->options.accumulate)
        MGPU_TRY(device->backend->clear(device, c->counts, length * (int64_t)sizeof(int64_t)));
    return mgpu_comm_total_counts(comm, c->counts, length);
}

mgpu_status mgpu_events_evaluate(mgpu_events *events, int64_t step, mgpu_model *model,
                                 const mgpu_dataset *dataset, mgpu_loss_kind loss, int thresholds,
                                 mgpu_scores *scores) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(dataset);
    curves c = {.events = events, .step = step, .thresholds = thresholds};
    const bool has_curves = !mgpu_loss_regresses(loss) && thresholds != 0;
    const mgpu_status status = prepare(&c, model, loss, has_curves);
    if (status != MGPU_OK) /* the others hear of it when they have scored their rows */
        return mgpu_comm_agree(dataset->comm, status, NULL, 0);
    mgpu_scores found;
    MGPU_TRY(mgpu_model_score(model, dataset, loss, has_curves ? count_pass : NULL, &c, &found));
    if (has_curves) {
        MGPU_TRY(total(&c, dataset->comm));
        MGPU_TRY(add(&c));
    }
    if (scores)
        *scores = found;
    return mgpu_events_scores(events, "test", step, &found, model);
}
