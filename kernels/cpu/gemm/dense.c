/* The dense operations, each a GEMM, and how a GEMM is cut into tasks. */
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/split.h"

/* A task is one block of one slab. With several slabs, each takes a part of the sum over k, and
 * they are added afterwards. A slab is [m, n], and then the column sums if there are any. */
typedef struct plan {
    const gemm *p;
    int64_t m, n;
    int width;
    int64_t row_blocks, col_blocks, slabs;
    float *slab_memory;
} plan;

static int64_t slab_floats(const plan *job) {
    return (job->m + (job->p->column_sums.to.data != NULL)) * job->n;
}

/* Stores sums as they are, in a slab's rows from `row` on. */
static epilogue into_slab(const plan *job, int64_t slab, int64_t row) {
    const float *first = job->slab_memory + slab * slab_floats(job) + row * job->n;
    return (epilogue){.to = mgpu_matrix_packed(first, MGPU_F32, job->m, job->n)};
}

static void run_task(const void *context, int64_t task, float *memory) {
    const plan *job = context;
    const gemm *p = job->p;
    const int64_t blocks = job->row_blocks * job->col_blocks, slab = task / blocks;
    const int64_t row_block = task % blocks / job->col_blocks;
    const block part = {part_of(job->m, 1, job->row_blocks, row_block),
                        part_of(job->n, TILE_COLS, job->col_blocks, task % job->col_blocks),
                        part_of(p->k, 1, job->slabs, slab)};
    if (job->m > 0) {
        const epilogue e = job->slabs > 1 ? into_slab(job, slab, 0) : p->result;
        multiply_block(p, &part, &e, memory);
    }
    if (p->column_sums.to.data && row_block == 0) {
        const epilogue e = job->slabs > 1 ? into_slab(job, slab, job->m) : p->column_sums;
        sum_columns(&p->b.source, &part, &e, memory);
    }
}

/* Blocks are as large as they may be, since each packs its own operands. They shrink only until
 * they keep the threads busy for 7/8 of the job. */
static void choose_blocks(plan *job) {
    job->row_blocks = max64(1, divide_up(job->m, BLOCK_ROWS));
    job->col_blocks = divide_up(job->n, BLOCK_COLS);
    for (;;) {
        const int64_t tasks = job->slabs * job->row_blocks * job->col_blocks;
        if (8 * tasks >= 7 * divide_up(tasks, job->width) * job->width)
            return;
        const int64_t rows = job->m / job->row_blocks, cols = job->n / job->col_blocks;
        if (cols > rows && cols >= 2 * TILE_COLS)
            job->col_blocks++;
        else if (rows > TILE_ROWS)
            job->row_blocks++;
        else
            return;
    }
}

static plan plan_gemm(const mgpu_cpu *cpu, const gemm *p) {
    const int64_t m = p->result.to.rows, n = p->result.to.cols;
    /* Two vector multiply-adds a cycle; reading b costs as much as a few more rows. */
    const int64_t cycles = (m + 4) * divide_up(n, LANES) * (p->k + 4) / 2;
    return (plan){.p = p, .m = m, .n = n, .width = mgpu_team_width(cpu, cycles), .slabs = 1};
}

static void run_plan(mgpu_cpu *cpu, plan *job) {
    const gemm *p = job->p;
    if (job->n == 0 || slab_floats(job) == 0)
        return;
    choose_blocks(job);
    mgpu_team_run(cpu, job->width, job->slabs * job->row_blocks * job->col_blocks, run_task, job);
    if (job->slabs == 1)
        return;
    terms sums = {job->slab_memory, job->n, job->slabs, slab_floats(job)};
    finish_all(cpu, &p->result, sums);
    sums.first += job->m * job->n;
    if (p->column_sums.to.data)
        finish_all(cpu, &p->column_sums, sums);
}

void multiply(mgpu_cpu *cpu, const gemm *p, int64_t slabs, float *slab_memory) {
    plan job = plan_gemm(cpu, p);
    job.slabs = slabs;
    job.slab_memory = slab_memory;
    run_plan(cpu, &job);
}

KERNEL(dense_forward) {
    const gemm p = {.a = args->x,
                    .b = mgpu_rows_of(args->w),
                    .k = args->w.rows,
                    .result = {.bias = args->bias,
                               .pre_activation = args->pre_activation,
                               .f = args->after,
                               .accumulate = args->accumulate,
                               .to = args->y}};
    plan job = plan_gemm(cpu, &p);
    /* When the weights outweigh the result, threads take a pass each, and so read only the rows
     * of w that they also update. A slab for each pass leaves the order of the sum as it was. */
    const int64_t passes = count_passes(&p, p.k);
    if (job.width > 1 && passes * job.m <= p.k / 2 &&
        passes * job.m * job.n <= MGPU_SHARED_FLOATS) {
        job.slabs = passes;
        job.slab_memory = mgpu_team_shared_memory(cpu);
    }
    run_plan(cpu, &job);
}

KERNEL(dense_backward_input) {
    gemm p = {.a = mgpu_rows_of(args->dy),
              .b = mgpu_rows_of(mgpu_matrix_transposed(args->w)),
              .k = args->w.cols,
              .result = gradient_epilogue(args->before, args->x, args->dx)};
    p.result.accumulate = args->accumulate;
    multiply(cpu, &p, 1, NULL);
}

/* dw = a^T b and dbias = the sum of b's rows, where dw is row-major. */
static void weight_gradient(mgpu_cpu *cpu, const mgpu_dense_backward_weights_args *args,
                            mgpu_rows a, mgpu_rows b, mgpu_matrix dw, float *dbias) {
    gemm p = {.a = a, .b = b, .a_transposed = true, .k = args->dy.rows};
    p.result =
        (epilogue){.accumulate = args->accumulate, .finite_check = args->finite_check, .to = dw};
    p.column_sums = p.result;
    p.column_sums.to = mgpu_matrix_packed(dbias, MGPU_F32, 1, dw.cols);
    multiply(cpu, &p, args->scratch ? gradient_slabs(p.k, args->dw.rows, args->dy.cols) : 1,
             args->scratch);
}

KERNEL(dense_backward_weights) {
    const mgpu_rows dy = mgpu_rows_of(args->dy);
    if (args->dw.rows > 0 && args->dw.col_stride == 1) {
        weight_gradient(cpu, args, args->x, dy, args->dw, args->dbias);
        return;
    }
    /* Weights stored as [out, in] take dy^T x, which leaves dbias to a GEMM with no rows. */
    const mgpu_matrix no_rows = mgpu_matrix_packed(NULL, MGPU_F32, 0, args->dy.cols);
    weight_gradient(cpu, args, dy, args->x, mgpu_matrix_transposed(args->dw), NULL);
    weight_gradient(cpu, args, args->x, dy, no_rows, args->dbias);
}
