#include "kernels/cpu/spatial/patches.h"

/* One line of the window, or a part of one, for neighbouring pixels of one line of the output.
 * All are in floats. */
typedef struct run {
    int64_t pixels, count;
    int64_t in_block;      /* where the first pixel's floats start */
    int64_t line, width;   /* where the image's line starts, and its length: 0 if it is padding */
    int64_t in_line, step; /* where the first pixel's start, maybe before 0, and the next one's */
    int64_t image_end;
} run;

/* Of a pixel's floats that start at `in_line`, those that are not padding. */
INLINE mgpu_range inside(const run *r, int64_t in_line) {
    return (mgpu_range){max64(0, -in_line), min64(r->count, r->width - in_line)};
}

/* Zeros, and then what is inside the image. */
INLINE void gather_edge(const run *r, int64_t in_line, const float *images, float *to) {
    for (int64_t c = 0; c < r->count; c += LANES)
        store(to + c, splat(0.0f));
    const mgpu_range part = inside(r, in_line);
    for (int64_t c = part.begin; c < part.end; c += LANES)
        store(to + c, load_first(images + (r->line + in_line + c), part.end - c));
}

/* Most pixels are copied in whole vectors, which may read on as far as the image's end. A short
 * run, as of a first layer, is one vector. */
INLINE void gather_run(const run *r, bool is_short, const float *images, float *block, int64_t ld) {
    const int64_t count = r->count, step = r->step, line = r->line;
    const int64_t last = min64(r->width, r->image_end - line - LANES) - count;
    float *to = block + r->in_block;
    for (int64_t left = r->pixels, at = r->in_line; left > 0; left--, at += step, to += ld) {
        if (at < 0 || at > last)
            gather_edge(r, at, images, to);
        else
            for (int64_t c = 0; c < (is_short ? 1 : count); c += LANES)
                store(to + c, load(images + (line + at + c)));
    }
}

INLINE void scatter_run(const run *r, const float *block, int64_t ld, float *images) {
    const float *from = block + r->in_block;
    for (int64_t i = 0, at = r->in_line; i < r->pixels; i++, at += r->step, from += ld) {
        const mgpu_range part = inside(r, at);
        const int64_t start = r->line + at;
        int64_t c = part.begin;
        for (; c + LANES <= part.end; c += LANES)
            store(images + (start + c), load(images + (start + c)) + load(from + c));
        for (; c < part.end; c++)
            images[start + c] += from[c];
    }
}

/* A row's runs come from left to right, so each covers what the one before wrote past its end. */
INLINE void move_patches(mgpu_window_shape s, bool gathers, const float *from, float *to,
                         int64_t ld, mgpu_range rows, mgpu_range cols) {
    const int64_t window_line = (int64_t)s.size * s.channels, width = (int64_t)s.width * s.channels;
    const int64_t first_line = cols.begin / window_line, out_line = rows.begin / s.out_width;
    int64_t image = out_line / s.out_height, y = out_line % s.out_height;
    run r = {.step = (int64_t)s.stride * s.channels};
    for (int64_t row = rows.begin, x = row % s.out_width; row < rows.end; row += r.pixels, x = 0) {
        r.pixels = min64(s.out_width - x, rows.end - row);
        r.image_end = (image + 1) * s.height * width;
        for (int64_t k = first_line, col = cols.begin; col < cols.end; k++, col += r.count) {
            const int64_t line = y * s.stride - s.pad + k;
            r.count = min64((k + 1) * window_line, cols.end) - col;
            r.in_block = (row - rows.begin) * ld + col - cols.begin;
            r.line = (image * s.height + line) * width;
            r.width = line >= 0 && line < s.height ? width : 0;
            r.in_line = (x * s.stride - s.pad) * s.channels + col - k * window_line;
            if (gathers && r.count <= LANES)
                gather_run(&r, true, from, to, ld);
            else if (gathers)
                gather_run(&r, false, from, to, ld);
            else
                scatter_run(&r, from, ld, to);
        }
        if (++y == s.out_height)
            y = 0, image++;
    }
}

void gather_patches(const mgpu_window_shape *window_shape, const float *images, mgpu_range rows,
                    mgpu_range cols, float *to, int64_t ld) {
    move_patches(*window_shape, true, images, to, ld, rows, cols);
}

void scatter_patches(const mgpu_window_shape *window_shape, const float *from, int64_t ld,
                     mgpu_range rows, mgpu_range cols, float *images) {
    move_patches(*window_shape, false, from, images, ld, rows, cols);
}
