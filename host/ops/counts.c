/* The public operations that count values: zeros, histograms, and precision and recall. */
#include <inttypes.h>

#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/ops/checks.h"
#include "kernels/cpu/float_mode.h"
#include "kernels/statistics.h"

/* ---- Handing the values to a back end ---- */

static bool is_one_run(mgpu_matrix m) {
    return m.row_stride == mgpu_size_mul(m.cols, m.col_stride);
}

static mgpu_matrix as_one_row(mgpu_matrix m) {
    return (mgpu_matrix){m.data, m.type, 1, m.rows * m.cols, 0, m.col_stride};
}

/* Counts do not depend on the order of the values, so the kernels get the longest and densest rows
 * that the strides allow. `beside` has the shape of x, and keeps in step with it. */
static void lengthen_rows(mgpu_matrix *x, mgpu_matrix *beside) {
    if (x->cols == 1 || (x->rows > 1 && x->col_stride > 1 && x->row_stride < x->col_stride)) {
        *x = mgpu_matrix_transposed(*x);
        *beside = mgpu_matrix_transposed(*beside);
    }
    if (is_one_run(*x) && is_one_run(*beside)) {
        *x = as_one_row(*x);
        *beside = as_one_row(*beside);
    }
}

static mgpu_matrix with_long_rows(mgpu_matrix x) {
    mgpu_matrix same = x;
    lengthen_rows(&x, &same);
    return x;
}

/* A matrix goes to the kernels in pieces of up to MGPU_MOST_COUNTED values: whole rows, or parts of
 * one. An empty matrix is one piece. Sets `piece` to number `index`, if there is one. */
static bool take_piece(mgpu_matrix m, int64_t index, mgpu_matrix *piece) {
    const int64_t cols = mgpu_min(m.cols, MGPU_MOST_COUNTED);
    *piece = (mgpu_matrix){m.data, m.type, 0, cols, m.row_stride, m.col_stride};
    if (m.rows == 0 || m.cols == 0)
        return index == 0;
    const int64_t rows = MGPU_MOST_COUNTED / cols;
    const int64_t across = mgpu_ceil_div(m.cols, cols);
    const int64_t row = index / across * rows, col = index % across * cols;
    if (row >= m.rows)
        return false;
    piece->data =
        (char *)m.data + (row * m.row_stride + col * m.col_stride) * mgpu_dtype_size(m.type);
    piece->rows = mgpu_min(rows, m.rows - row);
    piece->cols = mgpu_min(cols, m.cols - col);
    return true;
}

/* ---- Zeros ---- */

mgpu_status mgpu_count_zeros(mgpu_device *device, mgpu_matrix x, mgpu_zero_counts *counts,
                             bool accumulate) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(counts);
    MGPU_TRY(mgpu_matrix_check("x", &x, MGPU_ROLE_VALUES));
    MGPU_TRY(mgpu_reach_check(device, "counts", counts));
    x = with_long_rows(x);
    mgpu_count_zeros_args args = {.counts = counts, .accumulate = accumulate};
    for (int64_t i = 0; take_piece(x, i, &args.x); i++, args.accumulate = true)
        MGPU_TRY(device->backend->count_zeros(device, &args));
    return MGPU_OK;
}

/* ---- Histograms ---- */

static const mgpu_histogram_options histogram_defaults = {.size = sizeof histogram_defaults,
                                                          .high = 1};

void mgpu_histogram_options_init(mgpu_histogram_options *options, size_t size) {
    mgpu_options_init(options, size, &histogram_defaults);
}

mgpu_status mgpu_histogram_scratch_size(const mgpu_device *device, int64_t *bytes) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(bytes);
    *bytes = device->backend->histogram_scratch_size(device);
    return MGPU_OK;
}

static mgpu_status read_histogram_options(const mgpu_histogram_options *options,
                                          mgpu_histogram_options *o, mgpu_buckets *buckets) {
    *o = histogram_defaults;
    MGPU_TRY(mgpu_options_read(o, options, "mgpu_histogram_options"));
    MGPU_TRY(mgpu_count_check("scratch_bytes", o->scratch_bytes));
    MGPU_REQUIRE(o->buckets >= 0 && o->buckets <= MGPU_MAX_BUCKETS,
                 "buckets is %d, but must be from 1 to %d, or 0 for TensorFlow's", o->buckets,
                 MGPU_MAX_BUCKETS);
    MGPU_REQUIRE(o->buckets > 0 || !o->limits,
                 "limits is given, but buckets is 0: set it to the number of limits");
    const mgpu_bucket_kind kind = o->limits    ? MGPU_BUCKETS_GIVEN
                                  : o->buckets ? MGPU_BUCKETS_EVEN
                                               : MGPU_BUCKETS_DEFAULT;
    MGPU_REQUIRE(kind != MGPU_BUCKETS_EVEN ||
                     (o->low >= -FLT_MAX && o->low < o->high && o->high <= FLT_MAX),
                 "low is %g and high is %g, but low must be the lesser, and both within +-%g",
                 o->low, o->high, (double)FLT_MAX);
    *buckets = (mgpu_buckets){kind, o->buckets ? o->buckets : MGPU_DEFAULT_BUCKETS, o->low, o->high,
                              o->limits};
    return MGPU_OK;
}

mgpu_status mgpu_histogram(mgpu_device *device, mgpu_matrix x, int64_t *counts,
                           mgpu_histogram_sums *sums, const mgpu_histogram_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(counts);
    MGPU_REQUIRE_POINTER(sums);
    mgpu_histogram_options o;
    mgpu_buckets buckets;
    MGPU_TRY(read_histogram_options(options, &o, &buckets));
    MGPU_TRY(mgpu_matrix_check("x", &x, MGPU_ROLE_VALUES));
    MGPU_TRY(mgpu_scratch_check(o.scratch, o.scratch_bytes,
                                device->backend->histogram_scratch_size(device)));
    MGPU_TRY(mgpu_reach_check(device, "counts", counts));
    MGPU_TRY(mgpu_reach_check(device, "sums", sums));
    MGPU_TRY(mgpu_reach_check(device, "limits", o.limits));
    x = with_long_rows(x);
    mgpu_histogram_args args = {x, buckets, counts, sums, o.accumulate, o.scratch};
    for (int64_t i = 0; take_piece(x, i, &args.x); i++, args.accumulate = true)
        MGPU_TRY(device->backend->histogram(device, &args));
    return MGPU_OK;
}

static void list_default_limits(double *limits) {
    double *zero = &limits[MGPU_ZERO_BUCKET - 1], limit = MGPU_LEAST_LIMIT;
    *zero = 0;
    for (int i = 1; i <= MGPU_TOP_RANK + 1; i++) {
        zero[i] = i <= MGPU_TOP_RANK ? limit : DBL_MAX;
        zero[-i] = -zero[i];
        limit *= MGPU_LIMIT_RATIO;
    }
}

mgpu_status mgpu_histogram_limits(const mgpu_histogram_options *options, double *limits) {
    MGPU_REQUIRE_POINTER(limits);
    mgpu_histogram_options o;
    mgpu_buckets buckets;
    MGPU_TRY(read_histogram_options(options, &o, &buckets));
    MGPU_REQUIRE(!o.limits, "the options bring their own limits: use those");
    const float_mode saved = float_mode_enter(); /* to round as the kernels do */
    if (buckets.kind == MGPU_BUCKETS_DEFAULT)
        list_default_limits(limits);
    else
        for (int i = 0; i < buckets.count; i++)
            limits[i] = mgpu_even_limit(&buckets, i);
    float_mode_leave(saved);
    return MGPU_OK;
}

/* ---- Precision and recall ---- */

static const mgpu_pr_options pr_defaults = {.size = sizeof pr_defaults};

void mgpu_pr_options_init(mgpu_pr_options *options, size_t size) {
    mgpu_options_init(options, size, &pr_defaults);
}

mgpu_status mgpu_thresholds_check(int thresholds) {
    MGPU_REQUIRE(thresholds >= 2 && thresholds <= MGPU_MAX_BUCKETS,
                 "thresholds is %d, but must be from 2 to %d", thresholds, MGPU_MAX_BUCKETS);
    return MGPU_OK;
}

/* Leaves the two in one shape, as the kernels take them. */
static mgpu_status pair_up(mgpu_pr_kind kind, mgpu_matrix *predictions, mgpu_matrix *labels) {
    MGPU_REQUIRE(kind >= MGPU_PR_PROBABILITIES && kind <= MGPU_PR_CLASSES,
                 "unknown kind of precision-recall curve %d", (int)kind);
    MGPU_TRY(mgpu_matrix_check("predictions", predictions, MGPU_ROLE_VALUES));
    MGPU_TRY(mgpu_matrix_check_shape("labels", labels, MGPU_ROLE_LABELS, predictions->rows,
                                     kind == MGPU_PR_CLASSES ? 1 : predictions->cols));
    if (kind != MGPU_PR_CLASSES) {
        lengthen_rows(predictions, labels);
        return MGPU_OK;
    }
    MGPU_REQUIRE(predictions->cols >= 1 && predictions->cols <= MGPU_MOST_COUNTED,
                 "predictions has %" PRId64 " columns, but the classes must number from 1 to %d",
                 predictions->cols, MGPU_MOST_COUNTED);
    labels->cols = predictions->cols;
    labels->col_stride = 0;
    return MGPU_OK;
}

mgpu_status mgpu_pr_count(mgpu_device *device, mgpu_matrix predictions, mgpu_matrix labels,
                          int thresholds, int64_t *counts, const mgpu_pr_options *options) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(counts);
    mgpu_pr_options o = pr_defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_pr_options"));
    MGPU_TRY(mgpu_thresholds_check(thresholds));
    MGPU_TRY(pair_up(o.kind, &predictions, &labels));
    MGPU_TRY(mgpu_reach_check(device, "counts", counts));
    mgpu_pr_count_args args = {o.kind, predictions, labels, thresholds, counts, o.accumulate};
    for (int64_t i = 0; take_piece(predictions, i, &args.predictions); i++) {
        take_piece(labels, i, &args.labels);
        MGPU_TRY(device->backend->pr_count(device, &args));
        args.accumulate = true;
    }
    return MGPU_OK;
}

static float share_of(double part, double rest) {
    return part > 0 ? (float)(part / (part + rest)) : 0;
}

mgpu_status mgpu_pr_curve(const int64_t *counts, int thresholds, float *curve) {
    MGPU_REQUIRE_POINTER(counts);
    MGPU_REQUIRE_POINTER(curve);
    MGPU_TRY(mgpu_thresholds_check(thresholds));
    const int64_t *falses = counts, *trues = counts + thresholds;
    double tp = 0, fp = 0, tn = 0, fn = 0; /* exact up to 2^53 */
    for (int i = 0; i < thresholds; i++) {
        tp += (double)trues[i];
        fp += (double)falses[i];
    }
    for (int i = 0; i < thresholds; i++) {
        const float column[MGPU_PR_CURVE_ROWS] = {(float)tp, (float)fp,        (float)tn,
                                                  (float)fn, share_of(tp, fp), share_of(tp, fn)};
        for (int row = 0; row < MGPU_PR_CURVE_ROWS; row++)
            curve[row * thresholds + i] = column[row];
        tp -= (double)trues[i];
        fn += (double)trues[i];
        fp -= (double)falses[i];
        tn += (double)falses[i];
    }
    return MGPU_OK;
}
