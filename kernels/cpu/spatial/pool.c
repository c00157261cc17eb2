/* Max pooling. Memory sets its speed, so each operation passes over its arrays once. */
#include "kernels/cpu/elementwise/epilogue.h"

/* The loops below are built twice: with these constants for the usual window, and for any. */
INLINE bool is_usual(const mgpu_window_shape *s) {
    return s->size == 2 && s->stride == 2 && s->channels % LANES == 0;
}

/* One line of the output. */
INLINE void pool_line(mgpu_window_shape s, bool usual, const float *x, float *y) {
    const int64_t size = usual ? 2 : s.size, line = (int64_t)s.width * s.channels;
    for (int64_t pixel = 0; pixel < s.out_width; pixel++, y += s.channels) {
        const float *window = x + pixel * s.stride * s.channels;
        for (int64_t c = 0; c < s.channels; c += LANES) {
            const int64_t count = usual ? LANES : s.channels - c;
            vec top = splat(-INFINITY);
            ivec is_nan = {0};
            for (int64_t down = 0; down < size; down++) {
                for (int64_t across = 0; across < size; across++) {
                    const vec v = load_first(window + down * line + across * s.channels + c, count);
                    top = larger(v, top);
                    is_nan |= nan_lanes(v);
                }
            }
            store_first(y + c, choose(is_nan, splat(NAN), top), count);
        }
    }
}

static void pool_lines(const void *job, mgpu_range lines) {
    const mgpu_pool_forward_args *args = job;
    const mgpu_window_shape s = args->window_shape;
    for (int64_t i = lines.begin; i < lines.end; i++) {
        const int64_t image = i / s.out_height, line = i % s.out_height;
        const float *x = row_of(&args->x, image) + line * s.stride * s.width * s.channels;
        float *y = row_of(&args->y, image) + line * s.out_width * s.channels;
        if (is_usual(&s))
            pool_line(s, true, x, y);
        else
            pool_line(s, false, x, y);
    }
}

static int64_t count_cycles(const mgpu_window_shape *s, int64_t rows) {
    return rows * s->out_height * s->out_width * divide_up(s->channels, LANES) * s->size * s->size *
           3;
}

KERNEL(pool_forward) {
    const mgpu_window_shape *s = &args->window_shape;
    mgpu_team_for(cpu, args->y.rows * s->out_height, count_cycles(s, args->y.rows), pool_lines,
                  args);
}

/* Gives `gradient` to the first of a window's maxima. Usual windows do not overlap, and so write dx
 * where the others add to it. */
INLINE void give_to_maximum(mgpu_window_shape s, bool usual, const float *x, vec top, vec gradient,
                            int64_t count, float *dx) {
    const int64_t size = usual ? 2 : s.size;
    for (int64_t down = 0; down < size; down++) {
        for (int64_t across = 0; across < size; across++) {
            const int64_t at = (down * s.width + across) * s.channels;
            const vec v = load_first(x + at, count);
            const ivec is_top = (v == top) | nan_lanes(v);
            const vec share = keep(is_top, gradient);
            store_first(dx + at, usual ? share : load_first(dx + at, count) + share, count);
            gradient = keep(~is_top, gradient);
        }
    }
}

/* A maximum is what a ReLU before it gave, so that one's gradient is found from y. */
INLINE void unpool_image(const mgpu_pool_backward_args *args, bool usual, int64_t image) {
    const mgpu_window_shape s = args->window_shape;
    const bool after_relu = args->before.activation == MGPU_ACTIVATION_RELU;
    const float *x = row_of(&args->x, image);
    const float *y = row_of(&args->y, image), *dy = row_of(&args->dy, image);
    float *dx = row_of(&args->dx, image);
    if (!usual || s.height % 2 || s.width % 2)
        memset(dx, 0, (size_t)args->dx.cols * sizeof(float));
    for (int64_t line = 0; line < s.out_height; line++) {
        for (int64_t pixel = 0; pixel < s.out_width; pixel++, y += s.channels, dy += s.channels) {
            const int64_t window = (line * s.width + pixel) * s.stride * s.channels;
            for (int64_t c = 0; c < s.channels; c += LANES) {
                const int64_t count = usual ? LANES : s.channels - c;
                const vec top = load_first(y + c, count), gradient = load_first(dy + c, count);
                give_to_maximum(s, usual, x + window + c, top,
                                after_relu ? relu_gradient(gradient, top) : gradient, count,
                                dx + window + c);
            }
        }
    }
    if (!after_relu)
        undo_in_place(args->before, args->before_saved, args->dx, (mgpu_range){image, image + 1});
}

static void unpool_images(const void *job, mgpu_range images) {
    const mgpu_pool_backward_args *args = job;
    for (int64_t image = images.begin; image < images.end; image++) {
        if (is_usual(&args->window_shape))
            unpool_image(args, true, image);
        else
            unpool_image(args, false, image);
    }
}

KERNEL(pool_backward) {
    mgpu_team_for(cpu, args->dx.rows, 2 * count_cycles(&args->window_shape, args->dx.rows),
                  unpool_images, args);
}
