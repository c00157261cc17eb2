/* Times each operation of a scratch step, for the event log. */
#ifndef MGPU_HOST_TRAIN_HOOKS_TRACER_H
#define MGPU_HOST_TRAIN_HOOKS_TRACER_H

#include "host/summary/graph.h"
#include "host/train/hooks/scratch_step.h"

typedef struct mgpu_tracer {
    mgpu_stepper *stepper;
    mgpu_scratch_step scratch_step;
    int count, capacity;            /* of spans */
    mgpu_timer_event *timer_events; /* span i lies between timer events i and i + 1 */
    mgpu_graph_name *names;
    mgpu_span *spans;
    struct mgpu_traced *stages;
} mgpu_tracer;

/* The tracer must not move afterwards. After a failure too, it must be released, as a zeroed one
 * may be. */
mgpu_status mgpu_tracer_init(mgpu_tracer *tracer, mgpu_stepper *stepper);
void mgpu_tracer_release(mgpu_tracer *tracer);

/* Writes the trace of the step that brings the count of updates to `step`. Waits. */
mgpu_status mgpu_tracer_write(mgpu_tracer *tracer, mgpu_events *events, int64_t step);

#endif
