/* Class labels: which values are labels, and how many classes they imply. Messages count rows
 * from 0, and name the file as `path`. */
#ifndef MGPU_TOOLS_DATAFILES_LABELS_H
#define MGPU_TOOLS_DATAFILES_LABELS_H

#include "host/core/log.h"
#include "host/formats/array.h"

/* Requires one whole number from 0 a row. Bytes stay bytes, and other types become I32. */
mgpu_status mgpu_labels_convert(mgpu_array *labels, const char *path);

/* The greatest label plus one. Refuses a count that most likely comes from a stray value, and warns
 * of classes that have no row. The labels have been converted, and there is at least one. */
mgpu_status mgpu_labels_count_classes(const mgpu_array *labels, const char *path,
                                      const mgpu_logger *logger, int64_t *classes);

/* The most classes that so many different labels can mean, without one being a stray. */
int64_t mgpu_labels_most_classes(int64_t labels_in_use);

/* If fewer than the `count` classes are in use. */
void mgpu_labels_warn_of_gaps(const char *path, int64_t count, int64_t in_use, int64_t first_unused,
                              const mgpu_logger *logger);

mgpu_status mgpu_labels_check_range(const mgpu_array *labels, const char *path, int64_t classes);

#endif
