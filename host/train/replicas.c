#include "host/train/replicas.h"

#include <stdlib.h>
#include <string.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/crc32c.h"
#include "host/network/compare.h"

/* ---- A new trainer ---- */

/* Different processors may round an update differently, and then the replicas would drift apart.
 * An extension for bf16 changes nothing in another precision. */
static int64_t arithmetic_of(const mgpu_device_info *info, mgpu_precision precision) {
    if (info->gpu >= 0)
        return -info->compute_capability;
    const char *end = precision == MGPU_PRECISION_BF16 ? NULL : strstr(info->product, "_bf16");
    return mgpu_crc32c(0, info->product,
                       end ? end - info->product : (int64_t)strlen(info->product));
}

mgpu_status mgpu_replicas_check_jobs(const mgpu_stepper *s) {
    if (!s->comm)
        return MGPU_OK;
    const mgpu_network *network = &s->model->network;
    const mgpu_optimizer_options *o = &s->optimizer.rule;
    const mgpu_step_policy *policy = &s->optimizer.policy;
    const double rule[] = {o->kind,  o->lr,  o->momentum,    o->beta1,
                           o->beta2, o->eps, o->weight_decay};
    const double schedule[] = {o->schedule, (double)o->warmup_steps, (double)o->decay_steps,
                               o->decay_factor, o->final_lr};
    const bool same_rows = s->dataset && s->dataset->same_rows;
    const mgpu_term terms[] = {
        {"the model's layers", mgpu_network_checksum(network, true)},
        {"standardize_inputs", mgpu_model_standardizes(s->model, MGPU_SIDE_INPUTS)},
        {"standardize_targets", mgpu_model_standardizes(s->model, MGPU_SIDE_TARGETS)},
        {"the loss", s->score},
        {"huber_delta", mgpu_crc32c(0, &s->terms.huber_delta, sizeof s->terms.huber_delta)},
        {"derivative_weight", mgpu_crc32c(0, &s->derivatives.loss_weight, sizeof(float))},
        {"the optimizer or its settings", mgpu_crc32c(0, rule, sizeof rule)},
        {"the learning rate's schedule", mgpu_crc32c(0, schedule, sizeof schedule)},
        {"clip_norm", mgpu_crc32c(0, &policy->clip_norm, sizeof policy->clip_norm)},
        {"skip_non_finite", policy->skips},
        {"the trainable scopes", mgpu_crc32c(0, s->optimizer.trainable, network->parameters.count)},
        {"whether the loss is their own", s->plan.own_loss != NULL},
        {"whether they have a data set", s->dataset != NULL},
        {"the batch size", s->dataset ? s->batch_size : 0},
        {"the trainer's seed", same_rows ? (int64_t)s->plan.seed : 0},
        {"shuffling", same_rows && s->reader.options.shuffle},
        {"the GPU's architecture, or the CPU's instruction set (see MGPU_CPU_ISA)",
         arithmetic_of(&s->device->info, s->plan.precision)},
    };
    return mgpu_comm_agree(s->comm, MGPU_OK, terms, sizeof terms / sizeof *terms);
}

/* ---- Before a run ---- */

static mgpu_status broadcast_state(const mgpu_stepper *s) {
    const int64_t floats = s->model->network.parameters.floats;
    float *buffers[] = {s->model->weights, s->optimizer.m, s->optimizer.v};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers && buffers[i]; i++)
        MGPU_TRY(mgpu_comm_broadcast(s->comm, buffers[i], floats * (int64_t)sizeof(float)));
    MGPU_TRY(mgpu_model_broadcast_statistics(s->model, s->comm));
    return mgpu_model_round_weights(s->model, 0, floats);
}

/* Once the ranks' are combined, it is rank 0's but for the last two fields. */
typedef struct run_start {
    int64_t step, skipped, last_step;
    mgpu_validation_state validation;
    float input_scale;
    int spoilt, replaced_bounds;
    int written; /* on any rank */
    int rank;    /* the first with another last_step; else 0 */
} run_start;

static void combine_starts(void *total, const void *item) {
    run_start *start = total;
    const run_start *other = item;
    start->written |= other->written;
    if (start->rank == 0 && other->last_step != start->last_step)
        start->rank = other->rank;
}

mgpu_status mgpu_replicas_sync(mgpu_stepper *s, int64_t last_step, mgpu_step_state *state,
                               mgpu_validation_state *validation) {
    if (!s->comm)
        return MGPU_OK;
    mgpu_model *model = s->model;
    run_start start = {.step = state->step,
                       .skipped = state->skipped,
                       .last_step = last_step,
                       .validation = *validation,
                       .input_scale = model->info.input_scale,
                       .spoilt = mgpu_model_is_spoilt(model),
                       .replaced_bounds = model->bounds.are_replaced,
                       .written = s->shared_writes != model->writes,
                       .rank = mgpu_comm_rank(s->comm)};
    MGPU_TRY(mgpu_comm_combine(s->comm, &start, 1, sizeof start, combine_starts));
    MGPU_REQUIRE(start.rank == 0, "ranks 0 and %d differ in last_step; give every rank the same",
                 start.rank);
    if (start.spoilt)
        return MGPU_FAIL(MGPU_ERROR_COMM, "an all-reduce was cut short while rank 0's model was "
                                          "trained; go on from a checkpoint");
    if (start.written) {
        MGPU_TRY(broadcast_state(s));
        mgpu_model_set_spoilt(model, false);
    }
    if (start.replaced_bounds) /* else each has rows that the others have yet to hear of */
        MGPU_TRY(mgpu_model_broadcast_bounds(model, s->comm));
    model->bounds.are_replaced = false;
    s->shared_writes = model->writes + 1; /* counting the run itself */
    if (!s->dataset)                      /* a data set has its own */
        model->info.input_scale = start.input_scale;
    state->step = start.step;
    state->skipped = start.skipped;
    *validation = start.validation;
    return MGPU_OK;
}

/* ---- After a run ---- */

static mgpu_status add_checksum(mgpu_device *device, const void *memory, int64_t bytes,
                                uint32_t *crc) {
    void *host = malloc((size_t)bytes);
    if (!host)
        return MGPU_OUT_OF_MEMORY("comparing the ranks' weights");
    const mgpu_status status = mgpu_device_copy(device, host, memory, bytes);
    if (status == MGPU_OK)
        *crc = mgpu_crc32c(*crc, host, bytes);
    free(host);
    return status;
}

static mgpu_status find_checksum(const mgpu_model *model, uint32_t *crc) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (mgpu_model_standardizes(model, side)) /* the deviations follow the means */
            MGPU_TRY(add_checksum(model->device, model->standardizer[side].mean,
                                  2 * mgpu_model_columns(model, side) * (int64_t)sizeof(double),
                                  crc));
    return add_checksum(model->device, model->weights,
                        model->network.parameters.floats * (int64_t)sizeof(float), crc);
}

mgpu_status mgpu_replicas_end_run(const mgpu_stepper *s) {
    if (!s->comm)
        return MGPU_OK;
    if (!s->dataset)
        MGPU_TRY(mgpu_model_merge_bounds(s->model, s->comm));
    int64_t untouched = s->shared_writes == s->model->writes;
    MGPU_TRY(mgpu_comm_least(s->comm, &untouched));
    if (untouched)
        return MGPU_OK;
    uint32_t crc = 0;
    const mgpu_status status = find_checksum(s->model, &crc);
    const mgpu_term term = {"the weights or statistics that were written during the run", crc};
    return mgpu_comm_agree(s->comm, status, &term, 1);
}
