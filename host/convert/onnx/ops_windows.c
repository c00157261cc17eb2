/* Convolution and pooling, in one to three dimensions. mgpu's own take square windows on images
 * whose channels come last. Any other window is gathered into a row of its own (im2col), and is
 * then a 1 x 1 convolution or a reduction. */
#include "host/convert/onnx/call.h"

enum { MOST_AXES = 3 };

typedef struct window_axis {
    int64_t in, out, size, stride, dilation, before, after;
} window_axis;

typedef struct window {
    int count;
    window_axis axes[MOST_AXES];
    int64_t images, pixels, places, taps; /* in a row; of an image, of its result, of a window */
} window;

static int64_t entry(mgpu_importer *im, mgpu_ints list, int64_t length, int i, int64_t least) {
    MGPU_VALID(im,
               !list.at || (list.count == length && list.at[i] >= least && list.at[i] <= INT32_MAX),
               "its window does not suit its input");
    return list.at ? list.at[i] : least;
}

static void place_axis(mgpu_importer *im, window_axis *a, const char *padding, bool rounds_up) {
    const int64_t reach = (a->size - 1) * a->dilation + 1;
    const bool upper = strcmp(padding, "SAME_UPPER") == 0, given = strcmp(padding, "NOTSET") == 0;
    if (upper || strcmp(padding, "SAME_LOWER") == 0) {
        const int64_t total =
            mgpu_max(0, (mgpu_ceil_div(a->in, a->stride) - 1) * a->stride + reach - a->in);
        a->before = (total + !upper) / 2;
        a->after = total - a->before;
    } else if (!given) {
        MGPU_VALID(im, strcmp(padding, "VALID") == 0, "it cannot pad by '%.40s'", padding);
        a->before = a->after = 0;
    }
    const int64_t room = a->before + a->in + a->after - reach;
    MGPU_SUPPORTED(im, room >= 0 && a->in > 0, "its window is larger than its input");
    a->out = room / a->stride + 1;
    if (rounds_up && given && room % a->stride != 0)
        a->out++;
    if (rounds_up && given && (a->out - 1) * a->stride >= a->before + a->in)
        a->out--;
}

/* ONNX Runtime departs from the standard in these, so the file's author may have meant either. */
static void require_agreed_pooling(mgpu_importer *im, const window_axis *a, const char *padding,
                                   bool rounds_up) {
    MGPU_SUPPORTED(im, !mgpu_starts_with(padding, "SAME") || a->dilation == 1 || a->size == 1,
                   "runtimes disagree on auto_pad with dilations; export it with pads");
    const int64_t room = a->in - (a->size - 1) * a->dilation - 1;
    MGPU_SUPPORTED(im, strcmp(padding, "VALID") != 0 || !rounds_up || room % a->stride == 0,
                   "runtimes disagree on auto_pad with ceil_mode; export it with pads");
}

/* `kernel` is NULL for pooling. */
static window window_of(mgpu_call *c, const mgpu_nd *x, const mgpu_nd *kernel) {
    mgpu_importer *im = c->im;
    window w = {.count = x->rank - 2, .images = x->dims[0], .pixels = 1, .places = 1, .taps = 1};
    MGPU_SUPPORTED(im, w.count >= 1 && w.count <= MOST_AXES && x->view.count > 0,
                   "mgpu's windows have one to three dimensions");
    MGPU_SUPPORTED(im, mgpu_nd_type_is_real(x->type),
                   "mgpu's images are of floating-point numbers");
    MGPU_ROWS_APART(im, x->row_axis <= 0);
    mgpu_ints sizes = mgpu_call_ints(c, "kernel_shape", MGPU_NO_INPUT);
    if (kernel)
        sizes = (mgpu_ints){kernel->dims + 2, kernel->rank - 2};
    MGPU_VALID(im, sizes.at, "it lacks its kernel_shape");
    const mgpu_ints strides = mgpu_call_ints(c, "strides", MGPU_NO_INPUT);
    const mgpu_ints dilations = mgpu_call_ints(c, "dilations", MGPU_NO_INPUT);
    const mgpu_ints pads = mgpu_call_ints(c, "pads", MGPU_NO_INPUT);
    const char *padding = mgpu_call_text(c, "auto_pad", "NOTSET");
    const bool rounds_up = !kernel && mgpu_call_int(c, "ceil_mode", 0);
    for (int i = 0; i < w.count; i++) {
        window_axis *a = &w.axes[i];
        *a = (window_axis){.in = x->dims[2 + i],
                           .size = entry(im, sizes, w.count, i, 1),
                           .stride = entry(im, strides, w.count, i, 1),
                           .dilation = entry(im, dilations, w.count, i, 1),
                           .before = entry(im, pads, 2 * w.count, i, 0),
                           .after = entry(im, pads, 2 * w.count, w.count + i, 0)};
        place_axis(im, a, padding, rounds_up);
        if (!kernel)
            require_agreed_pooling(im, a, padding, rounds_up);
        w.pixels *= a->in;
        w.places = mgpu_size_mul(w.places, a->out);
        w.taps = mgpu_size_mul(w.taps, a->size);
    }
    mgpu_nd_check_shape(im, (int64_t[]){w.images, w.places, w.taps, x->dims[1]}, 4);
    return w;
}

/* Whether it is a window of mgpu's, with this padding on every side. */
static bool is_square(const window *w, int64_t pad) {
    bool is_so = w->count == 2 && w->images == 1;
    for (const window_axis *a = w->axes; a < w->axes + w->count; a++)
        is_so &= a->size == w->axes->size && a->stride == w->axes->stride && a->dilation == 1 &&
                 a->size <= a->in && a->before == pad &&
                 a->out == (a->in + 2 * pad - a->size) / a->stride + 1;
    return is_so;
}

enum { IN_PADDING = -1, PAST_PADDING = -2 };

static int64_t pixel_at(const window *w, int64_t place, int64_t tap) {
    int64_t pixel = 0, step = 1;
    bool is_padding = false;
    for (int i = w->count - 1; i >= 0; i--) {
        const window_axis *a = &w->axes[i];
        const int64_t at = place % a->out * a->stride + tap % a->size * a->dilation - a->before;
        if (at >= a->in + a->after)
            return PAST_PADDING;
        is_padding |= at < 0 || at >= a->in;
        pixel += is_padding ? 0 : at * step;
        place /= a->out, tap /= a->size, step *= a->in;
    }
    return is_padding ? IN_PADDING : pixel;
}

/* The pixel of each tap of each place, or -1. */
static int64_t *pixels_of(mgpu_importer *im, const window *w) {
    mgpu_importer_spend(im, 16 * w->places * w->taps);
    int64_t *pixels = MGPU_NEW(im, int64_t, (w->places * w->taps));
    for (int64_t i = 0; i < w->places * w->taps; i++)
        pixels[i] = mgpu_max(IN_PADDING, pixel_at(w, i / w->taps, i % w->taps));
    return pixels;
}

/* [images, channels, pixels], with no mark of the rows. */
static mgpu_nd flat(const mgpu_nd *x) {
    return (mgpu_nd){
        x->type, 3, {x->dims[0], x->dims[1], mgpu_nd_span(x, 2, x->rank)}, MGPU_NO_AXIS, x->view};
}

static mgpu_nd swap_last_axes(mgpu_importer *im, mgpu_nd x) {
    return mgpu_nd_transpose(im, x, (int[]){0, 2, 1});
}

/* [images, channels, places * taps], with zeros for the padding. */
static mgpu_nd patches(mgpu_importer *im, mgpu_nd x, const window *w, const int64_t *pixels) {
    return mgpu_nd_take(im, x, 2, pixels, w->places * w->taps,
                        mgpu_view_at(mgpu_nd_number(im, 0).view, 0));
}

/* From a view of [images, places, channels] to [images, channels, places]. */
static mgpu_nd channels_first(mgpu_importer *im, mgpu_view y, const window *w) {
    const mgpu_nd last = {.rank = 3,
                          .dims = {w->images, w->places, y.count / w->images / w->places},
                          .row_axis = MGPU_NO_AXIS,
                          .view = y};
    return swap_last_axes(im, last);
}

static mgpu_nd result_of(mgpu_nd x, mgpu_view y, const window *w) {
    x.view = y;
    x.dims[1] = y.count / w->images / w->places;
    for (int i = 0; i < w->count; i++)
        x.dims[2 + i] = w->axes[i].out;
    return x;
}

/* `term` gives the kind and any kernel. */
static mgpu_nd slide(mgpu_importer *im, mgpu_term term, mgpu_nd x, const window *w,
                     int64_t channels) {
    term.cols = mgpu_size_mul(w->places, channels);
    term.in[MGPU_X] = swap_last_axes(im, x).view;
    term.image = (mgpu_image_shape){w->axes[0].in, w->axes[1].in, (int)x.dims[1]};
    term.size = (int)w->axes->size;
    term.stride = (int)w->axes->stride;
    term.is_padded = w->axes->before > 0;
    return channels_first(im, mgpu_term_add(im, term), w);
}

/* Of one group: x is flat, and the weights are [filters, channels, taps]. */
static mgpu_nd convolve(mgpu_importer *im, mgpu_nd x, mgpu_nd weights, const window *w) {
    const mgpu_view kernel = mgpu_nd_transpose(im, weights, (int[]){2, 1, 0}).view;
    const int64_t size = w->axes->size;
    if (is_square(w, 0) || (size % 2 == 1 && is_square(w, size / 2))) {
        const mgpu_term term = {
            .kind = MGPU_TERM_CONV, .in[MGPU_KERNEL] = kernel, .is_trained = true};
        return slide(im, term, x, w, weights.dims[0]);
    }
    const mgpu_view rows = swap_last_axes(im, patches(im, x, w, pixels_of(im, w))).view;
    return channels_first(im, mgpu_term_product(im, rows, w->taps * x.dims[1], kernel, true), w);
}

static mgpu_nd conv(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0), weights = mgpu_call_constant(c, 1);
    const window w = window_of(c, &x, &weights);
    const int64_t groups = mgpu_call_int(c, "group", 1), channels = weights.dims[1];
    MGPU_VALID(im,
               groups >= 1 && weights.view.count > 0 &&
                   mgpu_size_mul(groups, channels) == x.dims[1] && weights.dims[0] % groups == 0,
               "its weights do not suit its input");
    mgpu_nd *parts = MGPU_NEW(im, mgpu_nd, groups);
    for (int64_t g = 0, filters = weights.dims[0] / groups; g < groups; g++)
        parts[g] = convolve(im, mgpu_nd_slice(im, flat(&x), 1, g * channels, 1, channels),
                            mgpu_nd_slice(im, flat(&weights), 0, g * filters, 1, filters), &w);
    const mgpu_nd y = result_of(x, mgpu_nd_concat(im, parts, groups, 1).view, &w);
    if (!mgpu_call_has(c, 2))
        return y;
    mgpu_nd bias = mgpu_call_constant(c, 2);
    MGPU_VALID(im, bias.rank == 1 && bias.dims[0] == y.dims[1],
               "its bias does not suit its weights");
    while (bias.rank < y.rank - 1)
        bias = mgpu_nd_insert_axis(im, bias, 1);
    return mgpu_nd_trained(im, MGPU_FUNCTION_add, y, bias);
}

/* Padding repeats a pixel of its window, which leaves the maximum as it is. */
static mgpu_nd max_pool(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const window w = window_of(c, &x, NULL);
    mgpu_call_attribute(c, "storage_order"); /* of the second output */
    if (is_square(&w, 0))
        return result_of(
            x, slide(im, (mgpu_term){.kind = MGPU_TERM_POOL}, flat(&x), &w, x.dims[1]).view, &w);
    int64_t *pixels = pixels_of(im, &w);
    for (int64_t *taps = pixels; taps < pixels + w.places * w.taps; taps += w.taps) {
        int64_t real = IN_PADDING;
        for (int64_t i = 0; i < w.taps; i++)
            real = mgpu_max(real, taps[i]);
        MGPU_SUPPORTED(im, real >= 0, "a window holds nothing but padding");
        for (int64_t i = 0; i < w.taps; i++)
            taps[i] = taps[i] < 0 ? real : taps[i];
    }
    return result_of(
        x, mgpu_term_row(im, MGPU_ROW_MAX, patches(im, flat(&x), &w, pixels).view, w.taps), &w);
}

static mgpu_nd average_pool(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = mgpu_call_input(c, 0);
    const window w = window_of(c, &x, NULL);
    const int64_t least = mgpu_call_int(c, "count_include_pad", 0) ? IN_PADDING : 0;
    const mgpu_view rows = patches(im, flat(&x), &w, pixels_of(im, &w)).view;
    double *counts = MGPU_NEW(im, double, w.places);
    for (int64_t i = 0; i < w.places * w.taps; i++)
        counts[i / w.taps] += pixel_at(&w, i / w.taps, i % w.taps) >= least;
    for (int64_t i = 0; i < w.places; i++) {
        MGPU_SUPPORTED(im, counts[i] > 0, "a window holds nothing but padding");
        MGPU_SUPPORTED(
            im, least == 0 || counts[i] == (double)w.taps,
            "runtimes disagree on a window that passes the padding and counts it; export "
            "it without ceil_mode, or without count_include_pad");
    }
    const mgpu_nd sums = result_of(x, mgpu_term_row(im, MGPU_ROW_SUM, rows, w.taps), &w);
    const mgpu_nd divisors = mgpu_nd_list(im, x.type, counts, w.places);
    return result_of(x, mgpu_nd_binary(im, MGPU_FUNCTION_div, flat(&sums), divisors).view, &w);
}

const mgpu_operator mgpu_window_operators[] = {
    {"Conv", conv, 3, 0}, {"MaxPool", max_pool, 1, 0}, {"AveragePool", average_pool, 1, 0}, {0}};
