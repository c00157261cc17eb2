/* Elementwise functions on all the channels of a value. An element is a vector of one row. */
#include "kernels/cpu/derivatives/partials.h"

typedef struct element {
    int64_t row, col, count;
} element;

INLINE vec read_channel(const mgpu_stack *s, element at, int channel) {
    if (channel > 0 && s->apart == 0)
        return splat(0.0f);
    const float *from = mgpu_stack_at(s, channel, at.row, at.col);
    return s->first.col_stride ? load_first(from, at.count) : splat(*from);
}

INLINE void write_channel(const mgpu_stack *s, element at, int channel, vec v, bool adds) {
    float *to = mgpu_stack_at(s, channel, at.row, at.col);
    store_first(to, adds ? load_first(to, at.count) + v : v, at.count);
}

#include "kernels/chain_rule.h"

static vec value_at(const mgpu_instruction *i, vec a, vec b, vec c) {
    return function_value((mgpu_function)i->function, i, a, b, c);
}

void partials_at(const mgpu_instruction *i, vec a, vec b, vec y, partials *found) {
    *found = any_partials(i, a, b, y);
}

static int64_t cycles_for(const mgpu_chain_rule_args *f) {
    const mgpu_matrix *y = &f->y.first;
    return y->rows * divide_up(y->cols, LANES) * (40 + 8 * mgpu_channel_count(f->channels));
}

/* ---- Forward ---- */

INLINE void forward_element(const mgpu_chain_rule_args *f, int most, element at) {
    const by_argument x = read_arguments(f, most, at, 0);
    const vec y = value_at(&f->instruction, x.of[0], x.of[1], x.of[2]);
    write_channel(&f->y, at, 0, y, false);
    if (f->channels.directions == 0)
        return;
    partials p;
    partials_at(&f->instruction, x.of[0], x.of[1], y, &p);
    forward_channels(f, most, &p, at);
}

/* Here and below, the arguments are copied so that no store can alias them. */
static void forward_rows(const void *job, mgpu_range rows) {
    const mgpu_chain_rule_args f = *(const mgpu_chain_rule_args *)job;
    const int64_t cols = f.y.first.cols;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (element at = {row, 0, cols}; at.count > 0; at.col += LANES, at.count -= LANES) {
            if (f.instruction.count == 1 && at.count >= LANES)
                forward_element(&f, 1, (element){row, at.col, LANES});
            else
                forward_element(&f, MGPU_MAX_ARGUMENTS, at);
        }
        const bool is_hidden = f.row_weights && f.row_weights[row] == 0;
        for (int channel = 0; is_hidden && channel < mgpu_channel_count(f.channels); channel++)
            memset(mgpu_stack_at(&f.y, channel, row, 0), 0, (size_t)cols * sizeof(float));
    }
}

KERNEL(chain_rule) {
    mgpu_team_for(cpu, args->y.first.rows, cycles_for(args), forward_rows, args);
}

/* ---- Backward ---- */

INLINE void backward_element(const mgpu_chain_rule_backward_args *b, int most, element at) {
    const mgpu_chain_rule_args *f = &b->forward;
    const by_argument x = read_arguments(f, most, at, 0);
    partials p;
    partials_at(&f->instruction, x.of[0], x.of[1], read_channel(&f->y, at, 0), &p);
    if (b->is_reverse)
        reverse_channels(b, most, &p, at);
    else
        backward_channels(b, most, &p, at);
}

static void backward_rows(const void *job, mgpu_range rows) {
    const mgpu_chain_rule_backward_args b = *(const mgpu_chain_rule_backward_args *)job;
    const int64_t cols = b.dy.first.cols;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (element at = {row, 0, cols}; at.count > 0; at.col += LANES, at.count -= LANES) {
            if (b.forward.instruction.count == 1 && at.count >= LANES)
                backward_element(&b, 1, (element){row, at.col, LANES});
            else
                backward_element(&b, MGPU_MAX_ARGUMENTS, at);
        }
}

KERNEL(chain_rule_backward) {
    mgpu_team_for(cpu, args->dy.first.rows, 2 * cycles_for(&args->forward), backward_rows, args);
}
