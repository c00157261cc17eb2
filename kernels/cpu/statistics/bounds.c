/* Widening a table of bounds, and checking rows against one. The inner loops run over neighbours in
 * memory, each with a result of its own, and the compiler makes vector code of them. */
#include "kernels/cpu/statistics/bounds.h"

#include "kernels/bound_values.h"

enum { STRIP = 256, SIDE_BY_SIDE = 32 };

/* ---- Widening ---- */

static void raise_key(uint64_t *kept, uint64_t key) {
    uint64_t seen = __atomic_load_n(kept, __ATOMIC_RELAXED);
    while (key > seen && !__atomic_compare_exchange_n(kept, &seen, key, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
    }
}

static void widen_column(const mgpu_widen_bounds_args *a, int64_t col, double low, double high) {
    const mgpu_matrix *m = &a->x.source;
    if (low > high)
        return;
    const double ends[] = {mgpu_bound_value(m->type, a->x.scale, low),
                           mgpu_bound_value(m->type, a->x.scale, high)};
    const bool is_reversed = a->x.scale < 0;
    raise_key(a->table + col, mgpu_bound_key(-ends[is_reversed]));
    raise_key(a->table + m->cols + col, mgpu_bound_key(ends[!is_reversed]));
}

/* Multiplying by 0 turns an infinity into NaN, which is never taken. Nor is a row of weight 0. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types. */
#define DEFINE_WIDEN(name, Element, Value)                                                         \
    INLINE void name##_take(const Element *restrict from, int64_t stride, const float *weights,    \
                            int64_t count, Value *restrict low, Value *restrict high) {            \
        _Pragma("GCC unroll 1") for (int64_t i = 0; i < count; i++) {                              \
            const Value element = from[i * stride];                                                \
            const Value nothing = weights && weights[i] == 0 ? NAN : 0;                            \
            const Value value = element + element * nothing;                                       \
            low[i] = value < low[i] ? value : low[i];                                              \
            high[i] = value > high[i] ? value : high[i];                                           \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void name##_by_rows(const void *job, mgpu_range rows) {                                 \
        const mgpu_widen_bounds_args *a = job;                                                     \
        const mgpu_matrix m = a->x.source;                                                         \
        const int64_t first = mgpu_counter_read(a->x.first);                                       \
        Value low[STRIP], high[STRIP];                                                             \
        for (int64_t left = 0; left < m.cols; left += STRIP) {                                     \
            const int64_t cols = min64(STRIP, m.cols - left);                                      \
            for (int64_t i = 0; i < cols; i++)                                                     \
                low[i] = INFINITY, high[i] = -INFINITY;                                            \
            for (int64_t row = rows.begin; row < rows.end; row++) {                                \
                const int64_t place = a->x.index ? a->x.index[first + row] : first + row;          \
                const Element *from =                                                              \
                    (const Element *)m.data + place * m.row_stride + left * m.col_stride;          \
                if (!a->row_weights || a->row_weights[row] != 0)                                   \
                    name##_take(from, m.col_stride, NULL, cols, low, high);                        \
            }                                                                                      \
            for (int64_t i = 0; i < cols; i++)                                                     \
                widen_column(a, left + i, low[i], high[i]);                                        \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void name##_by_columns(const void *job, mgpu_range cols) {                              \
        const mgpu_widen_bounds_args *a = job;                                                     \
        const mgpu_matrix m = a->x.source;                                                         \
        Value low[SIDE_BY_SIDE], high[SIDE_BY_SIDE];                                               \
        for (int64_t col = cols.begin; col < cols.end; col++) {                                    \
            const Element *from =                                                                  \
                (const Element *)m.data + mgpu_counter_read(a->x.first) + col * m.col_stride;      \
            for (int i = 0; i < SIDE_BY_SIDE; i++)                                                 \
                low[i] = INFINITY, high[i] = -INFINITY;                                            \
            int64_t row = 0;                                                                       \
            for (; !a->row_weights && row + SIDE_BY_SIDE <= a->rows; row += SIDE_BY_SIDE)          \
                name##_take(from + row, 1, NULL, SIDE_BY_SIDE, low, high);                         \
            for (; row < a->rows; row += SIDE_BY_SIDE)                                             \
                name##_take(from + row, 1, a->row_weights ? a->row_weights + row : NULL,           \
                            min64(SIDE_BY_SIDE, a->rows - row), low, high);                        \
            for (int i = 1; i < SIDE_BY_SIDE; i++) {                                               \
                low[0] = low[i] < low[0] ? low[i] : low[0];                                        \
                high[0] = high[i] > high[0] ? high[i] : high[0];                                   \
            }                                                                                      \
            widen_column(a, col, low[0], high[0]);                                                 \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_WIDEN(floats, float, float)
DEFINE_WIDEN(doubles, double, double)
DEFINE_WIDEN(bytes, uint8_t, float)

KERNEL(widen_bounds) {
    static const mgpu_range_fn ways[][2] = {[MGPU_F32] = {floats_by_rows, floats_by_columns},
                                            [MGPU_F64] = {doubles_by_rows, doubles_by_columns},
                                            [MGPU_U8] = {bytes_by_rows, bytes_by_columns}};
    const mgpu_matrix *m = &args->x.source;
    const bool by_columns = m->row_stride == 1 && !args->x.index && args->rows >= SIDE_BY_SIDE;
    if (args->rows > 0)
        mgpu_team_for(cpu, by_columns ? m->cols : args->rows, args->rows * m->cols / 2,
                      ways[m->type][by_columns], args);
}

void end_step_bounds(mgpu_cpu *cpu, const mgpu_step_bounds *bounds, bool is_applied) {
    for (int64_t i = 0; bounds->earlier && i < 2 * bounds->last.x.source.cols; i++) {
        if (is_applied)
            raise_key(bounds->last.table + i, bounds->earlier[i]);
        bounds->earlier[i] = 0;
    }
    if (is_applied)
        SIMD_NAME(widen_bounds)(cpu, &bounds->last);
}

/* ---- Checking ---- */

/* Up to STRIP rows by as many columns. */
typedef struct block {
    mgpu_range rows, cols;
    double lows[STRIP], highs[STRIP];
    int64_t counts[STRIP];
} block;

INLINE void count_as(const mgpu_count_outside_args *a, mgpu_dtype type, block *restrict b) {
    const mgpu_matrix m = a->x;
    const double scale = a->scale;
    const int64_t rows = length(b->rows), cols = length(b->cols);
    const int64_t corner = b->rows.begin * m.row_stride + b->cols.begin * m.col_stride;
    for (int64_t c = 0; m.row_stride == 1 && c < cols; c++) {
        const mgpu_interval interval = {b->lows[c], b->highs[c]};
        for (int64_t r = 0, at = corner + c * m.col_stride; r < rows; r++)
            b->counts[r] +=
                mgpu_is_outside(interval, scale * mgpu_element_read(m.data, type, at + r));
    }
    for (int64_t r = 0; m.row_stride != 1 && r < rows; r++) {
        int64_t count = 0;
        for (int64_t c = 0, at = corner + r * m.row_stride; c < cols; c++)
            count +=
                mgpu_is_outside((mgpu_interval){b->lows[c], b->highs[c]},
                                scale * mgpu_element_read(m.data, type, at + c * m.col_stride));
        b->counts[r] += count;
    }
}

static void count_block(const mgpu_count_outside_args *a, block *b) {
    for (int64_t c = 0; c < length(b->cols); c++) {
        const mgpu_interval interval = mgpu_interval_of(a, b->cols.begin + c);
        b->lows[c] = interval.low, b->highs[c] = interval.high;
    }
    if (a->x.type == MGPU_F32)
        count_as(a, MGPU_F32, b);
    else if (a->x.type == MGPU_F64)
        count_as(a, MGPU_F64, b);
    else
        count_as(a, MGPU_U8, b);
}

static void count_rows(const void *job, mgpu_range rows) {
    const mgpu_count_outside_args *a = job;
    block b;
    for (int64_t row = rows.begin; row < rows.end; row += STRIP) {
        b.rows = (mgpu_range){row, min64(row + STRIP, rows.end)};
        memset(b.counts, 0, (size_t)length(b.rows) * sizeof *b.counts);
        for (int64_t col = 0; col < a->x.cols; col += STRIP) {
            b.cols = (mgpu_range){col, min64(col + STRIP, a->x.cols)};
            count_block(a, &b);
        }
        for (int64_t r = 0; r < length(b.rows); r++)
            mgpu_element_write(a->counts.data, a->counts.type, (row + r) * a->counts.row_stride,
                               (double)b.counts[r]);
    }
}

KERNEL(count_outside) {
    mgpu_team_for(cpu, args->x.rows, args->x.rows * (args->x.cols + 4), count_rows, args);
}
