/* One element of each plain operation of kernels/derivatives.h, for both back ends. */
#ifndef MGPU_KERNELS_DERIVATIVE_ELEMENTS_H
#define MGPU_KERNELS_DERIVATIVE_ELEMENTS_H

#include <math.h>

#include "kernels/convert.h"
#include "kernels/derivatives.h"

/* ---- prepare_derivatives ---- */

MGPU_INLINE double mgpu_input_rate(const mgpu_prepare_derivatives_args *p, int64_t input) {
    return p->in.multiply ? mgpu_times(p->in.scale, p->in.multiply[input]) : p->in.scale;
}

MGPU_INLINE double mgpu_output_deviation(const mgpu_prepare_derivatives_args *p, int64_t output) {
    return p->out.multiply ? p->out.multiply[output] : 1;
}

MGPU_INLINE double mgpu_squared_rate(const mgpu_prepare_derivatives_args *p, int64_t direction) {
    const double rate = mgpu_input_rate(p, p->order[direction]);
    return mgpu_times(rate, rate);
}

MGPU_INLINE double mgpu_largest_squared_rate(const mgpu_prepare_derivatives_args *p) {
    double largest = 0;
    for (int direction = 0; direction < p->units.chosen; direction++)
        largest = fmax(largest, mgpu_squared_rate(p, direction));
    return largest;
}

MGPU_INLINE double mgpu_unit_entry(const mgpu_prepare_derivatives_args *p, int64_t i) {
    const mgpu_unit_table *t = &p->units;
    return i == MGPU_UNIT_ONE           ? 1
           : i < mgpu_input_units(t)    ? mgpu_output_deviation(p, i - MGPU_OUTPUT_UNITS)
           : i < mgpu_second_units(t)   ? mgpu_input_rate(p, i - mgpu_input_units(t))
           : i < mgpu_laplacian_unit(t) ? mgpu_squared_rate(p, i - mgpu_second_units(t))
                                        : mgpu_largest_squared_rate(p);
}

MGPU_INLINE void mgpu_prepare_target(const mgpu_prepare_derivatives_args *p, int64_t col) {
    const int64_t inputs = p->units.inputs, outputs = p->units.outputs, entry = col - outputs;
    const int64_t output = p->by_input ? entry % outputs : entry / inputs,
                  input = p->by_input ? entry / outputs : entry % inputs;
    p->target_means[col] = entry < 0 && p->out.add ? p->out.add[col] : 0;
    p->target_factors[col] =
        1 / (entry < 0 ? mgpu_output_deviation(p, col)
                       : mgpu_times(mgpu_output_deviation(p, output), mgpu_input_rate(p, input)));
}

/* The tables' entries `first`, `first + step`, and so on. */
MGPU_INLINE void mgpu_prepare_units(const mgpu_prepare_derivatives_args *p, int64_t first,
                                    int64_t step) {
    const mgpu_unit_table *t = &p->units;
    for (int64_t i = first; t->entries && i <= mgpu_laplacian_unit(t); i += step)
        t->entries[i] = mgpu_unit_entry(p, i);
    for (int64_t i = first; p->target_means && i < t->outputs * (t->inputs + (int64_t)1); i += step)
        mgpu_prepare_target(p, i);
    for (int64_t i = first; i < t->chosen; i += step) {
        const float weight = (float)(mgpu_squared_rate(p, i) / mgpu_largest_squared_rate(p));
        for (int member = 0; member < p->members; member++)
            p->copy[member * p->copy_floats + p->laplacian_weights + i] = weight;
    }
}

/* ---- convert_channels ---- */

MGPU_INLINE int64_t mgpu_source_row(const mgpu_rows *rows, int64_t row) {
    const int64_t position = mgpu_counter_read(rows->first) + row;
    return rows->index ? rows->index[position] : position;
}

/* The columns `first`, `first + step`, and so on, of one row of one channel. */
MGPU_INLINE void mgpu_convert_channel_row(const mgpu_convert_channels_args *c, int channel,
                                          int64_t row, int64_t first, int64_t step) {
    const mgpu_matrix m = c->array.source;
    const mgpu_column_transform how = c->how;
    const int64_t j = c->order ? c->order[channel] : channel, cols = c->stack.first.cols;
    float *own = mgpu_stack_at(&c->stack, channel, row, 0);
    if (!m.data) {
        for (int64_t col = first; col < cols; col += step)
            own[col] = col == j ? 1.0f : 0.0f;
        return;
    }
    const double unit = c->units ? c->units[j] : 1;
    const int64_t start =
        mgpu_source_row(&c->array, row) * m.row_stride + j * c->channel_step * m.col_stride;
    for (int64_t col = first; col < cols; col += step) {
        const int64_t at = start + col * c->col_step * m.col_stride;
        const double held =
            !c->to_array || c->accumulate ? mgpu_element_read(m.data, m.type, at) : 0;
        const double value =
            mgpu_times(mgpu_transform_column(&how, col, c->to_array ? own[col] : held), unit);
        if (c->to_array)
            mgpu_element_write(m.data, m.type, at, held + value);
        else
            own[col] = (float)(how.row_weights ? mgpu_transform_row(&how, row, value) : value);
    }
}

/* ---- derivative_loss ---- */

/* Writes one entry's gradient, and gives its part of the row's loss. */
MGPU_INLINE float mgpu_derivative_term(const mgpu_derivative_loss_args *l, int channel, int64_t row,
                                       int64_t col) {
    const mgpu_matrix *m = &l->targets.source;
    const int64_t entry = channel * l->channel_step + col * l->col_step;
    const float target =
        ((const float *)m->data)[mgpu_source_row(&l->targets, row) * m->row_stride +
                                 (l->outputs + entry) * m->col_stride];
    const int64_t output = l->by_input ? entry % l->outputs : entry / l->inputs;
    const float weight = l->weight * (l->column_weights ? l->column_weights[output] : 1);
    const float row_weight = l->row_weights ? l->row_weights[row] : 1;
    const float error = isnan(target) || weight == 0 || row_weight == 0
                            ? 0
                            : *mgpu_stack_at(&l->jacobian, channel, row, col) - target;
    if (l->gradient.first.data)
        *mgpu_stack_at(&l->gradient, channel, row, col) =
            2 * weight * row_weight * l->gradient_scale * error;
    return weight * error * error;
}

#endif
