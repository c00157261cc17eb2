/* An event log, as the code that makes summaries sees it. A summary takes three calls: `begin`
 * checks its tag and step, `room` gives device memory for its result, and `add` lists it. */
#ifndef MGPU_HOST_SUMMARY_EVENTS_H
#define MGPU_HOST_SUMMARY_EVENTS_H

#include "host/core/image.h"
#include "host/ops/checks.h"
#include "host/summary/event_writer.h"
#include "mgpu/events.h"

enum { MGPU_MAX_SCOPES = 64 };

struct mgpu_events {
    mgpu_device *device;
    mgpu_event_writer writer;
    mgpu_entries pending; /* all of one step; their results are still on the device */
    int64_t first_step;
    bool is_silent; /* of a rank other than 0: nothing is ever listed */
    bool warned_of_disk, warned_of_values;

    char *results; /* device memory */
    int64_t capacity, used;
    mgpu_histogram_options histogram; /* with its scratch memory */

    char scope[MGPU_TAG_BYTES]; /* "", or with a '/' at its end */
    size_t outer_lengths[MGPU_MAX_SCOPES];
    int depth;

    mgpu_buffer means, members; /* scalars.c's */
    struct json_t *mean_places; /* by tag */
    struct json_t *output_tags; /* optional: a list of their last parts, for scores.c */
    struct json_t *member_tags; /* each with the last number that was added to it */
};

typedef struct mgpu_tag {
    char text[MGPU_TAG_BYTES];
} mgpu_tag;

/* The tag as the log will have it, with its scopes. */
mgpu_status mgpu_events_tag(const mgpu_events *events, const char *given, mgpu_tag *tag);

/* Commits what is pending if that is of another step. */
mgpu_status mgpu_events_go_to(mgpu_events *events, int64_t step);

/* Both of those, for a public call's arguments. */
mgpu_status mgpu_events_begin(mgpu_events *events, const char *given, int64_t step, mgpu_tag *tag);

/* Memory for a result, and after it `spare_bytes` that last only until the next call. It may
 * commit. `result` is aligned to 16 bytes, and so is `spare`, which may be NULL. */
mgpu_status mgpu_events_room(mgpu_events *events, const mgpu_tag *tag, int64_t bytes,
                             int64_t spare_bytes, void **result, void **spare);

/* Lists an entry, with its `result` in that room or NULL, under the tag that the format makes. One
 * that leaves nothing to wait for goes to the event writer at once. */
mgpu_status mgpu_events_add(mgpu_events *events, mgpu_entry entry, const void *result,
                            const char *format, ...) MGPU_PRINTF(4, 5);

/* Lists a record that is encoded already, and frees it. */
mgpu_status mgpu_events_add_record(mgpu_events *events, mgpu_buffer *record);

/* The same for an event, which gets the present time. */
mgpu_status mgpu_events_add_event(mgpu_events *events, Mgpu__Tf__Event *event);

/* That a model, on `device`, can be summed up in this log. */
mgpu_status mgpu_events_device_check(const mgpu_events *events, const mgpu_device *device);

/* That an image of this shape can be shown, and has that many values. */
mgpu_status mgpu_image_check(const char *what, mgpu_image_shape shape, int64_t values);

#endif
