/* Which algorithms cuDNN has, and how much workspace they need, changes with the rows in no order.
 * So a plan makes room for the largest call and for one row, and rows that fit no algorithm into
 * that room are taken in pieces. */
#include "host/device/cuda/cudnn/conv_plan.h"

#include "host/core/matrix.h"
#include "host/core/sizes.h"

enum { ALIGNMENT = 256 };

/* A pass keeps to the first, unless a single row needs more. */
static const int64_t usual_limit = (int64_t)256 << 20, last_limit = (int64_t)64 << 30;

/* One call. Its workspace holds the staged images in and out, and then cuDNN's own. */
typedef struct piece {
    bool planning;
    bool staged; /* the images are copied, to widen or to align them */
    mgpu_cudnn_form form;
    mgpu_cudnn_method *method; /* NULL if there is none */
    int64_t in_bytes, out_bytes;
} piece;

static int64_t staged_bytes(const piece *p, int64_t elements) {
    const int64_t bytes = p->form.rows * elements * mgpu_dtype_size(mgpu_cudnn_type(&p->form));
    return p->staged ? mgpu_round_up(bytes, ALIGNMENT) : 0;
}

static int64_t bytes_of(const piece *p) {
    return p->in_bytes + p->out_bytes + p->method->workspace_bytes;
}

/* The power of two below, or 0. Such pieces come in few shapes, and from 8 rows on keep their
 * arrays aligned. */
static int32_t fewer(int32_t rows) {
    return rows == 1 ? 0 : 1 << (31 - __builtin_clz((unsigned)rows - 1));
}

/* Makes `p`, which has its two flags, the largest piece of these rows that fits the workspace. */
static mgpu_status fit(mgpu_device *device, const mgpu_cudnn_conv_plan *plan, int64_t rows,
                       piece *p) {
    const mgpu_window_shape *window_shape = &plan->form.window_shape;
    p->form = plan->form;
    for (int32_t n = (int32_t)mgpu_min(rows, mgpu_cudnn_most_rows(window_shape));
         n > 0 && !p->method; n = fewer(n)) {
        p->form.rows = n;
        p->in_bytes = staged_bytes(p, mgpu_cuda_in_elements(window_shape));
        p->out_bytes = staged_bytes(p, mgpu_cuda_out_elements(window_shape));
        const int64_t room = plan->workspace_bytes - p->in_bytes - p->out_bytes;
        if (room >= 0)
            MGPU_TRY(mgpu_cudnn_choose(device, &p->form, room, p->planning, &p->method));
    }
    return MGPU_OK;
}

static mgpu_status size_conv_plan(mgpu_device *device, int64_t max_rows, mgpu_cudnn_conv_plan *plan,
                                  bool *found) {
    piece one = {.planning = true, .staged = true};
    piece largest = {.planning = true, .staged = plan->widens};
    for (int64_t limit = usual_limit; limit <= last_limit && !one.method; limit *= 4) {
        plan->workspace_bytes = limit;
        MGPU_TRY(fit(device, plan, 1, &one));
    }
    MGPU_TRY(fit(device, plan, mgpu_max(max_rows, 1), &largest));
    *found = one.method && largest.method;
    if (*found)
        plan->workspace_bytes = mgpu_max(bytes_of(&one), bytes_of(&largest));
    return MGPU_OK;
}

static mgpu_status refuse(const mgpu_cudnn_form *form) {
    static const char *const results[] = {"output", "input gradient", "filter gradient"};
    const mgpu_window_shape *s = &form->window_shape;
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     "cuDNN has no repeatable algorithm for the %s of %d filters of %dx%d with "
                     "stride %d on images of %dx%dx%d; change the layer or the precision, or use "
                     "the CPU",
                     results[form->pass], s->out_channels, s->size, s->size, s->stride, s->height,
                     s->width, s->channels);
}

/* cuDNN's arrays all have one type, so from bf16 images it would round dw to 8 bits. TF32 holds
 * every bf16 value, so widened images give the same GEMMs, on tensor cores, and a dw in fp32.
 * The other passes are widened only if they have no algorithm in bf16. */
mgpu_status mgpu_cudnn_find_conv_plan(mgpu_device *device, const mgpu_conv *conv,
                                      mgpu_cudnn_pass pass, mgpu_cudnn_conv_plan *plan) {
    const bool bf16 = conv->precision == MGPU_PRECISION_BF16;
    bool found = false;
    *plan = (mgpu_cudnn_conv_plan){.form = {pass, conv->precision, conv->window_shape, 0}};
    if (!bf16 || pass != MGPU_CUDNN_BACKWARD_FILTER)
        MGPU_TRY(size_conv_plan(device, conv->max_rows, plan, &found));
    if (bf16 && !found) {
        plan->form.precision = MGPU_PRECISION_TF32;
        plan->widens = true;
        MGPU_TRY(size_conv_plan(device, conv->max_rows, plan, &found));
    }
    return found ? MGPU_OK : refuse(&plan->form);
}

static mgpu_status copy(mgpu_device *device, mgpu_matrix from, mgpu_matrix to) {
    const mgpu_activation_forward_args args = {.x = from, .y = to};
    return device->backend->activation_forward(device, &args);
}

static mgpu_status call(mgpu_device *device, const piece *p, const mgpu_cudnn_work *w) {
    const mgpu_cudnn_arrays arrays = {.x = w->in.data,
                                      .dx = w->in.data,
                                      .w = w->filters,
                                      .dw = w->filters,
                                      .y = w->out.data,
                                      .dy = w->out.data,
                                      .accumulate = w->accumulate,
                                      .workspace = w->workspace};
    return mgpu_cudnn_run(device, &p->form, p->method, &arrays);
}

static mgpu_status call_staged(mgpu_device *device, const piece *p, const mgpu_cudnn_work *w) {
    char *memory = w->workspace;
    const mgpu_dtype type = mgpu_cudnn_type(&p->form);
    mgpu_cudnn_work staged = *w;
    staged.in = mgpu_matrix_packed(memory, type, w->in.rows, w->in.cols);
    staged.out = mgpu_matrix_packed(memory + p->in_bytes, type, w->out.rows, w->out.cols);
    staged.workspace = memory + p->in_bytes + p->out_bytes;
    const mgpu_cudnn_pass pass = p->form.pass;
    if (pass != MGPU_CUDNN_BACKWARD_DATA)
        MGPU_TRY(copy(device, w->in, staged.in));
    if (pass != MGPU_CUDNN_FORWARD)
        MGPU_TRY(copy(device, w->out, staged.out));
    MGPU_TRY(call(device, p, &staged));
    if (p->method->refused)
        return MGPU_OK;
    if (pass == MGPU_CUDNN_FORWARD)
        return copy(device, staged.out, w->out);
    return pass == MGPU_CUDNN_BACKWARD_DATA ? copy(device, staged.in, w->in) : MGPU_OK;
}

/* The heuristic sees no pointers, and its kernels for tensor cores need 16 bytes. */
static bool is_aligned(mgpu_matrix images, int64_t first) {
    return (uintptr_t)mgpu_matrix_rows(images, first, 1).data % 16 == 0;
}

mgpu_status mgpu_cudnn_run_conv_plan(mgpu_device *device, const mgpu_cudnn_conv_plan *plan,
                                     const mgpu_cudnn_work *work) {
    for (int64_t first = 0; first < work->in.rows;) {
        piece p = {.staged = plan->widens || !is_aligned(work->in, first) ||
                             !is_aligned(work->out, first)};
        MGPU_TRY(fit(device, plan, work->in.rows - first, &p));
        if (!p.method)
            return refuse(&p.form);
        mgpu_cudnn_work part = *work;
        part.in = mgpu_matrix_rows(work->in, first, p.form.rows);
        part.out = mgpu_matrix_rows(work->out, first, p.form.rows);
        part.accumulate |= first > 0;
        MGPU_TRY(p.staged ? call_staged(device, &p, &part) : call(device, &p, &part));
        if (!p.method->refused)
            first += p.form.rows;
    }
    return MGPU_OK;
}
