#include "perf/bench/reference.h"

#include <math.h>
#include <stdlib.h>

#include "host/model/model.h"

static int64_t patch_of(const mgpu_window_shape *s) {
    return (int64_t)s->size * s->size * s->channels;
}

static reference_layer copy_layer(mgpu_model *model, const mgpu_node *node) {
    const mgpu_window_shape dense = {1, 1, (int32_t)node->in[0]->cols, 1, 1, 0,
                                     1, 1, (int32_t)node->out->cols};
    const int64_t weights = node->kernel_rows * node->kernel_cols;
    const int64_t count = weights + node->kernel_cols;
    const reference_layer l = {.in = node->in[0]->cols,
                               .out = node->out->cols,
                               .sweep = node->window_shape.size ? node->window_shape : dense,
                               .count = count,
                               .parameters = mgpu_bench_host_zeros(count + 1, sizeof(float)),
                               .gradient = mgpu_bench_host_zeros(count + 1, sizeof(double)),
                               .x = mgpu_bench_host_zeros(node->in[0]->cols, sizeof(double)),
                               .z = mgpu_bench_host_zeros(node->out->cols, sizeof(double)),
                               .dz = mgpu_bench_host_zeros(node->out->cols, sizeof(double))};
    if (count > 0) {
        mgpu_bench_must(mgpu_model_read_flat(model, model->weights, node->kernel, l.parameters));
        mgpu_bench_must(
            mgpu_model_read_flat(model, model->weights, node->bias, l.parameters + weights));
    }
    return l;
}

reference mgpu_reference_create(mgpu_model *model, bool bf16) {
    reference net = {.activation = model->network.options.activation, .bf16 = bf16};
    for (; net.count < MOST_LAYERS && net.count < model->network.count; net.count++)
        net.layers[net.count] = copy_layer(model, &model->network.nodes[net.count]);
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

static double normal_cdf(double z) {
    return 0.5 * erfc(-z * M_SQRT1_2);
}

static double activate(mgpu_activation activation, double z) {
    switch (activation) {
    case MGPU_ACTIVATION_RELU:
        return fmax(z, 0.0);
    case MGPU_ACTIVATION_TANH:
        return tanh(z);
    case MGPU_ACTIVATION_GELU:
        return z * normal_cdf(z);
    case MGPU_ACTIVATION_ELU:
        return z > 0 ? z : expm1(z);
    default:
        return z;
    }
}

static double slope_at(const reference *net, double z) {
    if (net->activation == MGPU_ACTIVATION_TANH)
        return 1 - tanh(z) * tanh(z);
    if (net->activation == MGPU_ACTIVATION_GELU)
        return normal_cdf(z) + z * exp(-z * z / 2) / sqrt(2 * M_PI);
    return z > 0;
}

/* Where element k of an output pixel's window is in the input; -1 in the padding. */
static int64_t source_of(const mgpu_window_shape *s, int64_t pixel, int64_t k) {
    const int64_t place = k / s->channels;
    const int64_t y = pixel / s->out_width * s->stride - s->pad + place / s->size;
    const int64_t x = pixel % s->out_width * s->stride - s->pad + place % s->size;
    if (y < 0 || y >= s->height || x < 0 || x >= s->width)
        return -1;
    return (y * s->width + x) * s->channels + k % s->channels;
}

/* Where the maximum behind a pooling layer's output j is. */
static int64_t largest_of(const reference_layer *l, int64_t j) {
    const mgpu_window_shape *s = &l->sweep;
    int64_t best = -1;
    for (int64_t k = j % s->channels; k < patch_of(s); k += s->channels) {
        const int64_t at = source_of(s, j / s->channels, k);
        if (best < 0 || l->x[at] > l->x[best])
            best = at;
    }
    return best;
}

static double margin_of(const reference_layer *l) {
    double least = INFINITY, squares = 0;
    for (int64_t j = 0; j < l->out; j++) {
        least = fmin(least, fabs(l->z[j]));
        squares += l->z[j] * l->z[j];
    }
    return least / sqrt(squares / (double)l->out);
}

static void convolve(const reference *net, const reference_layer *l) {
    const int64_t patch = patch_of(&l->sweep), cols = l->sweep.out_channels;
    for (int64_t pixel = 0; pixel < l->out / cols; pixel++) {
        double *z = l->z + pixel * cols;
        for (int64_t j = 0; j < cols; j++)
            z[j] = l->parameters[patch * cols + j];
        for (int64_t k = 0; k < patch; k++) {
            const int64_t at = source_of(&l->sweep, pixel, k);
            const double x = at < 0 ? 0 : l->x[at];
            for (int64_t j = 0; x != 0 && j < cols; j++)
                z[j] += x * as_factor(net, l->parameters[k * cols + j]);
        }
    }
}

/* Pooling follows a ReLU, so one more after it changes nothing. */
double mgpu_reference_forward(reference *net) {
    double margin = INFINITY;
    for (reference_layer *l = net->layers; l < net->layers + net->count; l++) {
        const bool first = l == net->layers;
        if (!first && l[-1].count > 0 && net->activation == MGPU_ACTIVATION_RELU)
            margin = fmin(margin, margin_of(l - 1));
        for (int64_t i = 0; i < l->in; i++)
            l->x[i] = as_factor(net, first ? l->x[i] : activate(net->activation, l[-1].z[i]));
        if (l->count > 0)
            convolve(net, l);
        for (int64_t j = 0; l->count == 0 && j < l->out; j++)
            l->z[j] = l->x[largest_of(l, j)];
    }
    return margin;
}

/* Adds x w + bias to z. */
static void add_dense(mgpu_model *model, const mgpu_node *node, int member, const double *x,
                      int64_t rows, double *z) {
    const mgpu_network *n = &model->network;
    const int64_t in = node->kernel_rows, out = node->kernel_cols;
    float *w = mgpu_bench_host_zeros((in + 1) * out, sizeof *w);
    mgpu_bench_must(mgpu_model_read_flat(model, model->weights,
                                         mgpu_member_parameter(n, member, node->kernel), w));
    mgpu_bench_must(mgpu_model_read_flat(
        model, model->weights, mgpu_member_parameter(n, member, node->bias), w + in * out));
    for (int64_t r = 0; r < rows; r++)
        for (int64_t k = 0; k <= in; k++)
            for (int64_t j = 0; j < out; j++)
                z[r * out + j] += (k < in ? x[r * in + k] : 1) * w[k * out + j];
    free(w);
}

/* `values` has a place for each value of the network, and the inputs in the first. */
static void run_member(mgpu_model *model, int member, int64_t rows, double **values) {
    for (int i = 0; i < model->network.count; i++) {
        const mgpu_node *node = &model->network.nodes[i];
        const double *x = values[node->in[0]->number];
        double *z = values[i + 1] = mgpu_bench_host_zeros(rows * node->out->cols, sizeof *z);
        if (node->op == &mgpu_dense_op)
            add_dense(model, node, member, x, rows, z);
        for (int64_t j = 0; j < rows * node->out->cols; j++) {
            if (node->op == &mgpu_add_op)
                z[j] = x[j] + values[node->in[1]->number][j];
            z[j] = activate(node->after.activation, z[j]);
        }
    }
}

double *mgpu_reference_predict(mgpu_model *model, const double *inputs, int64_t rows) {
    const mgpu_network *n = &model->network;
    double *mean = mgpu_bench_host_zeros(rows * n->outputs, sizeof *mean);
    double **values = (double **)mgpu_bench_host_zeros(n->count + 1, sizeof *values);
    values[0] = (double *)inputs;
    for (int member = 0; member < n->members; member++) {
        run_member(model, member, rows, values);
        for (int64_t j = 0; j < rows * n->outputs; j++)
            mean[j] += values[n->count][j] / n->members;
        for (int i = 1; i <= n->count; i++)
            free(values[i]);
    }
    free((void *)values);
    return mean;
}

static void convolve_back(const reference_layer *l, double *dx) {
    const int64_t patch = patch_of(&l->sweep), cols = l->sweep.out_channels;
    for (int64_t pixel = 0; pixel < l->out / cols; pixel++) {
        const double *dz = l->dz + pixel * cols;
        for (int64_t j = 0; j < cols; j++)
            l->gradient[patch * cols + j] += dz[j];
        for (int64_t k = 0; k < patch; k++) {
            const int64_t at = source_of(&l->sweep, pixel, k);
            if (at < 0)
                continue;
            double sum = 0;
            for (int64_t j = 0; j < cols; j++) {
                l->gradient[k * cols + j] += l->x[at] * dz[j];
                sum += l->parameters[k * cols + j] * dz[j];
            }
            dx[at] += sum;
        }
    }
}

void mgpu_reference_backward(reference *net) {
    for (int index = net->count - 1; index >= 0; index--) {
        const reference_layer *l = &net->layers[index];
        double *dx = mgpu_bench_host_zeros(l->in, sizeof(double));
        if (l->count > 0)
            convolve_back(l, dx);
        for (int64_t j = 0; l->count == 0 && j < l->out; j++)
            dx[largest_of(l, j)] += l->dz[j];
        for (int64_t i = 0; index > 0 && i < l->in; i++)
            l[-1].dz[i] = slope_at(net, l[-1].z[i]) * dx[i];
        free(dx);
    }
}

/* In bf16, one activation that rounds the other way moves all that follow. The margin is then the
 * widest that about one row in five still has. */
double mgpu_reference_least_margin(const reference *net) {
    int64_t relus = 0;
    for (int i = 1; i < net->count; i++)
        relus += net->layers[i].in;
    return net->bf16 ? fmin(2.0 / (double)relus, 0.01) : 5e-5;
}

double mgpu_reference_share(int64_t i, int64_t batch) {
    const int64_t repeats = batch / DISTINCT_ROWS + (i < batch % DISTINCT_ROWS);
    return (double)repeats / (double)batch;
}

mgpu_optimizer_options mgpu_reference_adam(void) {
    mgpu_optimizer_options adam;
    mgpu_optimizer_options_init(&adam, sizeof adam);
    adam.lr = adam.eps = 1.0;
    return adam;
}

void mgpu_reference_compare_step(bench_row *row, const reference *before, mgpu_model *model) {
    reference after = mgpu_reference_create(model, before->bf16);
    for (int index = 0; index < after.count; index++) {
        const reference_layer *l = &before->layers[index];
        for (int64_t i = 0; i < l->count; i++)
            mgpu_bench_compare(row, (double)after.layers[index].parameters[i] - l->parameters[i],
                               -l->gradient[i] / (fabs(l->gradient[i]) + 1.0));
    }
    mgpu_reference_destroy(&after);
}
