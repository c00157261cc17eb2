/* What cuDNN's heuristic offers, which of equal maxima gets the gradient, and whether a graph of
 * its calls repeats the bits of plain ones. */
#include <inttypes.h>
#include <stdio.h>

#include "perf/gpu_check/probe/probe.h"

#if MGPU_HAVE_CUDNN

#include <math.h>
#include <string.h>

#include "host/device/cuda/cudnn/conv_plan.h"

enum { ROWS = 64, COMPARED = 3 * 3 * 32 * 64 };

/* The two of conv32k3,pool2,conv64k3 on Fashion-MNIST, and one with odd sizes. */
static const mgpu_window_shape layers[] = {{28, 28, 1, 3, 1, 1, 28, 28, 32},
                                           {14, 14, 32, 3, 1, 1, 14, 14, 64},
                                           {9, 7, 3, 5, 2, 0, 3, 2, 5}};
static const char *const precisions[] = {
    [MGPU_PRECISION_FP32] = "fp32", [MGPU_PRECISION_TF32] = "tf32", [MGPU_PRECISION_BF16] = "bf16"};

static mgpu_status print_candidates(const mgpu_cudnn_session *s, const mgpu_cudnn_form *form) {
    static const char *const passes[] = {"forward", "data", "filter"};
    static const char *const maths[] = {"default", "tensor", "convert", "fma"};
    mgpu_cudnn_candidates candidates;
    MGPU_TRY(mgpu_cudnn_describe(&s->api, form, &s->descriptors));
    const cudnnStatus_t status = mgpu_cudnn_find_candidates(s, form->pass, &candidates);
    printf("%s %2d to %2d channels, %-7s %s:", precisions[form->precision],
           form->window_shape.channels, form->window_shape.out_channels, passes[form->pass],
           s->api.GetErrorString(status));
    for (const mgpu_cudnn_candidate *o = candidates.list; o < candidates.list + candidates.count;
         o++)
        printf(" %d/%s%s", o->algorithm, maths[o->math & 3],
               o->status        ? "(failed)"
               : o->determinism ? ""
                                : "(unrepeatable)");
    return MGPU_OK;
}

static mgpu_status print_choice(mgpu_device *device, const mgpu_cudnn_form *form) {
    const mgpu_conv conv = {form->window_shape, form->precision, form->rows, NULL};
    mgpu_cudnn_conv_plan conv_plan;
    const mgpu_status status = mgpu_cudnn_find_conv_plan(device, &conv, form->pass, &conv_plan);
    if (status == MGPU_OK)
        printf("; mgpu plans %" PRId64 " bytes%s\n", conv_plan.workspace_bytes,
               conv_plan.widens ? ", widened" : "");
    else
        printf("; %s\n", mgpu_last_error());
    return status == MGPU_ERROR_UNSUPPORTED ? MGPU_OK : status;
}

/* The library keeps only what it can use, so this takes a handle of its own. */
static mgpu_status survey(mgpu_device *device, mgpu_cudnn_session *s) {
    MGPU_TRY(mgpu_cudnn_load(&s->api));
    MGPU_TRY(mgpu_cudnn_make_descriptors(&s->api, &s->descriptors));
    MGPU_TRY(mgpu_cudnn_check(&s->api, s->api.Create(&s->handle), "making a handle"));
    int minor = 0;
    s->api.GetProperty(MINOR_VERSION, &minor);
    printf("cuDNN 9.%d; each list is algorithm/math, for %d rows\n", minor, ROWS);
    const int kinds = device->info.compute_capability < 80 ? 1 : 3;
    for (int i = 0; i < kinds * 9; i++) {
        const mgpu_cudnn_form form = {(mgpu_cudnn_pass)(i % 3), (mgpu_precision)(i / 9),
                                      layers[i / 3 % 3], ROWS};
        MGPU_TRY(print_candidates(s, &form));
        MGPU_TRY(print_choice(device, &form));
    }
    return MGPU_OK;
}

static mgpu_matrix images(void *data, int64_t rows, int64_t elements) {
    return mgpu_matrix_packed(data, MGPU_F32, rows, elements);
}

static mgpu_status ask_ties(mgpu_device *device, const float x[4]) {
    const mgpu_window_shape window_shape = {2, 2, 1, 2, 2, 0, 1, 1, 1};
    float values[10] = {x[0], x[1], x[2], x[3], [8] = 0, 1}, *at; /* x, dx, y and dy */
    MGPU_TRY(mgpu_device_alloc(device, sizeof values, (void **)&at));
    MGPU_TRY(mgpu_device_copy(device, at, values, sizeof values));
    const mgpu_pool_forward_args forward = {window_shape, images(at, 1, 4), images(at + 8, 1, 1)};
    const mgpu_pool_backward_args backward = {.window_shape = window_shape,
                                              .x = forward.x,
                                              .y = forward.y,
                                              .dy = images(at + 9, 1, 1),
                                              .dx = images(at + 4, 1, 4)};
    MGPU_TRY(mgpu_cuda_spatial.pool_forward(device, &forward));
    MGPU_TRY(mgpu_cuda_spatial.pool_backward(device, &backward));
    MGPU_TRY(mgpu_device_copy(device, values, at, sizeof values));
    printf("the maximum of %g %g %g %g is %g, with gradient %g %g %g %g; assumed: all to the last "
           "maximum or NaN\n",
           x[0], x[1], x[2], x[3], values[8], values[4], values[5], values[6], values[7]);
    return MGPU_OK;
}

/* The second layer's three passes, each on the result of the one before. */
typedef struct chain {
    mgpu_device *device;
    mgpu_conv conv;
    mgpu_matrix x, w, y, dx, dw;
} chain;

static mgpu_status run_chain(void *context) {
    const chain *c = context;
    const mgpu_conv_forward_args forward = {.conv = c->conv, .x = c->x, .w = c->w, .y = c->y};
    const mgpu_conv_backward_input_args input = {
        .conv = c->conv, .dy = c->y, .w = c->w, .dx = c->dx};
    const mgpu_conv_backward_weights_args weights = {
        .conv = c->conv, .x = c->dx, .dy = c->y, .dw = c->dw};
    MGPU_TRY(mgpu_cuda_spatial.conv_forward(c->device, &forward));
    MGPU_TRY(mgpu_cuda_spatial.conv_backward_input(c->device, &input));
    return mgpu_cuda_spatial.conv_backward_weights(c->device, &weights);
}

static mgpu_status make_chain(mgpu_device *device, int64_t rows, chain *c) {
    const int64_t in = mgpu_cuda_in_elements(&layers[1]), out = mgpu_cuda_out_elements(&layers[1]);
    const mgpu_matrix filters = images(NULL, COMPARED / 64, 64);
    *c = (chain){device,
                 {layers[1], MGPU_PRECISION_FP32, rows, NULL},
                 images(NULL, rows, in),
                 filters,
                 images(NULL, rows, out),
                 images(NULL, rows, in),
                 filters};
    int64_t bytes;
    MGPU_TRY(mgpu_cuda_spatial.plan_conv(device, &c->conv, true, &bytes));
    MGPU_TRY(mgpu_device_alloc(device, bytes, &c->conv.workspace));
    mgpu_matrix *arrays[] = {&c->x, &c->w, &c->y, &c->dx, &c->dw};
    for (uint32_t i = 0; i < 5; i++) {
        mgpu_matrix *m = arrays[i];
        MGPU_TRY(mgpu_device_alloc(device, m->rows * m->cols * (int64_t)sizeof(float), &m->data));
        MGPU_TRY(device->backend->glorot(device, &(mgpu_glorot_args){*m, 1, 0, i}));
    }
    return MGPU_OK;
}

/* A program's first step is plain, and the later ones are replays. */
static mgpu_status compare_replay(chain *c, mgpu_replayable_step *program) {
    static uint32_t results[2][COMPARED];
    mgpu_device *device = c->device;
    for (int i = 0; i < 2; i++) {
        MGPU_TRY(device->backend->clear(device, c->dw.data, sizeof results[i]));
        MGPU_TRY(device->backend->repeat(device, program, 1));
        MGPU_TRY(mgpu_device_copy(device, results[i], c->dw.data, sizeof results[i]));
    }
    printf("a replay of the three passes gives %s bits; assumed the same, with no warning above\n",
           memcmp(results[0], results[1], sizeof results[0]) == 0 ? "the same" : "OTHER");
    return MGPU_OK;
}

static void print_warning(void *user, mgpu_log_level level, const char *message) {
    (void)user;
    if (level == MGPU_LOG_WARNING)
        puts(message);
}

static mgpu_status ask_replay(mgpu_device *device) {
    chain c;
    MGPU_TRY(make_chain(device, 8, &c));
    mgpu_replayable_step program = {run_chain, &c, NULL};
    device->logger = (mgpu_logger){print_warning, NULL};
    const mgpu_status status = compare_replay(&c, &program);
    device->backend->forget(device, &program);
    return status;
}

mgpu_status mgpu_probe_cudnn(mgpu_device *device) {
    if (mgpu_cudnn_open(device) != MGPU_OK) {
        printf("no cuDNN: %s\n", mgpu_last_error());
        return MGPU_OK;
    }
    mgpu_cudnn_session s = {0};
    const mgpu_status status = survey(device, &s);
    mgpu_cudnn_end(&s);
    MGPU_TRY(status);
    MGPU_TRY(ask_ties(device, (float[]){1, 1, 1, 1}));
    MGPU_TRY(ask_ties(device, (float[]){1, NAN, 2, 0}));
    return ask_replay(device);
}

#else

mgpu_status mgpu_probe_cudnn(mgpu_device *device) {
    (void)device;
    puts("no cuDNN: this build had no cudnn.h");
    return MGPU_OK;
}

#endif
