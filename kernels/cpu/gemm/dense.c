/* The dense operations, each a GEMM, and how a GEMM is cut into tasks. */
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/one_row.h"
#include "kernels/cpu/split.h"

/* Rows or columns, in a share for each thread along them, and each share in blocks. */
typedef struct cut {
    int64_t shares, blocks;
} cut;

/* A task is one block of one slab. With several slabs, each takes a part of the sum over k, and
 * they are added afterwards. A slab is [m, n], and then the column sums if there are any. */
typedef struct plan {
    const gemm *p;
    int64_t m, n;
    int width;
    cut rows, cols;
    int64_t slabs;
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

static mgpu_range block_of(int64_t count, int64_t unit, cut c, int64_t share, int64_t index) {
    const mgpu_range own = part_of(count, unit, c.shares, share);
    const mgpu_range part = part_of(length(own), unit, c.blocks, index);
    return (mgpu_range){own.begin + part.begin, own.begin + part.end};
}

static int64_t count_tasks(const plan *job) {
    return job->slabs * job->rows.shares * job->cols.shares * job->rows.blocks * job->cols.blocks;
}

/* The blocks of one share are neighbouring tasks, so they go to one thread. */
static void run_task(const void *context, int64_t task, float *memory) {
    const plan *job = context;
    const gemm *p = job->p;
    const cut rows = job->rows, cols = job->cols;
    const int64_t index = task % (rows.blocks * cols.blocks),
                  share = task / (rows.blocks * cols.blocks);
    const int64_t slab = share / (rows.shares * cols.shares);
    const int64_t row_share = share / cols.shares % rows.shares, row_block = index / cols.blocks;
    const block part = {block_of(job->m, 1, rows, row_share, row_block),
                        block_of(job->n, TILE_COLS, cols, share % cols.shares, index % cols.blocks),
                        part_of(p->k, 1, job->slabs, slab)};
    if (length(part.cols) == 0)
        return;
    if (length(part.rows) > 0) {
        const epilogue e = job->slabs > 1 ? into_slab(job, slab, 0) : p->result;
        multiply_block(p, &part, &e, memory);
    }
    if (p->column_sums.to.data && row_share == 0 && row_block == 0) {
        const epilogue e = job->slabs > 1 ? into_slab(job, slab, job->m) : p->column_sums;
        sum_columns(&p->b.source, &part, &e, memory);
    }
}

static cut cut_into(int64_t count, int64_t unit, int64_t shares, int64_t most) {
    return (cut){shares, max64(1, divide_up(length(part_of(count, unit, shares, 0)), most))};
}

/* Of the busiest thread, for each term. A block fetches its part of b, which is usually weights
 * from beyond L2, and its part of a. Those take as long as so many more rows and columns. */
static int64_t cost_of(const plan *job) {
    enum { ROWS_FOR_B = 32, COLS_FOR_A = 8 };
    const int64_t rows = divide_up(job->m, job->rows.shares) + ROWS_FOR_B * job->rows.blocks;
    const int64_t cols =
        length(part_of(job->n, TILE_COLS, job->cols.shares, 0)) + COLS_FOR_A * job->cols.blocks;
    return rows * cols * divide_up(job->slabs * job->rows.shares * job->cols.shares, job->width);
}

static int64_t common_factor(int64_t a, int64_t b) {
    return b == 0 ? a : common_factor(b, a % b);
}

/* The threads form the cheapest grid over a slab. Blocks are as large as they may be, since each
 * packs its own operands. */
static void choose_blocks(plan *job) {
    const int64_t shares = job->width / common_factor(job->width, job->slabs);
    const int64_t most_rows = max64(1, divide_up(job->m, TILE_ROWS));
    const int64_t most_cols = job->m == 1 && reads_b_in_place(job->p) ? ROW_BLOCK_COLS : BLOCK_COLS;
    plan other = *job;
    for (int64_t across = 1; across <= min64(shares, divide_up(job->n, TILE_COLS)); across++) {
        other.rows = cut_into(job->m, 1, min64(shares / across, most_rows), BLOCK_ROWS);
        other.cols = cut_into(job->n, TILE_COLS, across, most_cols);
        if (across == 1 || cost_of(&other) < cost_of(job))
            *job = other;
    }
}

static plan plan_gemm(mgpu_cpu *cpu, const gemm *p) {
    const int64_t m = p->result.to.rows, n = p->result.to.cols;
    /* Two vector multiply-adds a cycle. Reading b costs as much as a few more rows, and more if
     * it is too large to be in L2 with the other layers. */
    const int64_t reading = n * p->k > BLOCK_COLS * PASS_DEPTH ? 12 : 4;
    const int64_t cycles = (m + reading) * divide_up(n, LANES) * (p->k + 4) / 2;
    return (plan){.p = p, .m = m, .n = n, .width = mgpu_team_width(cpu, cycles), .slabs = 1};
}

static void run_plan(mgpu_cpu *cpu, plan *job) {
    const gemm *p = job->p;
    if (job->n == 0 || slab_floats(job) == 0)
        return;
    choose_blocks(job);
    mgpu_team_run(cpu, job->width, count_tasks(job), run_task, job);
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
                    .bf16 = bf16_kernels_if(cpu, args->gemm_context.bf16),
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
              .bf16 = bf16_kernels_if(cpu, args->gemm_context.bf16),
              .result = gradient_epilogue(args->before, args->x, args->dx)};
    p.result.accumulate = args->accumulate;
    multiply(cpu, &p, 1, NULL);
}

/* dw = a^T b and dbias = the sum of b's rows, where dw is row-major. */
static void weight_gradient(mgpu_cpu *cpu, const mgpu_dense_backward_weights_args *args,
                            mgpu_rows a, mgpu_rows b, mgpu_matrix dw, float *dbias) {
    gemm p = {.a = a, .b = b, .a_transposed = true, .k = args->dy.rows};
    p.bf16 = bf16_kernels_if(cpu, args->gemm_context.bf16);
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
