/* The montage, and the conversion of images to bytes. */
#include "kernels/cpu/common/runs.h"
#include "kernels/statistics.h"

/* ---- The montage ---- */

INLINE void copy_lines(const mgpu_montage_args *args, mgpu_range rows, int64_t size) {
    const mgpu_matrix images = args->images, montage = args->montage;
    const int64_t line = args->line, across = montage.cols / line, step = images.col_stride * size;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t first_image = row / args->height * across, y = row % args->height;
        char *to = (char *)montage.data + row * montage.row_stride * size;
        for (int64_t image = first_image; image < first_image + across; image++) {
            const char *from =
                (char *)images.data + image * images.row_stride * size + y * line * step;
            if (step == size)
                memcpy(to, from, (size_t)(line * size));
            else
                for (int64_t i = 0; i < line; i++)
                    memcpy(to + i * size, from + i * step, (size_t)size);
            to += line * size;
        }
    }
}

static void fill_rows(const void *job, mgpu_range rows) {
    const mgpu_montage_args *args = job;
    if (args->images.type == MGPU_F32)
        copy_lines(args, rows, 4);
    else if (args->images.type == MGPU_BF16)
        copy_lines(args, rows, 2);
    else
        copy_lines(args, rows, 1);
}

KERNEL(montage) {
    mgpu_team_for(cpu, args->montage.rows, args->montage.rows * args->montage.cols / 2, fill_rows,
                  args);
}

/* ---- Bytes ---- */

/* Of the pixels that are finite. */
typedef struct extent {
    float magnitude;
    bool negative;
} extent;

static extent wider(extent a, extent b) {
    return (extent){a.magnitude > b.magnitude ? a.magnitude : b.magnitude,
                    a.negative || b.negative};
}

static bool all_finite(const float *x, int count) {
    int finite = 0;
    for (int i = 0; i < count; i++)
        finite += fabsf(x[i]) <= FLT_MAX;
    return finite == count;
}

/* A run of an image, in which the pixels that are not finite have been set to 0. */
typedef struct pixel_run {
    const float *x;
    int count, bad_count;
    int bad[RUN]; /* where those pixels start */
    float buffer[RUN];
} pixel_run;

static void read_pixels(const mgpu_image_pixels_args *args, int64_t image, int64_t first, int count,
                        pixel_run *run) {
    run->x = read_run(&args->images, image * args->images.cols + first, count, run->buffer);
    run->count = count;
    run->bad_count = 0;
    if (all_finite(run->x, count))
        return;
    run->x = memmove(run->buffer, run->x, (size_t)count * sizeof(float));
    for (int i = 0; i < count; i += args->channels)
        if (!all_finite(run->x + i, args->channels)) {
            run->bad[run->bad_count++] = i;
            memset(run->buffer + i, 0, (size_t)args->channels * sizeof(float));
        }
}

static extent measure(const mgpu_image_pixels_args *args, int64_t image, mgpu_range cols) {
    vec largest = {0};
    ivec negative = {0};
    pixel_run run;
    for (int64_t first = cols.begin; first < cols.end; first += RUN) {
        read_pixels(args, image, first, run_length(first, cols), &run);
        for (int i = 0; i < run.count; i += LANES) {
            const vec v = load_first(run.x + i, run.count - i);
            largest = larger(magnitude(v), largest);
            negative |= v <= -FLT_MIN;
        }
    }
    return (extent){lane_max(largest), lane_bits(negative) != 0};
}

/* The compiler makes vector code of this. multiply_add() is not fused on every processor. */
static void scale_to_bytes(const float *x, int count, mgpu_pixel_scale s, uint8_t *restrict to) {
    for (int i = 0; i < count; i++)
        to[i] = (uint8_t)(int32_t)fmaf(x[i], s.scale, s.offset);
}

static void convert(const mgpu_image_pixels_args *args, int64_t image, mgpu_range cols, extent e) {
    const mgpu_pixel_scale scale = mgpu_pixel_scale_for(e.magnitude, e.negative);
    pixel_run run;
    for (int64_t first = cols.begin; first < cols.end; first += RUN) {
        uint8_t *to = (uint8_t *)args->pixels.data + image * args->pixels.row_stride + first;
        read_pixels(args, image, first, run_length(first, cols), &run);
        scale_to_bytes(run.x, run.count, scale, to);
        for (int i = 0; i < run.bad_count; i++)
            for (int channel = 0; channel < args->channels; channel++)
                to[run.bad[i] + channel] = mgpu_bad_pixel_byte(channel);
    }
}

static void convert_images(const void *job, mgpu_range images) {
    const mgpu_image_pixels_args *args = job;
    const mgpu_range cols = {0, args->images.cols};
    for (int64_t image = images.begin; image < images.end; image++)
        convert(args, image, cols, measure(args, image, cols));
}

/* The threads share an image of at least this many values. */
enum { LARGE_IMAGE = 1 << 18, IMAGE_PARTS = 64 };

typedef struct large_image {
    const mgpu_image_pixels_args *args;
    int64_t image;
    extent *parts, whole;
} large_image;

static mgpu_range columns_of(const large_image *job, int64_t part) {
    return part_of(job->args->images.cols, RUN, IMAGE_PARTS, part);
}

static void measure_parts(const void *context, mgpu_range parts) {
    const large_image *job = context;
    for (int64_t part = parts.begin; part < parts.end; part++)
        job->parts[part] = measure(job->args, job->image, columns_of(job, part));
}

static void convert_parts(const void *context, mgpu_range parts) {
    const large_image *job = context;
    for (int64_t part = parts.begin; part < parts.end; part++)
        convert(job->args, job->image, columns_of(job, part), job->whole);
}

KERNEL(image_pixels) {
    const int64_t images = args->images.rows, cols = args->images.cols;
    if (cols < LARGE_IMAGE) {
        mgpu_team_for(cpu, images, images * cols, convert_images, args);
        return;
    }
    for (int64_t image = 0; image < images; image++) {
        extent parts[IMAGE_PARTS];
        large_image job = {.args = args, .image = image, .parts = parts};
        mgpu_team_for(cpu, IMAGE_PARTS, cols / 2, measure_parts, &job);
        for (int part = 0; part < IMAGE_PARTS; part++)
            job.whole = wider(job.whole, parts[part]);
        mgpu_team_for(cpu, IMAGE_PARTS, cols / 2, convert_parts, &job);
    }
}
