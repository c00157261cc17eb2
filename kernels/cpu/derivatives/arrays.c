/* The operations on derivatives that only move, convert or compare them. */
#include "kernels/cpu/common/kernels.h"
#include "kernels/derivative_elements.h"

/* A transposed block goes in strips, whose lines stay in the cache until they are full. */
static void copy_block(const mgpu_weight_block *b, const float *from, float *to) {
    enum { STRIP = 16 };
    for (int64_t row = 0; b->to_col_stride == 1 && row < b->rows; row++)
        memcpy(to + row * b->to_row_stride, from + row * b->from_ld, (size_t)b->cols * sizeof *to);
    for (int64_t first = 0; b->to_col_stride != 1 && first < b->rows; first += STRIP)
        for (int64_t col = 0; col < b->cols; col++)
            for (int64_t row = first; row < min64(first + STRIP, b->rows); row++)
                to[row * b->to_row_stride + col * b->to_col_stride] = from[row * b->from_ld + col];
}

static void copy_blocks(const void *job, mgpu_range items) {
    const mgpu_prepare_derivatives_args *p = job;
    for (int64_t i = items.begin; i < items.end; i++) {
        const mgpu_weight_block b = p->blocks[i % p->block_count];
        const int64_t member = i / p->block_count;
        copy_block(&b, p->weights + member * p->member_floats + b.from,
                   p->copy + member * p->copy_floats + b.to);
    }
}

KERNEL(prepare_derivatives) {
    mgpu_prepare_units(args, 0, 1);
    if (args->block_count > 0)
        mgpu_team_for(cpu, (int64_t)args->members * args->block_count,
                      args->members * args->copy_floats, copy_blocks, args);
}

static void convert_rows(const void *job, mgpu_range rows) {
    const mgpu_convert_channels_args c = *(const mgpu_convert_channels_args *)job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int channel = 0; channel < c.count; channel++)
            mgpu_convert_channel_row(&c, channel, row, 0, 1);
}

KERNEL(convert_channels) {
    const mgpu_matrix *m = &args->stack.first;
    mgpu_team_for(cpu, m->rows, 6 * m->rows * m->cols * args->count, convert_rows, args);
}

static void score_rows(const void *job, mgpu_range rows) {
    const mgpu_derivative_loss_args l = *(const mgpu_derivative_loss_args *)job;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        double sum = 0;
        for (int channel = 0; channel < l.count; channel++)
            for (int64_t col = 0; col < l.jacobian.first.cols; col++)
                sum += mgpu_derivative_term(&l, channel, row, col);
        l.row_losses[row] += (float)sum;
    }
}

KERNEL(derivative_loss) {
    const mgpu_matrix *m = &args->jacobian.first;
    mgpu_team_for(cpu, m->rows, 10 * m->rows * m->cols * args->count, score_rows, args);
}
