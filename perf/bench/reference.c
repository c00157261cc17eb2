#include "perf/bench/reference.h"

#include <math.h>
#include <stdlib.h>

reference mgpu_reference_create(mgpu_model *model, bool bf16) {
    reference net = {.bf16 = bf16};
    for (; net.count < MOST_LAYERS && mgpu_model_parameter(model, 2 * net.count); net.count++) {
        const mgpu_parameter_info *kernel = mgpu_model_parameter(model, 2 * net.count);
        const mgpu_parameter_info *bias = mgpu_model_parameter(model, 2 * net.count + 1);
        const int64_t in = kernel->rows, out = kernel->cols;
        reference_layer *l = &net.layers[net.count];
        *l = (reference_layer){.in = in,
                               .out = out,
                               .parameters = mgpu_bench_host_zeros((in + 1) * out, sizeof(float)),
                               .gradient = mgpu_bench_host_zeros((in + 1) * out, sizeof(double)),
                               .x = mgpu_bench_host_zeros(in + 1, sizeof(double)),
                               .z = mgpu_bench_host_zeros(out, sizeof(double)),
                               .dz = mgpu_bench_host_zeros(out, sizeof(double))};
        l->x[in] = 1.0;
        mgpu_bench_must(mgpu_model_read_parameter(model, kernel->name, l->parameters, in * out));
        mgpu_bench_must(
            mgpu_model_read_parameter(model, bias->name, l->parameters + in * out, out));
    }
    return net;
}

void mgpu_reference_destroy(reference *net) {
    for (reference_layer *l = net->layers; l < net->layers + net->count; l++) {
        free(l->parameters);
        free(l->gradient);
        free(l->x);
        free(l->z);
        free(l->dz);
    }
}

static double as_factor(const reference *net, double value) {
    return net->bf16 ? mgpu_bench_round((float)value) : value;
}

static double margin_of(const reference_layer *l) {
    double least = INFINITY, squares = 0;
    for (int64_t j = 0; j < l->out; j++) {
        least = fmin(least, fabs(l->z[j]));
        squares += l->z[j] * l->z[j];
    }
    return least / sqrt(squares / (double)l->out);
}

double mgpu_reference_forward(reference *net) {
    double margin = INFINITY;
    for (reference_layer *l = net->layers; l < net->layers + net->count; l++) {
        const bool first = l == net->layers;
        if (!first)
            margin = fmin(margin, margin_of(l - 1));
        for (int64_t j = 0; j < l->out; j++)
            l->z[j] = l->parameters[l->in * l->out + j];
        for (int64_t i = 0; i < l->in; i++) {
            const double x = l->x[i] = as_factor(net, first ? l->x[i] : fmax(l[-1].z[i], 0.0));
            for (int64_t j = 0; x != 0 && j < l->out; j++)
                l->z[j] += x * as_factor(net, l->parameters[i * l->out + j]);
        }
    }
    return margin;
}

void mgpu_reference_backward(reference *net) {
    for (int index = net->count - 1; index >= 0; index--) {
        reference_layer *l = &net->layers[index];
        for (int64_t i = 0; i <= l->in; i++) {
            double dx = 0.0;
            for (int64_t j = 0; j < l->out; j++) {
                l->gradient[i * l->out + j] += l->x[i] * l->dz[j];
                dx += l->parameters[i * l->out + j] * l->dz[j];
            }
            if (index > 0 && i < l->in)
                l[-1].dz[i] = l->x[i] > 0.0 ? dx : 0.0;
        }
    }
}
