#include "host/executor/optimizer.h"

#include <stdlib.h>

#include "host/ops/checks.h"
#include "kernels/optimizer.h"

static void log_trainable(const mgpu_optimizer *o) {
    const mgpu_parameters *parameters = &o->network->parameters;
    for (int i = 0; i < parameters->count; i++)
        if (o->trainable[i])
            mgpu_log(&o->device->logger, MGPU_LOG_INFO, "training %s", parameters->list[i].name);
}

static int64_t floats_before_gradients(const mgpu_optimizer *o) {
    return o->is_shared ? MGPU_REDUCE_HEADER_FLOATS : 0;
}

static mgpu_status reserve_gradients(mgpu_optimizer *o) {
    const int64_t floats = o->network->parameters.floats + floats_before_gradients(o);
    void *memory;
    MGPU_TRY(mgpu_device_reserve_zeros(o->device, "the gradients", floats * (int64_t)sizeof(float),
                                       &memory));
    o->gradients = (float *)memory + floats_before_gradients(o);
    return MGPU_OK;
}

/* Of each member. */
static int parameter_count(const mgpu_optimizer *o) {
    return o->network->parameters.count / o->network->members;
}

static mgpu_status check_members_alike(const mgpu_optimizer *o) {
    const mgpu_parameters *parameters = &o->network->parameters;
    for (int i = parameter_count(o); i < parameters->count; i++) {
        const int like = i % parameter_count(o);
        MGPU_REQUIRE(o->trainable[i] == o->trainable[like],
                     "the trainable scopes hold %s but not %s, and an ensemble's members train the "
                     "same layers; name the layers without a member",
                     parameters->list[o->trainable[i] ? i : like].name,
                     parameters->list[o->trainable[i] ? like : i].name);
    }
    return MGPU_OK;
}

static mgpu_status choose_trainable(mgpu_optimizer *o, const char *scopes) {
    const mgpu_parameters *parameters = &o->network->parameters;
    o->trainable = calloc((size_t)parameters->count + 1, sizeof *o->trainable);
    if (!o->trainable)
        return MGPU_OUT_OF_MEMORY("the optimizer");
    MGPU_TRY(mgpu_parameters_choose(parameters, scopes, o->trainable));
    for (int i = 0; i < parameters->count; i++)
        o->trainable[i] &= !parameters->list[i].info.fixed;
    MGPU_TRY(check_members_alike(o));
    int first = 0, last = parameter_count(o) - 1;
    while (first <= last && !o->trainable[first])
        first++;
    MGPU_REQUIRE(first <= last, "the model has nothing to train%s: its constants are fixed",
                 scopes && *scopes ? " in those scopes" : "");
    while (!o->trainable[last])
        last--;
    o->begin = parameters->list[first].offset;
    o->end = parameters->list[last].offset + parameters->list[last].floats;
    return MGPU_OK;
}

static mgpu_status choose_policy(mgpu_optimizer *o, const mgpu_trainer_options *options,
                                 bool may_sum) {
    MGPU_REQUIRE(options->clip_norm >= 0 && options->clip_norm <= FLT_MAX,
                 "clip_norm is %g, but must be finite and at least 0, which is off",
                 options->clip_norm);
    o->policy = (mgpu_step_policy){.skips = options->skip_non_finite,
                                   .parts = mgpu_square_parts(o->end - o->begin),
                                   .clip_norm = options->clip_norm,
                                   .norm_limit = mgpu_optimizer_gradient_limit(o)};
    /* No finite check sees the gradients of a user's layer, so their norm takes its place. */
    o->measures = options->clip_norm > 0 || o->network->calls_back;
    if (!o->measures && !may_sum)
        return MGPU_OK;
    const int64_t parts = (int64_t)o->network->members * o->policy.parts;
    void *squares;
    MGPU_TRY(mgpu_device_reserve(o->device, "the gradients' norm", parts * (int64_t)sizeof(double),
                                 &squares));
    o->policy.squares = squares;
    return MGPU_OK;
}

mgpu_status mgpu_optimizer_init(mgpu_optimizer *o, const mgpu_plan *job,
                                const mgpu_trainer_options *options, bool is_shared, bool may_sum) {
    *o = (mgpu_optimizer){.device = job->device,
                          .network = job->network,
                          .weights = job->weights,
                          .weights_bf16 = job->weights_bf16,
                          .is_shared = is_shared};
    MGPU_TRY(mgpu_optimizer_rule_from(options->optimizer, &o->rule));
    MGPU_TRY(choose_trainable(o, options->trainable_scopes));
    MGPU_TRY(choose_policy(o, options, may_sum));
    MGPU_TRY(reserve_gradients(o));
    void *slots[2] = {NULL, NULL};
    const int64_t bytes = o->network->parameters.floats * (int64_t)sizeof(float);
    for (int i = 0; i < mgpu_optimizer_slots(o->rule.kind); i++) {
        MGPU_TRY(mgpu_device_reserve_zeros(o->device, "the optimizer's slots", bytes, &slots[i]));
        o->m = slots[0], o->v = slots[1];
    }
    if (options->trainable_scopes && *options->trainable_scopes)
        log_trainable(o);
    return MGPU_OK;
}

void mgpu_optimizer_release(mgpu_optimizer *o) {
    if (!o->device)
        return;
    if (o->gradients)
        mgpu_device_free(o->device, o->gradients - floats_before_gradients(o));
    mgpu_device_free(o->device, o->m);
    mgpu_device_free(o->device, o->v);
    mgpu_device_free(o->device, o->policy.squares);
    free(o->trainable);
}

/* The largest gradient whose square, and whose product with the learning rate, stay far enough
 * inside a float's range for the slots to add many of them up. Checking that as gradients are
 * written saves the update a pass of its own. */
float mgpu_optimizer_gradient_limit(const mgpu_optimizer *o) {
    const double lr = o->rule.lr, largest_gradient = 1e18, largest_change = 1e30;
    if (lr > largest_change)
        return -1; /* Adam moves a weight by about lr, however small the gradient */
    return (float)(lr * largest_gradient > largest_change ? largest_change / lr : largest_gradient);
}

static mgpu_optimizer_arrays arrays_of(const mgpu_optimizer *o, int first, int last) {
    const mgpu_parameter *list = o->network->parameters.list;
    const int64_t at = list[first].offset;
    const mgpu_optimizer_arrays flat = {.count = list[last].offset + list[last].floats - at,
                                        .weights = o->weights,
                                        .gradients = o->gradients,
                                        .m = o->m,
                                        .v = o->v,
                                        .weights_bf16 = o->weights_bf16};
    return mgpu_arrays_from(flat, at);
}

static mgpu_status measure(const mgpu_optimizer *o) {
    mgpu_device *device = o->device;
    const mgpu_gradient_squares_args args = {o->gradients + o->begin, o->end - o->begin,
                                             o->policy.squares, mgpu_members_of(o->network)};
    return device->backend->gradient_squares(device, &args);
}

/* One operation for each run of a member's trainable parameters: usually there is just one. */
mgpu_status mgpu_optimizer_apply(const mgpu_optimizer *o, mgpu_step_state *state,
                                 const mgpu_step_rows *added, int64_t epoch_rows) {
    mgpu_device *device = o->device;
    mgpu_step_policy policy = o->policy;
    policy.summed = added != NULL;
    policy.added = added ? *added : (mgpu_step_rows){0};
    if (o->measures || added) /* the size of a sum says nothing until it is divided */
        MGPU_TRY(measure(o));
    else
        policy.squares = NULL;
    int end = parameter_count(o);
    while (!o->trainable[end - 1])
        end--;
    for (int i = 0; i < end; i++) {
        if (!o->trainable[i])
            continue;
        const int first = i;
        while (i + 1 < end && o->trainable[i + 1])
            i++;
        const mgpu_update_args args = {.rule = o->rule,
                                       .arrays = arrays_of(o, first, i),
                                       .step = {0, &state->step},
                                       .state = state,
                                       .policy = policy,
                                       .ends_step = i + 1 == end,
                                       .epoch_rows = epoch_rows,
                                       .bounds = i + 1 == end ? o->bounds
                                                              : (mgpu_step_bounds){.earlier = NULL},
                                       .members = mgpu_members_of(o->network)};
        MGPU_TRY(device->backend->update(device, &args));
    }
    return MGPU_OK;
}
