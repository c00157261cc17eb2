/* A convolution is a dense layer over the matrix of patches, with a row for each output pixel. */
#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/spatial/patches.h"
#include "kernels/cpu/split.h"

/* The same memory, with a row for each pixel. */
static mgpu_matrix by_pixel(mgpu_matrix images, int64_t channels) {
    return mgpu_matrix_packed(images.data, MGPU_F32, images.rows * (images.cols / channels),
                              channels);
}

KERNEL(conv_forward) {
    const mgpu_window_shape *s = &args->conv.window_shape;
    const gemm p = {.a = mgpu_rows_of(args->x),
                    .a_patches = s,
                    .b = mgpu_rows_of(args->w),
                    .k = args->w.rows,
                    .bf16 = bf16_kernels_for(cpu, args->conv.precision),
                    .result = {.bias = args->bias,
                               .pre_activation = by_pixel(args->pre_activation, s->out_channels),
                               .f = args->after,
                               .to = by_pixel(args->y, s->out_channels)}};
    multiply(cpu, &p, 1, NULL);
}

KERNEL(conv_backward_weights) {
    const mgpu_window_shape *s = &args->conv.window_shape;
    const mgpu_matrix dy = by_pixel(args->dy, s->out_channels);
    gemm p = {.a = mgpu_rows_of(args->x),
              .a_patches = s,
              .a_transposed = true,
              .b = mgpu_rows_of(dy),
              .k = dy.rows,
              .bf16 = bf16_kernels_for(cpu, args->conv.precision),
              .result = {.accumulate = args->accumulate,
                         .finite_check = args->finite_check,
                         .to = args->dw}};
    p.column_sums = p.result;
    p.column_sums.to = mgpu_matrix_packed(args->dbias, MGPU_F32, 1, dy.cols);
    multiply(cpu, &p, gradient_slabs(dy.rows, patch_floats(s), dy.cols), args->conv.workspace);
}

/* ---- The input's gradient: dy w^T is that of the patches, and is added up where they overlap ----
 * A task has whole images, so that no two add to one place. */

enum {
    TASK_PIXELS = 96,            /* of the output, at least */
    SPREAD_ROWS = 2 * TILE_ROWS, /* a block of the patches' gradient stays in L1 */
    SPREAD_COLS = 5 * WIDEST_PANEL,
    SPREAD_LD = SPREAD_COLS + 16,
    MOST_ROUNDED_FILTERS = MGPU_THREAD_FLOATS / SPREAD_ROWS /* whose pairs fit beside a block */
};
_Static_assert(WIDEST_PANEL % TILE_COLS == 0, "the workspace must hold whole panels");

typedef struct input_job {
    const mgpu_conv_backward_input_args *args;
    int64_t pixels, task_images; /* of one output image; in a task */
    gemm p;                      /* dy w^T, with no result */
    strip strip;                 /* its b is in the workspace */
} input_job;

static void spread_block(const input_job *job, mgpu_range rows, mgpu_range cols, float *memory) {
    const gemm *p = &job->p;
    strip s = job->strip;
    s.b += cols.begin * s.depth;
    if (p->bf16)
        p->bf16->pack_a(p, rows, (mgpu_range){0, p->k}, memory + SPREAD_ROWS * SPREAD_LD, &s);
    else
        s.a = row_of(&p->a.source, rows.begin);
    for (int64_t row = 0; row < length(rows); row += TILE_ROWS, s.a += TILE_ROWS * s.a_row) {
        s.c = memory + row * SPREAD_LD;
        (p->bf16 ? p->bf16->multiply_pairs : multiply_strip)(
            &s, min64(TILE_ROWS, length(rows) - row), (mgpu_range){0, length(cols)});
    }
    scatter_patches(&job->args->conv.window_shape, memory, SPREAD_LD, rows, cols,
                    job->args->dx.data);
}

static void find_input_gradient(const void *context, int64_t task, float *memory) {
    const input_job *job = context;
    const mgpu_conv_backward_input_args *args = job->args;
    const mgpu_range images = {task * job->task_images,
                               min64((task + 1) * job->task_images, args->dx.rows)};
    float *dx = row_of(&args->dx, images.begin);
    memset(dx, 0, (size_t)(length(images) * args->dx.cols) * sizeof(float));
    const int64_t end = images.end * job->pixels;
    for (int64_t col = 0; col < args->w.rows; col += SPREAD_COLS)
        for (int64_t row = images.begin * job->pixels; row < end; row += SPREAD_ROWS)
            spread_block(job, (mgpu_range){row, min64(row + SPREAD_ROWS, end)},
                         (mgpu_range){col, min64(col + SPREAD_COLS, args->w.rows)}, memory);
    undo_in_place(args->before, args->before_saved, args->dx, images);
}

static void pack_weights(input_job *job, float *to) {
    const gemm *p = &job->p;
    const mgpu_range depth = {0, p->k}, cols = {0, p->b.source.cols};
    job->strip = (strip){.depth = p->k,
                         .a_row = p->k,
                         .a_step = 1,
                         .b = to,
                         .b_panel = p->k * TILE_COLS,
                         .b_step = TILE_COLS,
                         .c_ld = SPREAD_LD};
    if (p->bf16)
        p->bf16->pack_b(p, depth, cols, to, &job->strip);
    else
        pack_block(&p->b, depth, cols, (panels){to, TILE_COLS, job->strip.b_panel});
}

KERNEL(conv_backward_input) {
    const int64_t depth = args->w.cols, pixels = args->dy.cols / depth;
    input_job job = {.args = args,
                     .pixels = pixels,
                     .task_images = divide_up(TASK_PIXELS, pixels),
                     .p = {.a = mgpu_rows_of(by_pixel(args->dy, depth)),
                           .b = mgpu_rows_of(mgpu_matrix_transposed(args->w)),
                           .k = depth}};
    if (depth <= MOST_ROUNDED_FILTERS)
        job.p.bf16 = bf16_kernels_for(cpu, args->conv.precision);
    pack_weights(&job, args->conv.workspace);
    const int64_t cycles =
        args->dy.rows * pixels * divide_up(args->w.rows, LANES) * (depth + 4) / 2;
    mgpu_team_run(cpu, mgpu_team_width(cpu, cycles), divide_up(args->dx.rows, job.task_images),
                  find_input_gradient, &job);
}
