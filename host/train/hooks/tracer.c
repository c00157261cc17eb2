#include "host/train/hooks/tracer.h"

#include <stdlib.h>

typedef struct mgpu_traced {
    mgpu_stage stage;
    int layer;
} mgpu_traced;

static mgpu_status end_span(void *tracer, mgpu_stage stage, int layer, mgpu_matrix result) {
    (void)result;
    mgpu_tracer *t = tracer;
    mgpu_device *device = t->stepper->device;
    t->stages[t->count] = (mgpu_traced){stage, layer};
    return device->backend->record_timer_event(device, &t->timer_events[++t->count]);
}

mgpu_status mgpu_tracer_init(mgpu_tracer *t, mgpu_stepper *stepper) {
    MGPU_REQUIRE(!stepper->plan.derivatives,
                 "a step with a derivative_weight cannot be traced; leave trace_steps at 0");
    /* Three stages a layer, and the inputs, the loss and the update. */
    const mgpu_network *network = &stepper->model->network;
    const size_t capacity = (3 * (size_t)network->count + 3) * (size_t)network->members;
    *t = (mgpu_tracer){.stepper = stepper,
                       .capacity = (int)capacity,
                       .timer_events = calloc(capacity + 1, sizeof *t->timer_events),
                       .names = calloc(capacity, sizeof *t->names),
                       .spans = calloc(capacity, sizeof *t->spans),
                       .stages = calloc(capacity, sizeof *t->stages)};
    if (!t->timer_events || !t->names || !t->spans || !t->stages)
        return MGPU_OUT_OF_MEMORY("the traces");
    for (int i = 0; i <= t->capacity; i++)
        MGPU_TRY(
            stepper->device->backend->create_timer_event(stepper->device, &t->timer_events[i]));
    const int64_t rows = stepper->dataset ? stepper->batch_size : 1; /* else it has none to trace */
    return mgpu_scratch_step_init(&t->scratch_step, stepper, rows, true,
                                  (mgpu_observer){end_span, t});
}

void mgpu_tracer_release(mgpu_tracer *t) {
    mgpu_scratch_step_release(&t->scratch_step);
    for (int i = 0; t->timer_events && i <= t->capacity; i++)
        t->stepper->device->backend->destroy_timer_event(t->stepper->device, t->timer_events[i]);
    free(t->timer_events);
    free(t->names);
    free(t->spans);
    free(t->stages);
}

static mgpu_status scratch_step(mgpu_tracer *t, mgpu_batch batch, int64_t steps_before) {
    mgpu_device *device = t->stepper->device;
    t->count = 0;
    MGPU_TRY(device->backend->record_timer_event(device, &t->timer_events[0]));
    MGPU_TRY(mgpu_scratch_step_gradients(&t->scratch_step, batch, steps_before));
    return mgpu_scratch_step_update(&t->scratch_step);
}

/* An ensemble's members may pass a stage one after another. Their times add up to one span. */
static mgpu_status join_spans(mgpu_tracer *t, int *count) {
    mgpu_device *device = t->stepper->device;
    *count = 0;
    for (int i = 0; i < t->count; i++) {
        const mgpu_traced own = t->stages[i];
        int at = 0;
        while (at < *count &&
               (t->stages[at].stage != own.stage || t->stages[at].layer != own.layer))
            at++;
        if (at == *count) {
            t->stages[(*count)++] = own;
            t->spans[at].seconds = 0;
        }
        double seconds;
        MGPU_TRY(device->backend->time_between(device, t->timer_events[i], t->timer_events[i + 1],
                                               &seconds));
        t->spans[at].seconds += seconds;
    }
    return MGPU_OK;
}

mgpu_status mgpu_tracer_write(mgpu_tracer *t, mgpu_events *events, int64_t step) {
    mgpu_device *device = t->stepper->device;
    mgpu_batch batch;
    MGPU_TRY(mgpu_stepper_peek(t->stepper, step - 1, &batch));
    if (batch.rows == 0) /* the other ranks have them all */
        return MGPU_OK;
    /* The first time loads the kernels and fills the caches, as the steps before would have. */
    MGPU_TRY(scratch_step(t, batch, step - 1));
    MGPU_TRY(scratch_step(t, batch, step - 1));
    MGPU_TRY(mgpu_device_synchronize(device));
    int count;
    MGPU_TRY(join_spans(t, &count));
    double start = 0;
    for (int i = 0; i < count; i++) {
        t->names[i] = mgpu_graph_name_of(t->scratch_step.plan.network, t->stages[i].stage,
                                         t->stages[i].layer);
        t->spans[i] =
            (mgpu_span){.node = t->names[i].text, .start = start, .seconds = t->spans[i].seconds};
        start += t->spans[i].seconds;
    }
    return mgpu_events_trace(events, step, t->spans, count);
}
