/* Histograms, counts and images, computed on the device so that only a small result leaves it.
 *
 *     void *counts;
 *     mgpu_device_alloc(device, sizeof(mgpu_zero_counts), &counts);
 *     mgpu_count_zeros(device, outputs, counts, false);
 *     mgpu_zero_counts found;
 *     mgpu_device_copy(device, &found, counts, sizeof found);
 *
 * These operations follow the conventions of mgpu/ops.h, with two differences: an input may have
 * any strides, and every device reads MGPU_BF16. Counts are exact. As in TensorFlow, -0 and
 * denormal values are taken for 0. The calls that take no device work on host memory. */
#ifndef MGPU_STATISTICS_H
#define MGPU_STATISTICS_H

#include "mgpu/device.h"
#include "mgpu/matrix.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MGPU_DEFAULT_BUCKETS = 1551, /* TensorFlow's */
    MGPU_MAX_BUCKETS = 4096      /* of a histogram, and thresholds of a curve */
};

/* ---- The fraction of zeros ---- */

/* The fraction is zeros / values. NaN is a value, and no zero. */
typedef struct mgpu_zero_counts {
    int64_t zeros, values;
} mgpu_zero_counts;

/* x is MGPU_F32 or MGPU_BF16. With `accumulate` the call adds to `counts`. */
MGPU_API mgpu_status mgpu_count_zeros(mgpu_device *device, mgpu_matrix x, mgpu_zero_counts *counts,
                                      bool accumulate);

/* ---- Histograms ----
 *
 * Each bucket has an upper limit. A finite value goes to the first bucket whose limit is greater,
 * or to the last if there is none. TensorFlow's limits are 0, +-DBL_MAX, and +-1e-12 times the
 * powers of 1.1 up to 1e20. */

/* NaN and the infinities count in `non_finite` alone. So the fraction of zeros is
 * zeros / (count + non_finite). */
typedef struct mgpu_histogram_sums {
    int64_t count; /* of finite values, zeros included */
    int64_t zeros, non_finite;
    double min, max; /* DBL_MAX and -DBL_MAX while the count is 0 */
    double sum, sum_squares;
} mgpu_histogram_sums;

typedef struct mgpu_histogram_options {
    size_t size;
    /* 0: TensorFlow's MGPU_DEFAULT_BUCKETS. Else up to MGPU_MAX_BUCKETS, with `limits` if it is
     * given, and otherwise of even width from `low` to `high`. */
    int buckets;
    double low, high;     /* 0, 1 */
    const double *limits; /* NULL; else device memory: [buckets], ascending */
    bool accumulate;      /* false: overwrite the results; true: add to an earlier call's */
    /* NULL; else at least mgpu_histogram_scratch_size() bytes, aligned to 16. A GPU needs it to
     * spread a large array over more than one multiprocessor. Calls that may run at the same time
     * need one each. */
    void *scratch;
    int64_t scratch_bytes;
} mgpu_histogram_options;

MGPU_API void mgpu_histogram_options_init(mgpu_histogram_options *options, size_t size);

/* Enough for any array and any buckets. It may be 0. */
MGPU_API mgpu_status mgpu_histogram_scratch_size(const mgpu_device *device, int64_t *bytes);

/* x is MGPU_F32 or MGPU_BF16, and is read once. `counts` has an element for each bucket. */
MGPU_API mgpu_status mgpu_histogram(mgpu_device *device, mgpu_matrix x, int64_t *counts,
                                    mgpu_histogram_sums *sums,
                                    const mgpu_histogram_options *options);

/* Gives each bucket's limit, for options that bring no `limits` of their own. */
MGPU_API mgpu_status mgpu_histogram_limits(const mgpu_histogram_options *options, double *limits);

/* ---- Precision and recall ----
 *
 * With n thresholds, a probability p is clamped to [0, 1] and goes to the bucket floor(p (n - 1)).
 * NaN goes to none. Predictions are MGPU_F32 or MGPU_BF16, and labels MGPU_U8 or MGPU_I32. */

typedef enum mgpu_pr_kind {
    /* One curve. The labels are shaped as the predictions, and are true unless 0. */
    MGPU_PR_PROBABILITIES = 0,
    /* The same with p = sigmoid(prediction), whose last bits depend on the device. */
    MGPU_PR_LOGITS = 1,
    /* A curve for each column of probabilities. The labels are [rows, 1], and name the column that
     * is true; a label that is no column is false for all. */
    MGPU_PR_CLASSES = 2
} mgpu_pr_kind;

typedef struct mgpu_pr_options {
    size_t size;
    mgpu_pr_kind kind; /* MGPU_PR_PROBABILITIES */
    bool accumulate;   /* false: overwrite the counts; true: add to them */
} mgpu_pr_options;

MGPU_API void mgpu_pr_options_init(mgpu_pr_options *options, size_t size);

/* `counts` is [curves, 2, thresholds]: each bucket's false labels, then each bucket's true ones.
 * `thresholds` is from 2 to MGPU_MAX_BUCKETS. */
MGPU_API mgpu_status mgpu_pr_count(mgpu_device *device, mgpu_matrix predictions, mgpu_matrix labels,
                                   int thresholds, int64_t *counts, const mgpu_pr_options *options);

enum { MGPU_PR_CURVE_ROWS = 6 };

/* From one curve's counts, [2, thresholds], the [MGPU_PR_CURVE_ROWS, thresholds] that TensorBoard
 * draws: true positives, false positives, true negatives, false negatives, precision and recall.
 * 0 / 0 gives 0. */
MGPU_API mgpu_status mgpu_pr_curve(const int64_t *counts, int thresholds, float *curve);

/* ---- Images ----
 *
 * An image is a row of a matrix of MGPU_U8, MGPU_F32 or MGPU_BF16, in height-width-channel order.
 * So mgpu_matrix_transposed() of a first layer's weights has an image for each unit. */

typedef struct mgpu_image_shape {
    int64_t height, width;
    int channels; /* 1, 3 or 4, for an image that is to be shown */
} mgpu_image_shape;

/* Tiles the first down * across images, row by row. Fewer images than that are an error. `montage`
 * is row-major, of the images' type, and [down * height, across * width * channels]. */
MGPU_API mgpu_status mgpu_montage(mgpu_device *device, mgpu_matrix images, mgpu_image_shape shape,
                                  int64_t down, int64_t across, mgpu_matrix montage);

/* Scales each image to bytes on its own, as TensorFlow's image summaries do. With no negative
 * value, 0 stays 0 and the largest goes to 255; otherwise 0 goes to 128 and the largest magnitude
 * 127 from there. Results are truncated. A pixel with a non-finite channel is left out of that, and
 * takes the first channels of (255, 0, 0, 255). Bytes are copied as they are.
 *
 * `pixels` is row-major MGPU_U8, and shaped as `images`. A montage with no gaps is one image:
 * pass it as a matrix of one row. A GPU gives each image one multiprocessor. */
MGPU_API mgpu_status mgpu_image_pixels(mgpu_device *device, mgpu_matrix images, int channels,
                                       mgpu_matrix pixels);

#ifdef __cplusplus
}
#endif
#endif
