/* A network as TensorBoard draws it: a node for each parameter, and for each stage of a step. */
#ifndef MGPU_HOST_SUMMARY_GRAPH_H
#define MGPU_HOST_SUMMARY_GRAPH_H

#include "host/executor/optimizer.h"
#include "mgpu/events.h"

typedef struct mgpu_graph_name {
    char text[MGPU_NAME_BYTES];
} mgpu_graph_name;

mgpu_graph_name mgpu_graph_name_of(const mgpu_network *network, mgpu_stage stage, int layer);

typedef struct mgpu_device_name {
    char text[32];
} mgpu_device_name;

/* In TensorFlow's spelling, the only one for which TensorBoard shows times. */
mgpu_device_name mgpu_graph_device(const mgpu_device *device);

/* The model's graph, and then the loss, the gradients and the update. */
mgpu_status mgpu_events_graph(mgpu_events *events, const mgpu_optimizer *optimizer,
                              mgpu_loss_kind loss);

typedef struct mgpu_span {
    const char *node;      /* of the graph */
    double start, seconds; /* the start counts from the step's */
} mgpu_span;

/* Times to show on the graph, under the tag "step_<step>". They are rounded up to microseconds. */
mgpu_status mgpu_events_trace(mgpu_events *events, int64_t step, const mgpu_span *spans, int count);

#endif
