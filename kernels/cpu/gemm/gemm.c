/* One thread's block of a GEMM. In each pass, a strip of a stays in L1 while it meets the whole
 * block of b, which streams from L2. Operands are copied only where that pays or converts them. */
#include "kernels/cpu/gemm/gemm.h"

#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/one_row.h"
#include "kernels/cpu/spatial/patches.h"

enum {
    CHUNK_ROWS = 16 * TILE_ROWS, /* of a, packed at a time; a multiple of LANES */
    NEAR_FLOATS = 128            /* a longer stride crowds into too few of a cache's sets */
};

typedef struct workspace {
    float a[CHUNK_ROWS * (PASS_DEPTH + LANES)];
    float b[PASS_DEPTH * BLOCK_COLS];
    float sums[BLOCK_ROWS * BLOCK_COLS];
} workspace;
_Static_assert(sizeof(workspace) <= MGPU_GEMM_FLOATS * sizeof(float), "it must fit");

/* A block under way. */
typedef struct pass {
    const gemm *p;
    const epilogue *result;
    workspace *work;
    mgpu_range rows, cols, depth;
    bool is_first, is_last;
    int64_t sums_ld;
    int64_t direct_cols; /* those that the last pass finishes in registers */
    strip strip;
} pass;

static bool is_plain(const mgpu_rows *x) {
    return x->source.type == MGPU_F32 && !x->index && x->scale == 1.0f;
}

/* A stride of an odd number of cache lines uses all the sets, so it may be longer. */
static bool is_near(int64_t stride) {
    return stride <= (stride % 32 == 16 ? 4 * NEAR_FLOATS : NEAR_FLOATS);
}

static void place_b(pass *t) {
    const mgpu_rows *b = &t->p->b;
    strip *s = &t->strip;
    const bool is_read_once = length(t->rows) <= TILE_ROWS;
    if (s->depth > 0 && is_plain(b) && b->source.col_stride == 1 && length(t->cols) % LANES == 0 &&
        (is_read_once || b->source.row_stride <= NEAR_FLOATS)) {
        s->b = element_at(&b->source, source_row(b, t->depth.begin), t->cols.begin);
        s->b_panel = TILE_COLS;
        s->b_step = b->source.row_stride;
    } else {
        pack_block(b, t->depth, t->cols, (panels){t->work->b, TILE_COLS, s->depth * TILE_COLS});
        s->b = t->work->b;
        s->b_panel = s->depth * TILE_COLS;
        s->b_step = TILE_COLS;
    }
}

static void place_a(pass *t, mgpu_range chunk) {
    const mgpu_rows *a = &t->p->a;
    const bool transposed = t->p->a_transposed;
    const mgpu_range rows = transposed ? t->depth : chunk, cols = transposed ? chunk : t->depth;
    strip *s = &t->strip;
    int64_t row_stride = a->source.row_stride, col_stride = a->source.col_stride;
    if (t->p->a_patches) {
        row_stride = divide_up(length(cols) + LANES - 1, LANES) * LANES;
        gather_patches(t->p->a_patches, a->source.data, rows, cols, t->work->a, row_stride);
        s->a = t->work->a;
    } else if (s->depth > 0 && is_plain(a) && is_near(transposed ? row_stride : col_stride)) {
        s->a = element_at(&a->source, source_row(a, rows.begin), cols.begin);
    } else {
        row_stride = divide_up(length(cols), LANES) * LANES;
        col_stride = 1;
        pack_block(a, rows, cols, (panels){t->work->a, row_stride, TILE_COLS});
        s->a = t->work->a;
    }
    s->a_row = transposed ? col_stride : row_stride;
    s->a_step = transposed ? row_stride : col_stride;
}

/* Points the strip, which starts at `row`, at the result and at its epilogue. */
static strip aim_at_result(const pass *t, int64_t row) {
    const epilogue *e = t->result;
    strip s = t->strip;
    s.bias = e->bias ? e->bias + t->cols.begin : NULL;
    s.gate = e->gate.data ? row_of(&e->gate, row) + t->cols.begin : NULL;
    s.gate_ld = e->gate.row_stride;
    s.relu = e->f.activation == MGPU_ACTIVATION_RELU;
    s.finite_check = e->finite_check;
    s.c = row_of(&e->to, row) + t->cols.begin;
    s.c_ld = e->to.row_stride;
    if (e->accumulate) {
        s.carry = s.c;
        s.carry_ld = s.c_ld;
    }
    return s;
}

static void run_strip(pass *t, mgpu_range rows) {
    void (*const run)(const strip *, int64_t, mgpu_range) =
        t->p->bf16 ? t->p->bf16->multiply_pairs : multiply_strip;
    strip *s = &t->strip;
    /* With a single pass no sums are kept, so every strip can use the same few cache lines. */
    const int64_t sums_row = t->is_first && t->is_last ? 0 : rows.begin - t->rows.begin;
    s->c = t->work->sums + sums_row * t->sums_ld;
    s->carry = t->is_first ? NULL : s->c;

    const mgpu_range rest = {t->is_last ? t->direct_cols : 0, length(t->cols)};
    if (rest.begin > 0) {
        const strip direct = aim_at_result(t, rows.begin);
        run(&direct, length(rows), (mgpu_range){0, rest.begin});
    }
    if (length(rest) == 0)
        return;
    run(s, length(rows), rest);
    if (t->is_last)
        finish_block(t->result, (terms){s->c + rest.begin, t->sums_ld, 1, 0}, rows,
                     (mgpu_range){t->cols.begin + rest.begin, t->cols.end});
}

/* Strips of fewer than 4 rows cannot hide the multiplier's latency, so the last two share. */
static int64_t strip_height(int64_t rows_left) {
    if (rows_left >= 2 * TILE_ROWS)
        return TILE_ROWS;
    return rows_left > TILE_ROWS ? (rows_left + 1) / 2 : rows_left;
}

static void run_pass(pass *t) {
    t->strip.depth = length(t->depth);
    if (t->p->bf16)
        t->p->bf16->pack_b(t->p, t->depth, t->cols, t->work->b, &t->strip);
    else
        place_b(t);
    for (int64_t row = t->rows.begin; row < t->rows.end;) {
        const mgpu_range chunk = {row, min64(row + CHUNK_ROWS, t->rows.end)};
        if (t->p->bf16)
            t->p->bf16->pack_a(t->p, chunk, t->depth, t->work->a, &t->strip);
        else
            place_a(t, chunk);
        while (row < chunk.end) {
            const int64_t height = strip_height(chunk.end - row);
            run_strip(t, (mgpu_range){row, row + height});
            row += height;
            t->strip.a += height * t->strip.a_row;
        }
    }
}

bool reads_b_in_place(const gemm *p) {
    return !p->bf16 && p->k > 0 && is_plain(&p->b) && p->b.source.col_stride == 1;
}

/* It reads b where it lies, whatever its width. */
static void run_pass_of_one_row(pass *t) {
    const mgpu_rows *b = &t->p->b;
    t->strip.depth = length(t->depth);
    place_a(t, t->rows);
    multiply_row(
        &(row_pass){.x = t->strip.a,
                    .x_step = t->strip.a_step,
                    .w = element_at(&b->source, source_row(b, t->depth.begin), t->cols.begin),
                    .ld = b->source.row_stride,
                    .depth = length(t->depth),
                    .cols = length(t->cols),
                    .adds = !t->is_first,
                    .y = t->work->sums});
    if (t->is_last)
        finish_block(t->result, (terms){t->work->sums, t->sums_ld, 1, 0}, t->rows, t->cols);
}

/* A tile can accumulate by taking the result as its carry, if nothing comes between the two. */
static int64_t count_direct_cols(const epilogue *e, int64_t cols, int64_t passes) {
    const bool is_bare = passes == 1 && !e->bias && e->f.activation == MGPU_ACTIVATION_NONE;
    if (e->f.dropout || mgpu_is_general_activation(e->f.activation) || e->pre_activation.data ||
        (e->accumulate && !is_bare))
        return 0;
    return cols % LANES == 0 ? cols : cols / TILE_COLS * TILE_COLS;
}

void multiply_block(const gemm *p, const block *part, const epilogue *result, float *memory) {
    const int64_t cols = length(part->cols), sums_ld = divide_up(cols, LANES) * LANES;
    const int64_t passes = count_passes(p, length(part->depth));
    pass t = {.p = p,
              .result = result,
              .work = (workspace *)memory,
              .rows = part->rows,
              .cols = part->cols,
              .sums_ld = sums_ld,
              .direct_cols = count_direct_cols(result, cols, passes),
              .strip = {.carry_ld = sums_ld, .c_ld = sums_ld}};
    for (int64_t i = 0; i < passes; i++) {
        const mgpu_range depth = part_of(length(part->depth), 1, passes, i);
        t.depth = (mgpu_range){part->depth.begin + depth.begin, part->depth.begin + depth.end};
        t.is_first = i == 0;
        t.is_last = i == passes - 1;
        if (length(t.rows) == 1 && length(t.depth) > 0 && reads_b_in_place(p))
            run_pass_of_one_row(&t);
        else
            run_pass(&t);
    }
}

/* Short runs of rows are added up first, which keeps the rounding error of a tall sum small. */
void sum_columns(const mgpu_matrix *b, const block *part, const epilogue *e, float *totals) {
    enum { RUN = 32 };
    const int64_t cols = length(part->cols);
    memset(totals, 0, (size_t)(cols + LANES) * sizeof(float));
    for (int64_t row = part->depth.begin; row < part->depth.end; row += RUN) {
        const float *from = row_of(b, row) + part->cols.begin;
        const int64_t rows = min64(RUN, part->depth.end - row);
        for (int64_t c = 0; c < cols; c += LANES) {
            vec sum = {0};
            for (int64_t r = 0; r < rows; r++)
                sum += load_first(from + r * b->row_stride + c, cols - c);
            store(totals + c, load(totals + c) + sum);
        }
    }
    finish_block(e, (terms){totals, 0, 1, 0}, (mgpu_range){0, 1}, part->cols);
}
