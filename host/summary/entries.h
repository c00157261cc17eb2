/* Summaries on their way to the log, and their encoding as events. */
#ifndef MGPU_HOST_SUMMARY_ENTRIES_H
#define MGPU_HOST_SUMMARY_ENTRIES_H

#include "host/core/buffer.h"
#include "host/formats/tensorflow/events.pb-c.h"
#include "mgpu/statistics.h"

/* The comments say what the entry's result is. */
typedef enum mgpu_entry_kind {
    MGPU_ENTRY_RECORD,        /* none: its text is a whole record */
    MGPU_ENTRY_SCALAR,        /* none */
    MGPU_ENTRY_DEVICE_SCALAR, /* a float */
    MGPU_ENTRY_HISTOGRAM,     /* a mgpu_histogram_result */
    MGPU_ENTRY_LAYER,         /* the same */
    MGPU_ENTRY_IMAGE,         /* pixels */
    MGPU_ENTRY_PR_CURVE       /* the counts of one curve */
} mgpu_entry_kind;

typedef struct mgpu_histogram_result {
    int64_t counts[MGPU_DEFAULT_BUCKETS];
    mgpu_histogram_sums sums;
} mgpu_histogram_result;

typedef struct mgpu_entry {
    mgpu_entry_kind kind;
    int64_t step;
    double wall_time;
    size_t text, result; /* offsets in its mgpu_entries; the text is the tag */
    union {
        double value;
        mgpu_image_shape shape;
        int thresholds;
    };
} mgpu_entry;

/* All that one wait for the device gave. Zeroed, it is empty. */
typedef struct mgpu_entries {
    mgpu_buffer list; /* of mgpu_entry */
    mgpu_buffer texts, results;
} mgpu_entries;

enum { MGPU_TAG_BYTES = 1024 };

static inline size_t mgpu_entries_count(const mgpu_entries *entries) {
    return entries->list.bytes / sizeof(mgpu_entry);
}

static inline const mgpu_entry *mgpu_entry_at(const mgpu_entries *entries, size_t i) {
    return (const mgpu_entry *)entries->list.data + i;
}

/* Adds each entry's events to `records`. `limits` are the default buckets'. */
void mgpu_entries_encode(const mgpu_entries *entries, const double *limits, mgpu_buffer *records);

void mgpu_entries_free(mgpu_entries *entries);

/* Adds the record of a tensor for one of TensorBoard's plugins. `content` may be NULL. Of `at`, the
 * step and the time are used. */
void mgpu_encode_tensor(const mgpu_entry *at, const char *tag, Mgpu__Tf__Tensor *tensor,
                        const char *plugin, const ProtobufCMessage *content, mgpu_buffer *records);

#endif
