#include "host/summary/graph.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/formats/tensorflow/tfrecord.h"
#include "host/ops/names.h"
#include "host/summary/events.h"

enum { ANY_ROWS = -1, PRODUCER = 27 /* TensorFlow 1.13's version of the format */ };

typedef struct drawing {
    const mgpu_network *network;
    mgpu_device_name device;
    mgpu_buffer graph;
    mgpu_buffer inputs; /* of the next node: mgpu_graph_names */
} drawing;

/* `rows` is 0 for a vector, and `cols` too for a scalar. */
typedef struct vertex {
    const char *name, *op;
    int64_t rows, cols;
    const char *note; /* optional */
} vertex;

mgpu_graph_name mgpu_graph_name_of(const mgpu_network *network, mgpu_stage stage, int layer) {
    static const struct {
        const char *before, *after; /* the layer's name; no `after` if it has none */
    } parts[] = {[MGPU_STAGE_INPUTS] = {"inputs", NULL},
                 [MGPU_STAGE_FORWARD] = {"", "/"},
                 [MGPU_STAGE_LOSS] = {"loss", NULL},
                 [MGPU_STAGE_WEIGHT_GRADIENT] = {"gradients/", "/by_weights"},
                 [MGPU_STAGE_INPUT_GRADIENT] = {"gradients/", "/by_input"},
                 [MGPU_STAGE_UPDATE] = {"update", NULL}};
    const char *after = parts[stage].after;
    mgpu_graph_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s%s", parts[stage].before,
             after ? network->nodes[layer].name : "", after ? after : "",
             stage == MGPU_STAGE_FORWARD ? network->nodes[layer].op->name : "");
    return name;
}

mgpu_device_name mgpu_graph_device(const mgpu_device *device) {
    mgpu_device_name name = {"/device:CPU:0"};
    if (device->info.gpu >= 0)
        snprintf(name.text, sizeof name.text, "/device:GPU:%d", device->info.gpu);
    return name;
}

static void connect_to(drawing *d, const char *name) {
    mgpu_graph_name *input = mgpu_buffer_grow(&d->inputs, sizeof *input);
    if (input)
        snprintf(input->text, sizeof input->text, "%s", name);
}

static void connect_stage(drawing *d, mgpu_stage stage, int layer) {
    connect_to(d, mgpu_graph_name_of(d->network, stage, layer).text);
}

static void add_message(drawing *d, Mgpu__Tf__Node *message) {
    message->device = d->device.text;
    message->n_input = d->inputs.bytes / sizeof(mgpu_graph_name);
    message->input = calloc(message->n_input + 1, sizeof(char *));
    d->graph.failed |= !message->input || d->inputs.failed;
    for (size_t i = 0; message->input && i < message->n_input; i++)
        message->input[i] = d->inputs.data + i * sizeof(mgpu_graph_name);
    Mgpu__Tf__Graph graph = MGPU__TF__GRAPH__INIT;
    graph.n_node = 1;
    graph.node = &message;
    if (message->input)
        mgpu_message_add(&d->graph, &graph.base);
    free(message->input);
    d->inputs.bytes = 0;
}

/* With the inputs that were connected since the last one. */
static void draw(drawing *d, vertex n) {
    Mgpu__Tf__Dimension rows = MGPU__TF__DIMENSION__INIT, cols = MGPU__TF__DIMENSION__INIT;
    rows.size = n.rows;
    cols.size = n.cols;
    Mgpu__Tf__Dimension *dimensions[] = {&rows, &cols};
    Mgpu__Tf__Shape shape = MGPU__TF__SHAPE__INIT;
    shape.n_dim = n.rows ? 2 : n.cols ? 1 : 0;
    shape.dim = dimensions + (n.rows == 0);
    Mgpu__Tf__Shapes shapes = MGPU__TF__SHAPES__INIT;
    shapes.n_shape = 1;
    shapes.shape = (Mgpu__Tf__Shape *[]){&shape};

    Mgpu__Tf__AttributeValue outputs = MGPU__TF__ATTRIBUTE_VALUE__INIT, text = outputs;
    outputs.kind_case = MGPU__TF__ATTRIBUTE_VALUE__KIND_SHAPES;
    outputs.shapes = &shapes;
    text.kind_case = MGPU__TF__ATTRIBUTE_VALUE__KIND_TEXT;
    text.text = (char *)n.note;
    Mgpu__Tf__Attribute first = MGPU__TF__ATTRIBUTE__INIT, second = first;
    first.name = "_output_shapes";
    first.value = &outputs;
    second.name = "then";
    second.value = &text;

    Mgpu__Tf__Node message = MGPU__TF__NODE__INIT;
    message.name = (char *)n.name;
    message.op = (char *)n.op;
    message.n_attribute = n.note ? 2 : 1;
    message.attribute = (Mgpu__Tf__Attribute *[]){&first, &second};
    add_message(d, &message);
}

static void draw_stage(drawing *d, mgpu_stage stage, int layer, vertex n) {
    const mgpu_graph_name name = mgpu_graph_name_of(d->network, stage, layer);
    n.name = name.text;
    draw(d, n);
}

static const char *parameter_name(const drawing *d, int index) {
    return d->network->parameters.list[index].name;
}

static void connect_parameter(drawing *d, int index) {
    if (index != MGPU_NO_PARAMETER)
        connect_to(d, parameter_name(d, index));
}

static void connect_inputs_of(drawing *d, const mgpu_node *node) {
    for (int j = 0; j < node->input_count; j++) {
        const int value = node->in[j]->number;
        connect_stage(d, value == 0 ? MGPU_STAGE_INPUTS : MGPU_STAGE_FORWARD, value - 1);
    }
}

static void draw_forward(drawing *d) {
    draw_stage(d, MGPU_STAGE_INPUTS, 0,
               (vertex){.op = "Placeholder", .rows = ANY_ROWS, .cols = d->network->inputs});
    for (int i = 0; i < d->network->count; i++) {
        const mgpu_node *node = &d->network->nodes[i];
        if (node->kernel != MGPU_NO_PARAMETER)
            draw(d, (vertex){parameter_name(d, node->kernel), "VariableV2", node->kernel_rows,
                             node->kernel_cols, NULL});
        if (node->bias != MGPU_NO_PARAMETER)
            draw(d,
                 (vertex){parameter_name(d, node->bias), "VariableV2", 0, node->kernel_cols, NULL});
        connect_inputs_of(d, node);
        connect_parameter(d, node->kernel);
        connect_parameter(d, node->bias);
        const bool active = node->after.activation != MGPU_ACTIVATION_NONE;
        const bool dropout = node->after.dropout;
        char note[32];
        snprintf(note, sizeof note, "%s%s%s",
                 active ? mgpu_activation_name(node->after.activation) : "",
                 active && dropout ? ", " : "", dropout ? "dropout" : "");
        draw_stage(d, MGPU_STAGE_FORWARD, i,
                   (vertex){NULL, node->op->tensorboard_op, ANY_ROWS, node->out->cols,
                            *note ? note : NULL});
    }
}

static void draw_loss(drawing *d, mgpu_loss_kind loss) {
    static const char *const ops[] = {[MGPU_LOSS_CROSS_ENTROPY] = "SoftmaxCrossEntropy",
                                      [MGPU_LOSS_SOFTMAX_MSE] = "SoftmaxSquaredError",
                                      [MGPU_LOSS_MSE] = "SquaredError",
                                      [MGPU_LOSS_L1] = "AbsoluteError",
                                      [MGPU_LOSS_HUBER] = "Huber",
                                      [MGPU_LOSS_SIGMOID_CROSS_ENTROPY] = "SigmoidCrossEntropy"};
    const int64_t outputs = d->network->outputs;
    const bool labels = mgpu_score_takes_labels((mgpu_row_score)loss);
    draw(d, (vertex){"targets", "Placeholder", ANY_ROWS, labels ? 1 : outputs, NULL});
    connect_stage(d, MGPU_STAGE_FORWARD, d->network->count - 1);
    connect_to(d, "targets");
    draw_stage(d, MGPU_STAGE_LOSS, 0, (vertex){.op = ops[loss], .rows = ANY_ROWS, .cols = outputs});
}

static void connect_gradient_at(drawing *d, int i) {
    const mgpu_network *n = d->network;
    if (i == n->count - 1)
        connect_stage(d, MGPU_STAGE_LOSS, 0);
    for (int reader = i + 1; reader <= n->nodes[i].out->last_use; reader++)
        for (int j = 0; j < n->nodes[reader].input_count; j++)
            if (n->nodes[reader].in[j] == n->nodes[i].out)
                connect_stage(d, MGPU_STAGE_INPUT_GRADIENT, reader);
}

static void draw_backward(drawing *d, const mgpu_optimizer *optimizer) {
    bool any_below = false;
    for (int i = 0; i < d->network->count; i++) {
        const mgpu_node *node = &d->network->nodes[i];
        if (any_below && node->input_count > 0) {
            connect_gradient_at(d, i);
            connect_parameter(d, node->kernel);
            draw_stage(
                d, MGPU_STAGE_INPUT_GRADIENT, i,
                (vertex){.op = "InputGradient", .rows = ANY_ROWS, .cols = node->in[0]->cols});
        }
        if (mgpu_optimizer_trains_node(optimizer, &d->network->nodes[i])) {
            connect_gradient_at(d, i);
            connect_inputs_of(d, node);
            draw_stage(d, MGPU_STAGE_WEIGHT_GRADIENT, i,
                       (vertex){.op = "WeightGradient",
                                .rows = node->kernel_rows,
                                .cols = node->kernel_cols});
            any_below = true;
        }
    }
    for (int i = 0; i < d->network->count; i++)
        if (mgpu_optimizer_trains_node(optimizer, &d->network->nodes[i]))
            connect_stage(d, MGPU_STAGE_WEIGHT_GRADIENT, i);
    draw_stage(d, MGPU_STAGE_UPDATE, 0, (vertex){.op = "OptimizerUpdate"});
}

static drawing draw_network(const mgpu_network *network, const mgpu_device *device) {
    drawing d = {.network = network, .device = mgpu_graph_device(device)};
    Mgpu__Tf__Versions versions = MGPU__TF__VERSIONS__INIT;
    versions.producer = PRODUCER;
    Mgpu__Tf__Graph graph = MGPU__TF__GRAPH__INIT;
    graph.versions = &versions;
    mgpu_message_add(&d.graph, &graph.base);
    draw_forward(&d);
    return d;
}

static mgpu_status finish(mgpu_events *events, drawing *d) {
    Mgpu__Tf__Event event = MGPU__TF__EVENT__INIT;
    event.what_case = MGPU__TF__EVENT__WHAT_GRAPH;
    event.graph = (ProtobufCBinaryData){d->graph.bytes, (uint8_t *)d->graph.data};
    const mgpu_status status =
        d->graph.failed ? MGPU_OUT_OF_MEMORY("the graph") : mgpu_events_add_event(events, &event);
    mgpu_buffer_free(&d->graph);
    mgpu_buffer_free(&d->inputs);
    return status;
}

mgpu_status mgpu_events_graph(mgpu_events *events, const mgpu_optimizer *optimizer,
                              mgpu_loss_kind loss) {
    drawing d = draw_network(optimizer->network, optimizer->device);
    draw_loss(&d, loss);
    draw_backward(&d, optimizer);
    return finish(events, &d);
}
