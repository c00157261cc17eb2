/* Expressions. A thread copies a block of elements from each operand into a slot in its cache, and
 * then runs one instruction after another over whole slots. Short rows are packed side by side, so
 * that a single column fills the vectors too. */
#include "kernels/cpu/common/activations.h"
#include "kernels/cpu/common/kernels.h"
#include "kernels/function_values.h"

enum { SLOT_FLOATS = 256, MOST_SLOTS = MGPU_MAX_OPERANDS + MGPU_MAX_INSTRUCTIONS };

typedef vec slot[SLOT_FLOATS / LANES];

typedef struct block {
    mgpu_range rows, cols;
    int vectors;
} block;

static int64_t blocks_across(const mgpu_matrix *m) {
    return divide_up(m->cols, SLOT_FLOATS);
}

static int64_t block_rows(const mgpu_matrix *m) {
    return max64(1, SLOT_FLOATS / m->cols);
}

static block block_at(const mgpu_matrix *m, int64_t number) {
    const int64_t row = number / blocks_across(m) * block_rows(m);
    const int64_t col = number % blocks_across(m) * SLOT_FLOATS;
    block b = {
        {row, min64(row + block_rows(m), m->rows)}, {col, min64(col + SLOT_FLOATS, m->cols)}, 0};
    b.vectors = (int)divide_up(length(b.rows) * length(b.cols), LANES);
    return b;
}

static void read_slot(const block *b, const mgpu_matrix *m, vec *into) {
    float *to = (float *)into;
    const int64_t cols = length(b->cols);
    into[b->vectors - 1] = splat(1.0f); /* what is left over must not slow a function down */
    for (int64_t row = b->rows.begin; row < b->rows.end; row++, to += cols) {
        const float *from = row_of(m, row) + b->cols.begin * m->col_stride;
        for (int64_t c = 0; c < cols; c += LANES)
            store_first(to + c, m->col_stride ? load_first(from + c, cols - c) : splat(*from),
                        cols - c);
    }
}

static void write_slot(const block *b, const vec *values, const mgpu_matrix *m, bool accumulate) {
    const float *from = (const float *)values;
    const int64_t cols = length(b->cols);
    for (int64_t row = b->rows.begin; row < b->rows.end; row++, from += cols) {
        float *to = row_of(m, row) + b->cols.begin;
        for (int64_t c = 0; c < cols; c += LANES) {
            const vec v = load_first(from + c, cols - c);
            store_first(to + c, accumulate ? load_first(to + c, cols - c) + v : v, cols - c);
        }
    }
}

/* ---- Forward ---- */

static void run_instruction(const mgpu_instruction *i, int vectors, slot *slots, vec *y) {
    const vec *a = slots[i->arguments[0]], *b = slots[i->arguments[1]], *c = slots[i->arguments[2]];
    switch ((mgpu_function)i->function) {
#define CASE(word, onnx, operands)                                                                 \
    case MGPU_FUNCTION_##word:                                                                     \
        for (int v = 0; v < vectors; v++)                                                          \
            y[v] = function_value(MGPU_FUNCTION_##word, i, a[v], b[v], c[v]);                      \
        break;
        MGPU_FUNCTIONS(CASE)
        CASE(ACTIVATION, , )
#undef CASE
    }
}

static void evaluate(const mgpu_expression *e, const mgpu_matrix *x, const block *b, slot *slots) {
    for (int i = 0; i < e->operands; i++)
        read_slot(b, &x[i], slots[i]);
    for (int i = 0; i < e->length; i++)
        run_instruction(&e->code[i], b->vectors, slots, slots[e->operands + i]);
}

static void map_blocks(const void *job, mgpu_range blocks) {
    const mgpu_map_args *m = job;
    slot slots[MOST_SLOTS];
    for (int64_t number = blocks.begin; number < blocks.end; number++) {
        const block b = block_at(&m->y, number);
        evaluate(&m->expression, m->x, &b, slots);
        write_slot(&b, slots[mgpu_expression_slots(&m->expression) - 1], &m->y, false);
        for (int64_t row = b.rows.begin; m->row_weights && row < b.rows.end; row++)
            if (m->row_weights[row] == 0)
                memset(row_of(&m->y, row) + b.cols.begin, 0,
                       (size_t)length(b.cols) * sizeof(float));
    }
}

static void for_each_block(mgpu_cpu *cpu, const mgpu_matrix *shape, int steps, mgpu_range_fn run,
                           const void *job) {
    if (shape->rows == 0 || shape->cols == 0)
        return;
    const int64_t blocks = divide_up(shape->rows, block_rows(shape)) * blocks_across(shape);
    mgpu_team_for(cpu, blocks, blocks * steps * 4 * SLOT_FLOATS / LANES, run, job);
}

KERNEL(map) {
    for_each_block(cpu, &args->y, mgpu_expression_slots(&args->expression), map_blocks, args);
}

/* ---- Backward ---- */

/* Adds to the gradient by one argument of the instruction whose result is slot `result`. */
static void pass_gradient(const mgpu_instruction *i, int by, int result, int vectors, slot *slots,
                          slot *gradients) {
    const vec *a = slots[i->arguments[0]], *b = slots[i->arguments[1]];
    const vec *y = slots[result], *dy = gradients[result];
    vec *to = gradients[i->arguments[by]];
    switch ((mgpu_function)i->function) {
#define CASE(word, onnx, operands)                                                                 \
    case MGPU_FUNCTION_##word:                                                                     \
        for (int v = 0; v < vectors; v++)                                                          \
            to[v] +=                                                                               \
                chained(dy[v], function_slope(MGPU_FUNCTION_##word, i, by, a[v], b[v], y[v]));     \
        break;
        MGPU_FUNCTIONS(CASE)
        CASE(ACTIVATION, , )
#undef CASE
    }
}

static void map_blocks_backward(const void *job, mgpu_range blocks) {
    const mgpu_map_backward_args *m = job;
    const mgpu_expression *e = &m->expression;
    const int last = mgpu_expression_slots(e) - 1;
    const uint32_t wanted = mgpu_slots_with_gradients(m);
    slot slots[MOST_SLOTS], gradients[MOST_SLOTS];
    for (int64_t number = blocks.begin; number < blocks.end; number++) {
        const block b = block_at(&m->dy, number);
        evaluate(e, m->x, &b, slots);
        memset(gradients, 0, (size_t)last * sizeof *gradients);
        read_slot(&b, &m->dy, gradients[last]);
        for (int i = e->length - 1; i >= 0; i--)
            for (int by = 0; by < e->code[i].count; by++)
                if (wanted >> e->code[i].arguments[by] & 1)
                    pass_gradient(&e->code[i], by, e->operands + i, b.vectors, slots, gradients);
        for (int i = 0; i < e->operands; i++)
            if (m->dx[i].data)
                write_slot(&b, gradients[i], &m->dx[i], m->accumulate >> i & 1);
    }
}

KERNEL(map_backward) {
    for_each_block(cpu, &args->dy, 3 * mgpu_expression_slots(&args->expression),
                   map_blocks_backward, args);
}
