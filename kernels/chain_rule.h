/* The chain rule over all the channels of one element, for both back ends. They first define an
 * `element`, which is a place in a channel, and these, of which the first gives zeros for a channel
 * that the stack does not have:
 *
 *     vec read_channel(const mgpu_stack *stack, element at, int channel);
 *     void write_channel(const mgpu_stack *stack, element at, int channel, vec v, bool adds);
 *
 * `most` is a constant: 1 if the function has one argument, and else MGPU_MAX_ARGUMENTS. Products
 * are `chained`, so the branch that `where` does not take may hold NaN. */
#ifndef MGPU_KERNELS_CHAIN_RULE_H
#define MGPU_KERNELS_CHAIN_RULE_H

#include "kernels/derivatives.h"
#include "kernels/function_partials.h"

/* Something for each argument; zeros for those that the function lacks. */
typedef struct by_argument {
    vec of[MGPU_MAX_ARGUMENTS];
} by_argument;

INLINE by_argument read_arguments(const mgpu_chain_rule_args *f, int most, element at,
                                  int channel) {
    by_argument x = {{splat(0.0f), splat(0.0f), splat(0.0f)}};
    UNROLL for (int i = 0; i < most; i++) {
        if (i < f->instruction.count)
            x.of[i] = read_channel(&f->x[i], at, channel);
    }
    return x;
}

/* The sum of each t times the slope by its argument. */
INLINE vec through_slopes(const partials *p, int most, by_argument t) {
    vec sum = chained(t.of[0], p->first[0]);
    UNROLL for (int i = 1; i < most; i++) sum += chained(t.of[i], p->first[i]);
    return sum;
}

/* The tangent of the slope by argument i. */
INLINE vec through_hessian(const partials *p, int most, int i, by_argument t) {
    if (i > 1)
        return splat(0.0f);
    const vec by_a = chained(t.of[0], i == 0 ? p->aa : p->ab);
    return most == 1 ? by_a : by_a + chained(t.of[1], i == 0 ? p->ab : p->bb);
}

/* ---- Forward ---- */

INLINE void forward_channels(const mgpu_chain_rule_args *f, int most, const partials *p,
                             element at) {
    const mgpu_channels c = f->channels;
    vec laplacian = splat(0.0f);
    for (int d = 0; d < c.directions; d++) {
        const by_argument t = read_arguments(f, most, at, 1 + d);
        write_channel(&f->y, at, 1 + d, through_slopes(p, most, t), false);
        if (d >= c.chosen)
            continue;
        vec bend = chained(t.of[0], through_hessian(p, most, 0, t));
        if (most > 1)
            bend += chained(t.of[1], through_hessian(p, most, 1, t));
        laplacian += f->laplacian_weights[d] * bend;
        const int second = mgpu_second_channel(c, d);
        if (c.has_seconds)
            write_channel(&f->y, at, second,
                          bend + through_slopes(p, most, read_arguments(f, most, at, second)),
                          false);
    }
    const int last = mgpu_laplacian_channel(c);
    if (c.has_laplacian)
        write_channel(&f->y, at, last,
                      laplacian + through_slopes(p, most, read_arguments(f, most, at, last)),
                      false);
}

/* ---- Backward ---- */

/* The gradient by each partial derivative, summed over the channels that it went into. */
typedef struct partial_gradients {
    by_argument first;
    vec aa, ab, bb;
} partial_gradients;

INLINE void write_gradient(const mgpu_chain_rule_backward_args *b, int i, element at, int channel,
                           vec gradient) {
    if (b->dx[i].first.data && (channel == 0 || b->dx[i].apart != 0))
        write_channel(&b->dx[i], at, channel, gradient, b->accumulate >> i & 1);
}

/* For one channel, whose own gradient is g. `bend` is the gradient by the square of its tangents,
 * which went into the second derivatives. */
INLINE void backward_channel(const mgpu_chain_rule_backward_args *b, int most, const partials *p,
                             element at, int channel, vec g, const vec *bend,
                             partial_gradients *sums) {
    const by_argument t = read_arguments(&b->forward, most, at, channel);
    UNROLL for (int i = 0; i < most; i++) {
        const vec direct = chained(g, p->first[i]);
        write_gradient(b, i, at, channel,
                       bend ? direct + 2.0f * chained(*bend, through_hessian(p, most, i, t))
                            : direct);
        sums->first.of[i] += chained(g, t.of[i]);
    }
    if (!bend)
        return;
    sums->aa += chained(*bend, t.of[0] * t.of[0]);
    sums->ab += chained(*bend, 2.0f * chained(t.of[0], t.of[1]));
    sums->bb += chained(*bend, t.of[1] * t.of[1]);
}

INLINE void backward_value(const mgpu_chain_rule_backward_args *b, int most, const partials *p,
                           element at, const partial_gradients *sums) {
    const vec g = read_channel(&b->dy, at, 0);
    UNROLL for (int i = 0; i < most; i++) {
        vec sum = chained(g, p->first[i]) + through_hessian(p, most, i, sums->first);
        if (i < 2)
            sum += chained(sums->aa, i == 0 ? p->aaa : p->aab);
        if (i < 2 && most > 1)
            sum += chained(sums->ab, i == 0 ? p->aab : p->abb) +
                   chained(sums->bb, i == 0 ? p->abb : p->bbb);
        write_gradient(b, i, at, 0, sum);
    }
}

INLINE void backward_channels(const mgpu_chain_rule_backward_args *b, int most, const partials *p,
                              element at) {
    const mgpu_channels c = b->forward.channels;
    const vec zero = splat(0.0f);
    partial_gradients sums = {{{zero, zero, zero}}, zero, zero, zero};
    const int last = mgpu_laplacian_channel(c);
    const vec by_laplacian = c.has_laplacian ? read_channel(&b->dy, at, last) : zero;
    for (int channel = mgpu_channel_count(c) - 1; channel > c.chosen; channel--)
        backward_channel(b, most, p, at, channel, read_channel(&b->dy, at, channel), NULL, &sums);
    for (int d = 0; d < c.chosen; d++) {
        const vec bend =
            b->forward.laplacian_weights[d] * by_laplacian +
            (c.has_seconds ? read_channel(&b->dy, at, mgpu_second_channel(c, d)) : zero);
        backward_channel(b, most, p, at, 1 + d, read_channel(&b->dy, at, 1 + d), &bend, &sums);
    }
    backward_value(b, most, p, at, &sums);
}

INLINE void reverse_channels(const mgpu_chain_rule_backward_args *b, int most, const partials *p,
                             element at) {
    for (int d = 0; d < b->forward.channels.directions; d++) {
        const vec g = read_channel(&b->dy, at, d);
        UNROLL for (int i = 0; i < most; i++) write_gradient(b, i, at, d, chained(g, p->first[i]));
    }
}

#endif
