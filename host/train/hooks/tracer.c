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
    return device->backend->set_mark(device, &t->marks[++t->count]);
}

mgpu_status mgpu_tracer_init(mgpu_tracer *t, mgpu_stepper *stepper) {
    /* Three stages a layer, and the inputs, the loss and the update. */
    const size_t capacity = 3 * (size_t)stepper->optimizer.model->network.depth + 3;
    *t = (mgpu_tracer){.stepper = stepper,
                       .capacity = (int)capacity,
                       .marks = calloc(capacity + 1, sizeof *t->marks),
                       .names = calloc(capacity, sizeof *t->names),
                       .spans = calloc(capacity, sizeof *t->spans),
                       .stages = calloc(capacity, sizeof *t->stages)};
    if (!t->marks || !t->names || !t->spans || !t->stages)
        return MGPU_OUT_OF_MEMORY("the traces");
    for (int i = 0; i <= t->capacity; i++)
        MGPU_TRY(stepper->device->backend->create_mark(stepper->device, &t->marks[i]));
    const int64_t rows = stepper->dataset ? stepper->batch_size : 1; /* else it has none to trace */
    return mgpu_rehearsal_init(&t->rehearsal, stepper, rows, true, (mgpu_watcher){end_span, t});
}

void mgpu_tracer_release(mgpu_tracer *t) {
    mgpu_rehearsal_release(&t->rehearsal);
    for (int i = 0; t->marks && i <= t->capacity; i++)
        t->stepper->device->backend->destroy_mark(t->stepper->device, t->marks[i]);
    free(t->marks);
    free(t->names);
    free(t->spans);
    free(t->stages);
}

static mgpu_status rehearse(mgpu_tracer *t, mgpu_batch batch, int64_t steps_before) {
    mgpu_device *device = t->stepper->device;
    t->count = 0;
    MGPU_TRY(device->backend->set_mark(device, &t->marks[0]));
    MGPU_TRY(mgpu_rehearse_gradients(&t->rehearsal, batch, steps_before));
    return mgpu_rehearse_update(&t->rehearsal);
}

mgpu_status mgpu_tracer_write(mgpu_tracer *t, mgpu_events *events, int64_t step) {
    mgpu_device *device = t->stepper->device;
    mgpu_batch batch;
    MGPU_TRY(mgpu_stepper_peek(t->stepper, step - 1, &batch));
    if (batch.rows == 0) /* the other ranks have them all */
        return MGPU_OK;
    /* The first time loads the kernels and fills the caches, as the steps before would have. */
    MGPU_TRY(rehearse(t, batch, step - 1));
    MGPU_TRY(rehearse(t, batch, step - 1));
    MGPU_TRY(mgpu_device_synchronize(device));
    double start = 0;
    for (int i = 0; i < t->count; i++) {
        t->names[i] = mgpu_graph_node(&t->rehearsal.plan.model->network, t->stages[i].stage,
                                      t->stages[i].layer);
        t->spans[i] = (mgpu_span){.node = t->names[i].text, .start = start};
        MGPU_TRY(device->backend->time_between(device, t->marks[i], t->marks[i + 1],
                                               &t->spans[i].seconds));
        start += t->spans[i].seconds;
    }
    return mgpu_events_trace(events, step, t->spans, t->count);
}
