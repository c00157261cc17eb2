/* Scalars: one at a time, as means, and as the members of a collection. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "host/formats/json.h"
#include "host/ops/checks.h"
#include "host/summary/events.h"

typedef struct mean {
    mgpu_tag tag;
    double sum, weight;
} mean;

typedef struct member {
    char collection[256];
    mgpu_tag tag;
    const float *value;
    bool on_host; /* where the device cannot read it */
} member;

static mgpu_status add_scalar(mgpu_events *events, const mgpu_tag *tag, int64_t step,
                              double value) {
    const mgpu_entry entry = {.kind = MGPU_ENTRY_SCALAR, .step = step, .value = value};
    return mgpu_events_add(events, entry, NULL, "%s", tag->text);
}

mgpu_status mgpu_events_scalar(mgpu_events *events, const char *tag, int64_t step, double value) {
    mgpu_tag full;
    MGPU_TRY(mgpu_events_begin(events, tag, step, &full));
    return add_scalar(events, &full, step, value);
}

static mgpu_status append(mgpu_buffer *list, const void *item, size_t bytes) {
    list->failed = false;
    mgpu_buffer_add(list, item, bytes);
    return list->failed ? MGPU_OUT_OF_MEMORY("the event log") : MGPU_OK;
}

static mgpu_status enter(json_t **index, const mgpu_tag *tag, size_t number) {
    if (!*index)
        *index = json_object();
    return json_object_set_new_nocheck(*index, tag->text, json_integer((json_int_t)number)) == 0
               ? MGPU_OK
               : MGPU_OUT_OF_MEMORY("the event log");
}

mgpu_status mgpu_events_add_to_mean(mgpu_events *events, const char *tag, double value,
                                    double weight) {
    MGPU_REQUIRE_POINTER(events);
    mean first = {.sum = value * weight, .weight = weight};
    MGPU_TRY(mgpu_events_tag(events, tag, &first.tag));
    MGPU_REQUIRE(weight >= 0 && isfinite(weight),
                 "the weight for the mean of %s is %g, but must be finite and not negative",
                 first.tag.text, weight);
    if (weight == 0) /* an empty batch, whose value may well be NaN */
        return MGPU_OK;
    const json_t *place = json_object_get(events->mean_places, first.tag.text);
    if (place) {
        mean *m = (mean *)events->means.data + json_integer_value(place);
        m->sum += first.sum;
        m->weight += weight;
        return MGPU_OK;
    }
    MGPU_TRY(append(&events->means, &first, sizeof first));
    const mgpu_status status =
        enter(&events->mean_places, &first.tag, events->means.bytes / sizeof first - 1);
    if (status != MGPU_OK)
        events->means.bytes -= sizeof first;
    return status;
}

mgpu_status mgpu_events_write_means(mgpu_events *events, int64_t step) {
    MGPU_TRY(mgpu_events_go_to(events, step));
    const mean *means = (const mean *)events->means.data;
    for (size_t i = 0; i < events->means.bytes / sizeof *means; i++)
        MGPU_TRY(add_scalar(events, &means[i].tag, step, means[i].sum / means[i].weight));
    events->means.bytes = 0;
    json_object_clear(events->mean_places);
    return MGPU_OK;
}

/* Cuts the tag to two parts, numbers it if that is taken, and takes it. */
static mgpu_status shorten(mgpu_events *events, mgpu_tag *tag) {
    char *end = strchrnul(tag->text, '/');
    if (*end)
        end = strchrnul(end + 1, '/');
    *end = '\0';
    const mgpu_tag stem = *tag;
    size_t number = (size_t)json_integer_value(json_object_get(events->member_tags, stem.text));
    while (json_object_get(events->member_tags, tag->text))
        snprintf(end, sizeof tag->text - (size_t)(end - tag->text), "_%zu", ++number);
    MGPU_TRY(enter(&events->member_tags, tag, 0));
    return enter(&events->member_tags, &stem, number);
}

mgpu_status mgpu_events_add_to_collection(mgpu_events *events, const char *collection,
                                          const char *name, const float *value) {
    MGPU_REQUIRE_POINTER(events);
    MGPU_REQUIRE_POINTER(collection);
    MGPU_REQUIRE_POINTER(value);
    mgpu_device *device = events->device;
    mgpu_location location;
    MGPU_TRY(device->backend->locate(device, value, &location));
    if (!location.host_reads)
        MGPU_TRY(mgpu_reach_check(device, "value", value));
    member m = {.value = value, .on_host = !location.reached};
    MGPU_REQUIRE(strlen(collection) < sizeof m.collection,
                 "the collection's name '%.60s...' must be under %zu bytes", collection,
                 sizeof m.collection);
    snprintf(m.collection, sizeof m.collection, "%s", collection);
    MGPU_TRY(mgpu_events_tag(events, name, &m.tag));
    MGPU_TRY(shorten(events, &m.tag));
    return append(&events->members, &m, sizeof m);
}

static mgpu_status write_member(mgpu_events *events, const member *m, int64_t step) {
    if (m->on_host)
        return add_scalar(events, &m->tag, step, *m->value);
    void *result;
    MGPU_TRY(mgpu_events_room(events, &m->tag, sizeof(float), 0, &result, NULL));
    const mgpu_gather_args copy = {.rows =
                                       mgpu_rows_of(mgpu_matrix_packed(m->value, MGPU_F32, 1, 1)),
                                   .batch = mgpu_matrix_packed(result, MGPU_F32, 1, 1)};
    MGPU_TRY(events->device->backend->gather(events->device, &copy));
    const mgpu_entry entry = {.kind = MGPU_ENTRY_DEVICE_SCALAR, .step = step};
    return mgpu_events_add(events, entry, result, "%s", m->tag.text);
}

mgpu_status mgpu_events_write_collection(mgpu_events *events, const char *collection,
                                         int64_t step) {
    MGPU_REQUIRE_POINTER(collection);
    MGPU_TRY(mgpu_events_go_to(events, step));
    const member *members = (const member *)events->members.data;
    bool any = false;
    for (size_t i = 0; i < events->members.bytes / sizeof *members; i++) {
        if (strcmp(members[i].collection, collection) != 0)
            continue;
        any = true;
        MGPU_TRY(write_member(events, &members[i], step));
    }
    return any ? MGPU_OK
               : MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                           "the collection '%.200s' has no members; add them with "
                           "mgpu_events_add_to_collection",
                           collection);
}
