#include "tools/datafiles/labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "tools/datafiles/values.h"

/* A few rows of a small problem may miss most classes. Past that, a label such as 255 for
 * "unknown" among ten classes is a mistake, and would make a model with 256 outputs. */
enum { CLASSES_ALWAYS_ALLOWED = 16, CLASSES_PER_LABEL_IN_USE = 4 };

#define OUT_OF_RANGE(path, row, label, format, ...)                                                \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s: the label %.15g in row %" PRId64 " is out of range: " format,  \
              path, (double)(label), row, __VA_ARGS__)

mgpu_status mgpu_labels_convert(mgpu_array *labels, const char *path) {
    const int64_t rows = labels->shape[0];
    if (mgpu_array_count(labels) != rows)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has the shape %s, but classes need one label a row; check that it is "
                         "the labels file, or regress on it",
                         path, mgpu_array_shape_text(labels).text);
    if (labels->type == MGPU_ELEMENT_U8)
        return MGPU_OK;
    for (int64_t row = 0; row < rows; row++) {
        const double label = mgpu_array_get(labels, row);
        if (!(label >= 0 && label <= INT32_MAX && label == floor(label)))
            return OUT_OF_RANGE(path, row, label, "%s; correct it, or regress on these values",
                                "classes are whole numbers from 0");
    }
    MGPU_TRY(mgpu_values_cast(labels, path, MGPU_ELEMENT_I32));
    labels->rank = 1;
    return MGPU_OK;
}

static int64_t label_at(const mgpu_array *labels, int64_t row) {
    return (int64_t)mgpu_array_get(labels, row);
}

static int64_t row_of_greatest(const mgpu_array *labels) {
    int64_t best = 0;
    for (int64_t row = 1; row < labels->shape[0]; row++)
        if (label_at(labels, row) > label_at(labels, best))
            best = row;
    return best;
}

/* Counts the different labels below `limit`, and finds the first number that is not one. */
static mgpu_status count_in_use(const mgpu_array *labels, int64_t limit, int64_t *in_use,
                                int64_t *first_unused) {
    bool *seen = calloc((size_t)limit + 1, sizeof *seen);
    if (!seen)
        return MGPU_OUT_OF_MEMORY("counting the classes");
    *in_use = 0;
    for (int64_t row = 0; row < labels->shape[0]; row++) {
        const int64_t label = label_at(labels, row);
        if (label < limit && !seen[label]) {
            seen[label] = true;
            ++*in_use;
        }
    }
    for (*first_unused = 0; seen[*first_unused];)
        ++*first_unused;
    free(seen);
    return MGPU_OK;
}

int64_t mgpu_labels_most_classes(int64_t labels_in_use) {
    return mgpu_max(CLASSES_ALWAYS_ALLOWED, CLASSES_PER_LABEL_IN_USE * labels_in_use);
}

void mgpu_labels_warn_of_gaps(const char *path, int64_t count, int64_t in_use, int64_t first_unused,
                              const mgpu_logger *logger) {
    if (in_use < count)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "%s has no row for %" PRId64 " of the classes 0 to %" PRId64
                 ", such as class %" PRId64,
                 path, count - in_use, count - 1, first_unused);
}

mgpu_status mgpu_labels_count_classes(const mgpu_array *labels, const char *path,
                                      const mgpu_logger *logger, int64_t *classes) {
    const int64_t row = row_of_greatest(labels), count = label_at(labels, row) + 1;
    if (count == 1)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s: every label is 0; classifying needs at least two classes", path);
    int64_t in_use, first_unused;
    MGPU_TRY(count_in_use(labels, mgpu_min(count, mgpu_labels_most_classes(labels->shape[0])),
                          &in_use, &first_unused));
    if (count > mgpu_labels_most_classes(in_use))
        return OUT_OF_RANGE(path, row, count - 1,
                            "it implies %" PRId64 " classes, and most of them have no row; "
                            "correct it, or number the classes from 0 without gaps",
                            count);
    mgpu_labels_warn_of_gaps(path, count, in_use, first_unused, logger);
    *classes = count;
    return MGPU_OK;
}

mgpu_status mgpu_labels_check_range(const mgpu_array *labels, const char *path, int64_t classes) {
    for (int64_t row = 0; row < labels->shape[0]; row++)
        if (label_at(labels, row) >= classes)
            return OUT_OF_RANGE(path, row, label_at(labels, row),
                                "the training set has the classes 0 to %" PRId64 "; correct it",
                                classes - 1);
    return MGPU_OK;
}
