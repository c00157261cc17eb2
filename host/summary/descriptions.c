/* What the host tells about a run: text, hyper-parameters and traces. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/core/clock.h"
#include "host/core/utf8.h"
#include "host/summary/events.h"
#include "host/summary/graph.h"

mgpu_status mgpu_events_text(mgpu_events *events, const char *tag, int64_t step, const char *text) {
    MGPU_REQUIRE_POINTER(text);
    mgpu_tag full;
    MGPU_TRY(mgpu_events_begin(events, tag, step, &full));
    if (step < events->first_step)
        return MGPU_OK;
    char *clean = mgpu_utf8_copy(text);
    if (!clean)
        return MGPU_OUT_OF_MEMORY("the text");
    Mgpu__Tf__Tensor tensor = MGPU__TF__TENSOR__INIT;
    tensor.dtype = MGPU__TF__DTYPE__STRING;
    tensor.n_strings = 1;
    tensor.strings = &clean;
    mgpu_buffer record = {0};
    mgpu_encode_tensor(&(mgpu_entry){.step = step, .wall_time = mgpu_unix_seconds()}, full.text,
                       &tensor, "text", NULL, &record);
    free(clean);
    return mgpu_events_add_record(events, &record);
}

/* ---- Hyper-parameters ---- */

typedef struct hparam_messages {
    Mgpu__Tf__Hparam hparam;
    Mgpu__Tf__HparamValue value;
} hparam_messages;

static mgpu_status describe_hparam(const mgpu_hparam *given, hparam_messages *m) {
    MGPU_REQUIRE(given->name && *given->name, "a hyper-parameter has no name");
    MGPU_REQUIRE((unsigned)given->kind <= MGPU_HPARAM_BOOL,
                 "the hyper-parameter %.200s has the unknown kind %d", given->name,
                 (int)given->kind);
    MGPU_REQUIRE(given->kind != MGPU_HPARAM_TEXT || given->text,
                 "the text of the hyper-parameter %.200s is NULL", given->name);
    MGPU_REQUIRE(
        given->kind != MGPU_HPARAM_NUMBER || isfinite(given->number),
        "the hyper-parameter %.200s is %g, a number that TensorBoard cannot show; give it as text",
        given->name, given->number);
    *m = (hparam_messages){MGPU__TF__HPARAM__INIT, MGPU__TF__HPARAM_VALUE__INIT};
    m->hparam.name = mgpu_utf8_copy(given->name);
    m->hparam.value = &m->value;
    if (given->kind == MGPU_HPARAM_TEXT) {
        m->value.kind_case = MGPU__TF__HPARAM_VALUE__KIND_TEXT;
        m->value.text = mgpu_utf8_copy(given->text);
    } else if (given->kind == MGPU_HPARAM_BOOL) {
        m->value.kind_case = MGPU__TF__HPARAM_VALUE__KIND_FLAG;
        m->value.flag = given->number != 0;
    } else {
        m->value.kind_case = MGPU__TF__HPARAM_VALUE__KIND_NUMBER;
        m->value.number = given->number;
    }
    const bool copied = m->hparam.name && (given->kind != MGPU_HPARAM_TEXT || m->value.text);
    return copied ? MGPU_OK : MGPU_OUT_OF_MEMORY("the hyper-parameters");
}

/* The values are in the metadata, and the tensor is an empty placeholder. */
static mgpu_status add_session(mgpu_events *events, Mgpu__Tf__Hparam **hparams, int count) {
    const mgpu_entry at = {.wall_time = mgpu_unix_seconds()};
    Mgpu__Tf__SessionStart start = MGPU__TF__SESSION_START__INIT;
    start.n_hparam = (size_t)count;
    start.hparam = hparams;
    start.start_time = at.wall_time;
    Mgpu__Tf__HparamsContent content = MGPU__TF__HPARAMS_CONTENT__INIT;
    content.session_start = &start;
    Mgpu__Tf__Dimension none = MGPU__TF__DIMENSION__INIT;
    Mgpu__Tf__Shape shape = MGPU__TF__SHAPE__INIT;
    shape.n_dim = 1;
    shape.dim = (Mgpu__Tf__Dimension *[]){&none};
    Mgpu__Tf__Tensor tensor = MGPU__TF__TENSOR__INIT;
    tensor.dtype = MGPU__TF__DTYPE__F32;
    tensor.shape = &shape;
    mgpu_buffer record = {0};
    mgpu_encode_tensor(&at, "_hparams_/session_start_info", &tensor, "hparams", &content.base,
                       &record);
    return mgpu_events_add_record(events, &record);
}

mgpu_status mgpu_events_hparams(mgpu_events *events, const mgpu_hparam *list, int count) {
    MGPU_REQUIRE_POINTER(events);
    MGPU_REQUIRE_POINTER(list);
    MGPU_REQUIRE(count >= 1, "count is %d, so there are no hyper-parameters; give at least one",
                 count);
    hparam_messages *messages = calloc((size_t)count, sizeof *messages);
    Mgpu__Tf__Hparam **hparams = calloc((size_t)count, sizeof(Mgpu__Tf__Hparam *));
    mgpu_status status = messages && hparams ? MGPU_OK : MGPU_OUT_OF_MEMORY("the hyper-parameters");
    for (int i = 0; i < count && status == MGPU_OK; i++) {
        status = describe_hparam(&list[i], &messages[i]);
        hparams[i] = &messages[i].hparam;
    }
    if (status == MGPU_OK)
        status = add_session(events, hparams, count);
    for (int i = 0; messages && i < count; i++) {
        free(messages[i].hparam.name);
        if (messages[i].value.kind_case == MGPU__TF__HPARAM_VALUE__KIND_TEXT)
            free(messages[i].value.text);
    }
    free(hparams);
    free(messages);
    return status;
}

/* ---- Traces ---- */

/* TensorBoard takes a time of 0 for a missing one. */
static mgpu_status describe_span(const mgpu_span *span, double now, Mgpu__Tf__NodeStats *node) {
    *node = (Mgpu__Tf__NodeStats)MGPU__TF__NODE_STATS__INIT;
    node->name = mgpu_utf8_copy(span->node);
    node->start = llround(1e6 * now) + llround(1e6 * span->start);
    node->end = node->op_end = (int64_t)fmax(1, ceil(1e6 * span->seconds - 1e-3));
    return node->name ? MGPU_OK : MGPU_OUT_OF_MEMORY("a trace");
}

static mgpu_status add_trace(mgpu_events *events, int64_t step, Mgpu__Tf__NodeStats **nodes,
                             int count) {
    mgpu_device_name name = mgpu_graph_device(events->device);
    Mgpu__Tf__DeviceStats device = MGPU__TF__DEVICE_STATS__INIT;
    device.name = name.text;
    device.n_node = (size_t)count;
    device.node = nodes;
    Mgpu__Tf__StepStats stats = MGPU__TF__STEP_STATS__INIT;
    stats.n_device = 1;
    stats.device = (Mgpu__Tf__DeviceStats *[]){&device};
    Mgpu__Tf__RunMetadata run = MGPU__TF__RUN_METADATA__INIT;
    run.step = &stats;
    char tag[32];
    snprintf(tag, sizeof tag, "step_%" PRId64, step);
    Mgpu__Tf__Trace trace = MGPU__TF__TRACE__INIT;
    trace.tag = tag;
    trace.run = &run;
    Mgpu__Tf__Event event = MGPU__TF__EVENT__INIT;
    event.step = step;
    event.what_case = MGPU__TF__EVENT__WHAT_TRACE;
    event.trace = &trace;
    return step < events->first_step ? MGPU_OK : mgpu_events_add_event(events, &event);
}

mgpu_status mgpu_events_trace(mgpu_events *events, int64_t step, const mgpu_span *spans,
                              int count) {
    MGPU_TRY(mgpu_events_go_to(events, step));
    Mgpu__Tf__NodeStats *messages = calloc((size_t)count, sizeof *messages);
    Mgpu__Tf__NodeStats **nodes = calloc((size_t)count, sizeof(Mgpu__Tf__NodeStats *));
    mgpu_status status = messages && nodes ? MGPU_OK : MGPU_OUT_OF_MEMORY("a trace");
    const double now = mgpu_unix_seconds();
    for (int i = 0; i < count && status == MGPU_OK; i++)
        status = describe_span(&spans[i], now, nodes[i] = &messages[i]);
    if (status == MGPU_OK)
        status = add_trace(events, step, nodes, count);
    for (int i = 0; messages && i < count; i++)
        free(messages[i].name);
    free(nodes);
    free(messages);
    return status;
}
