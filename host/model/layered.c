#include "host/model/layered.h"

#include <stdlib.h>

#include "host/core/sizes.h"

static mgpu_status reserve_rows(mgpu_layered *e, int64_t cols, float **buffer) {
    const int64_t bytes = mgpu_size_mul(e->max_rows, mgpu_padded(cols) * (int64_t)sizeof(float));
    void *memory;
    MGPU_TRY(mgpu_device_reserve(e->device, "a layer's activations", bytes, &memory));
    *buffer = memory;
    e->bytes += bytes;
    return MGPU_OK;
}

/* Layer i uses spare[i % 2]. */
static mgpu_status reserve_spares(mgpu_layered *e) {
    for (int turn = 0; turn < 2 && turn < e->network->depth; turn++) {
        int64_t widest = 0;
        for (int i = turn; i < e->network->depth; i += 2)
            widest = mgpu_max(widest, e->network->layers[i].out);
        MGPU_TRY(reserve_rows(e, widest, &e->spare[turn]));
    }
    return MGPU_OK;
}

static mgpu_status reserve_for_training(mgpu_layered *e) {
    e->saved = calloc((size_t)e->network->depth, sizeof *e->saved);
    if (!e->saved)
        return MGPU_OUT_OF_MEMORY("the layers");
    int64_t scratch = 0;
    for (int i = 0; i < e->network->depth; i++) {
        const mgpu_layer *layer = &e->network->layers[i];
        MGPU_TRY(reserve_rows(e, layer->out, &e->saved[i]));
        const mgpu_backend *backend = e->device->backend;
        const int64_t whole =
            backend->dense_scratch_size(e->device, e->max_rows, layer->in, layer->out);
        const int64_t bias_only =
            backend->dense_scratch_size(e->device, e->max_rows, 0, layer->out);
        scratch = mgpu_max(scratch, mgpu_max(whole, bias_only));
    }
    e->bytes += scratch;
    return mgpu_device_reserve(e->device, "the partial weight gradients", scratch, &e->scratch);
}

mgpu_status mgpu_layered_init(mgpu_layered *e, mgpu_device *device, const mgpu_network *network,
                              int64_t max_rows, bool training) {
    *e = (mgpu_layered){
        .device = device, .network = network, .max_rows = max_rows, .training = training};
    MGPU_TRY(reserve_spares(e));
    return training ? reserve_for_training(e) : MGPU_OK;
}

void mgpu_layered_release(mgpu_layered *e) {
    for (int i = 0; e->saved && i < e->network->depth; i++)
        mgpu_device_free(e->device, e->saved[i]);
    free(e->saved);
    mgpu_device_free(e->device, e->spare[0]);
    mgpu_device_free(e->device, e->spare[1]);
    mgpu_device_free(e->device, e->scratch);
}

static mgpu_matrix shaped_as_output(const mgpu_layered *e, float *data, int i, int64_t rows) {
    const int64_t cols = e->network->layers[i].out;
    return mgpu_matrix_strided(data, MGPU_F32, rows, cols, mgpu_padded(cols));
}

static mgpu_matrix output_of(const mgpu_layered *e, int i, int64_t rows) {
    return shaped_as_output(e, e->training ? e->saved[i] : e->spare[i % 2], i, rows);
}

/* The gradient by layer i's x w + bias. */
static mgpu_matrix gradient_at(const mgpu_layered *e, int i, int64_t rows) {
    return shaped_as_output(e, e->spare[i % 2], i, rows);
}

mgpu_matrix mgpu_layered_outputs(const mgpu_layered *e, int64_t rows) {
    return output_of(e, e->network->depth - 1, rows);
}

mgpu_matrix mgpu_layered_output_gradient(const mgpu_layered *e, int64_t rows) {
    return gradient_at(e, e->network->depth - 1, rows);
}

static mgpu_rows input_of(const mgpu_layered *e, const mgpu_pass *pass, int i) {
    return i == 0 ? pass->inputs : mgpu_rows_of(output_of(e, i - 1, pass->rows));
}

static mgpu_matrix parameter(const mgpu_layered *e, int index, const float *flat) {
    return mgpu_parameter_in(&e->network->parameters.list[index], flat);
}

static mgpu_nonlinearity nonlinearity_of(const mgpu_layered *e, const mgpu_pass *pass, int i) {
    mgpu_nonlinearity f = e->network->layers[i].after;
    if (!e->training)
        return (mgpu_nonlinearity){.activation = f.activation};
    f.seed = pass->seed;
    f.step = pass->step;
    return f;
}

mgpu_status mgpu_layered_forward(const mgpu_layered *e, const mgpu_pass *pass,
                                 mgpu_matrix outputs) {
    const int depth = e->network->depth;
    for (int i = 0; i < depth; i++) {
        const mgpu_layer *layer = &e->network->layers[i];
        const mgpu_dense_forward_args args = {.x = input_of(e, pass, i),
                                              .w = parameter(e, layer->kernel, pass->weights),
                                              .bias = parameter(e, layer->bias, pass->weights).data,
                                              .after = nonlinearity_of(e, pass, i),
                                              .y = i == depth - 1 ? outputs
                                                                  : output_of(e, i, pass->rows)};
        MGPU_TRY(e->device->backend->dense_forward(e->device, &args));
    }
    return MGPU_OK;
}

static mgpu_status undo_output_activation(const mgpu_layered *e, const mgpu_pass *pass) {
    const mgpu_matrix gradient = mgpu_layered_output_gradient(e, pass->rows);
    const mgpu_activation_backward_args args = {.y = mgpu_layered_outputs(e, pass->rows),
                                                .dy = gradient,
                                                .before =
                                                    nonlinearity_of(e, pass, e->network->depth - 1),
                                                .dx = gradient};
    if (args.before.activation == MGPU_ACTIVATION_NONE)
        return MGPU_OK;
    return e->device->backend->activation_backward(e->device, &args);
}

static bool is_wanted(const mgpu_gradient_sink *sink, const mgpu_layer *layer) {
    return sink->wanted[layer->kernel] || sink->wanted[layer->bias];
}

static mgpu_status backward_weights(const mgpu_layered *e, const mgpu_pass *pass,
                                    const mgpu_gradient_sink *sink, int i) {
    const mgpu_layer *layer = &e->network->layers[i];
    mgpu_dense_backward_weights_args args = {
        .x = input_of(e, pass, i),
        .dy = gradient_at(e, i, pass->rows),
        .dw = parameter(e, layer->kernel, sink->gradients),
        .dbias = sink->wanted[layer->bias] ? parameter(e, layer->bias, sink->gradients).data : NULL,
        .guard = sink->guard,
        .scratch = e->scratch};
    if (!sink->wanted[layer->kernel])
        args.dw.rows = args.x.source.cols = 0;
    return e->device->backend->dense_backward_weights(e->device, &args);
}

static mgpu_status backward_input(const mgpu_layered *e, const mgpu_pass *pass, int i) {
    const mgpu_dense_backward_input_args args = {
        .dy = gradient_at(e, i, pass->rows),
        .w = parameter(e, e->network->layers[i].kernel, pass->weights),
        .before = nonlinearity_of(e, pass, i - 1),
        .x = output_of(e, i - 1, pass->rows),
        .dx = gradient_at(e, i - 1, pass->rows)};
    return e->device->backend->dense_backward_input(e->device, &args);
}

mgpu_status mgpu_layered_backward(const mgpu_layered *e, const mgpu_pass *pass,
                                  const mgpu_gradient_sink *sink) {
    const mgpu_layer *layers = e->network->layers;
    int lowest = 0;
    while (lowest < e->network->depth && !is_wanted(sink, &layers[lowest]))
        lowest++;
    MGPU_TRY(undo_output_activation(e, pass));
    for (int i = e->network->depth - 1; i >= lowest; i--) {
        if (is_wanted(sink, &layers[i]))
            MGPU_TRY(backward_weights(e, pass, sink, i));
        if (i > lowest)
            MGPU_TRY(backward_input(e, pass, i));
    }
    return MGPU_OK;
}
