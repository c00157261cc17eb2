#include "perf/bench/reference.h"

#include <math.h>
#include <stdlib.h>

reference mgpu_reference_create(mgpu_model *model) {
    reference net = {0};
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

double mgpu_reference_forward(reference *net) {
    double margin = INFINITY;
    for (reference_layer *l = net->layers; l < net->layers + net->count; l++) {
        for (int64_t i = 0; l > net->layers && i < l->in; i++) {
            margin = fmin(margin, fabs(l[-1].z[i]));
            l->x[i] = fmax(l[-1].z[i], 0.0);
        }
        for (int64_t j = 0; j < l->out; j++)
            l->z[j] = 0.0;
        for (int64_t i = 0; i <= l->in; i++)
            for (int64_t j = 0; j < l->out; j++)
                l->z[j] += l->x[i] * l->parameters[i * l->out + j];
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
