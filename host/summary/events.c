/* An event log's life, its tags, and the way from the device to the event writer. */
#include "host/summary/events.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/clock.h"
#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/core/utf8.h"
#include "host/formats/json.h"
#include "host/formats/tensorflow/tfrecord.h"

enum {
    ALIGNMENT = 16,
    MAX_PENDING = 4096,
    SUFFIX_BYTES = 64 /* for what a summary adds to its tag */
};

static const mgpu_events_options defaults = {.size = sizeof defaults, .device_bytes = 8 << 20};

void mgpu_events_options_init(mgpu_events_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status build(mgpu_events *e, const char *folder) {
    void *results;
    MGPU_TRY(mgpu_device_reserve(e->device, "the summaries", e->capacity, &results));
    e->results = results;
    mgpu_histogram_options *h = &e->histogram;
    mgpu_histogram_options_init(h, sizeof *h);
    MGPU_TRY(mgpu_histogram_scratch_size(e->device, &h->scratch_bytes));
    MGPU_TRY(mgpu_device_reserve(e->device, "the summaries", h->scratch_bytes, &h->scratch));
    return mgpu_event_writer_start(&e->writer, folder);
}

mgpu_status mgpu_events_create(mgpu_device *device, const char *folder,
                               const mgpu_events_options *options, mgpu_events **events) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(folder);
    MGPU_REQUIRE_POINTER(events);
    MGPU_REQUIRE(*folder, "the event log's folder is empty; give \".\" for the current one");
    mgpu_events_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_events_options"));
    MGPU_REQUIRE(o.device_bytes >= 0, "device_bytes is negative (%" PRId64 ")", o.device_bytes);
    mgpu_events *e = calloc(1, sizeof *e);
    if (!e)
        return MGPU_OUT_OF_MEMORY("an event log");
    e->device = device;
    e->capacity = o.device_bytes;
    e->is_silent = mgpu_comm_rank(o.comm) != 0;
    const mgpu_status status = build(e, folder);
    if (status == MGPU_OK)
        *events = e;
    else
        mgpu_events_destroy(e);
    return status;
}

/* For a caller who is cleaning up after a failure, and has yet to read its message. */
static void flush_quietly(mgpu_events *events) {
    char *message = strdup(mgpu_last_error());
    if (mgpu_events_flush(events) != MGPU_OK && message)
        mgpu_set_error("%s", message);
    free(message);
}

void mgpu_events_destroy(mgpu_events *events) {
    if (!events)
        return;
    if (events->writer.queue.started)
        flush_quietly(events);
    mgpu_event_writer_stop(&events->writer);
    mgpu_entries_free(&events->pending);
    mgpu_buffer_free(&events->means);
    mgpu_buffer_free(&events->members);
    json_decref(events->mean_places);
    json_decref(events->member_tags);
    json_decref(events->output_tags);
    mgpu_device_free(events->device, events->histogram.scratch);
    mgpu_device_free(events->device, events->results);
    free(events);
}

mgpu_status mgpu_events_device_check(const mgpu_events *events, const mgpu_device *device) {
    MGPU_REQUIRE(events->device == device,
                 "the event log and the model were made on different device handles (%s and %s)",
                 events->device->info.name, device->info.name);
    return MGPU_OK;
}

/* ---- Handing over ---- */

static void warn_of_disk(mgpu_events *e) {
    if (e->warned_of_disk || mgpu_event_writer_check(&e->writer) == MGPU_OK)
        return;
    e->warned_of_disk = true;
    mgpu_log(&e->device->logger, MGPU_LOG_WARNING, "%s; logging goes on when that is mended",
             mgpu_last_error());
}

static void warn_of_values(mgpu_events *e) {
    const mgpu_entries *pending = &e->pending;
    for (size_t i = 0; i < mgpu_entries_count(pending) && !e->warned_of_values; i++) {
        const mgpu_entry *entry = mgpu_entry_at(pending, i);
        if (entry->kind != MGPU_ENTRY_HISTOGRAM && entry->kind != MGPU_ENTRY_LAYER)
            continue;
        const mgpu_histogram_result *r = (const void *)(pending->results.data + entry->result);
        e->warned_of_values = r->sums.non_finite > 0;
        if (e->warned_of_values)
            mgpu_log(&e->device->logger, MGPU_LOG_WARNING,
                     "%s has %" PRId64 " non-finite value%s at step %" PRId64
                     "; histograms leave them out, and the scalars non_finite_values count them",
                     pending->texts.data + entry->text, r->sums.non_finite,
                     r->sums.non_finite == 1 ? "" : "s", entry->step);
    }
}

static mgpu_status fetch_results(mgpu_events *e) {
    mgpu_buffer_free(&e->pending.results);
    void *results = mgpu_buffer_grow(&e->pending.results, (size_t)e->used);
    if (!results)
        return MGPU_OUT_OF_MEMORY("the summaries");
    MGPU_TRY(mgpu_device_copy(e->device, results, e->results, e->used));
    warn_of_values(e);
    return MGPU_OK;
}

static mgpu_status hand_over(mgpu_events *e) {
    if (e->used > 0)
        MGPU_TRY(fetch_results(e));
    MGPU_TRY(mgpu_event_writer_submit(&e->writer, &e->pending));
    e->used = 0;
    warn_of_disk(e);
    return MGPU_OK;
}

mgpu_status mgpu_events_commit(mgpu_events *events) {
    MGPU_REQUIRE_POINTER(events);
    if (mgpu_entries_count(&events->pending) > 0)
        return hand_over(events);
    events->used = 0; /* by summaries that failed or were left out */
    return MGPU_OK;
}

mgpu_status mgpu_events_flush(mgpu_events *events) {
    MGPU_REQUIRE_POINTER(events);
    MGPU_TRY(hand_over(events));
    mgpu_write_queue_wait(&events->writer.queue);
    warn_of_disk(events);
    return mgpu_event_writer_check(&events->writer);
}

/* ---- Tags ---- */

/* The rule is TensorFlow 1's, which also keeps letters beyond ASCII. */
mgpu_status mgpu_events_tag(const mgpu_events *events, const char *given, mgpu_tag *tag) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-/_.";
    MGPU_REQUIRE(given, "a tag, scope or name is NULL");
    const char *at = given + strspn(given, "/"), *end = at + strlen(at);
    while (end > at && end[-1] == '/')
        end--;
    MGPU_REQUIRE(end > at, "the tag or scope '%s' is empty", given);
    MGPU_REQUIRE(strlen(events->scope) + (size_t)(end - at) < MGPU_TAG_BYTES - SUFFIX_BYTES,
                 "the tag '%.60s...' is too long; with its scopes it must be under %d bytes", given,
                 MGPU_TAG_BYTES - SUFFIX_BYTES);
    char *to = stpcpy(tag->text, events->scope);
    while (at < end) {
        const size_t bytes = mgpu_utf8_character(at, (size_t)(end - at));
        if (bytes > 1 || (bytes == 1 && strchr(plain, *at)))
            to = mempcpy(to, at, bytes);
        else
            *to++ = '_';
        at += bytes > 0 ? bytes : 1;
    }
    *to = '\0';
    return MGPU_OK;
}

mgpu_status mgpu_events_push_scope(mgpu_events *events, const char *scope) {
    MGPU_REQUIRE_POINTER(events);
    MGPU_REQUIRE(events->depth < MGPU_MAX_SCOPES, "scopes nest at most %d deep; pop some",
                 MGPU_MAX_SCOPES);
    mgpu_tag joined;
    MGPU_TRY(mgpu_events_tag(events, scope, &joined));
    events->outer_lengths[events->depth++] = strlen(events->scope);
    memcpy(stpcpy(events->scope, joined.text), "/", 2);
    return MGPU_OK;
}

mgpu_status mgpu_events_pop_scope(mgpu_events *events) {
    MGPU_REQUIRE_POINTER(events);
    MGPU_REQUIRE(events->depth > 0, "mgpu_events_pop_scope: no scope is open");
    events->scope[events->outer_lengths[--events->depth]] = '\0';
    return MGPU_OK;
}

/* ---- Making a summary ---- */

mgpu_status mgpu_events_go_to(mgpu_events *events, int64_t step) {
    MGPU_REQUIRE(events, "events, the event log, is NULL");
    MGPU_REQUIRE(step >= 0, "the step is negative (%" PRId64 ")", step);
    const mgpu_entries *pending = &events->pending;
    const size_t count = mgpu_entries_count(pending);
    const bool joins = count > 0 && count < MAX_PENDING && mgpu_entry_at(pending, 0)->step == step;
    return joins ? MGPU_OK : mgpu_events_commit(events);
}

mgpu_status mgpu_events_begin(mgpu_events *events, const char *given, int64_t step, mgpu_tag *tag) {
    MGPU_TRY(mgpu_events_go_to(events, step));
    return mgpu_events_tag(events, given, tag);
}

mgpu_status mgpu_events_room(mgpu_events *e, const mgpu_tag *tag, int64_t bytes,
                             int64_t spare_bytes, void **result, void **spare) {
    bytes = mgpu_round_up(bytes, ALIGNMENT);
    const int64_t needed = mgpu_size_add(bytes, spare_bytes);
    if (needed > e->capacity)
        return MGPU_FAIL(MGPU_ERROR_MEMORY,
                         "the summary %s needs %" PRId64 " bytes, but the event log has %" PRId64
                         "; raise device_bytes in its options",
                         tag->text, needed, e->capacity);
    if (needed > e->capacity - e->used)
        MGPU_TRY(mgpu_events_commit(e));
    *result = e->results + e->used;
    e->used += bytes;
    if (spare)
        *spare = e->results + e->used;
    return MGPU_OK;
}

static mgpu_status list(mgpu_entries *pending, mgpu_entry entry, const mgpu_buffer *text) {
    entry.text = pending->texts.bytes;
    if (!text->failed)
        mgpu_buffer_add(&pending->texts, text->data, text->bytes);
    if (!text->failed && !pending->texts.failed)
        mgpu_buffer_add(&pending->list, &entry, sizeof entry);
    const bool failed = text->failed || pending->texts.failed || pending->list.failed;
    pending->texts.failed = pending->list.failed = false;
    return failed ? MGPU_OUT_OF_MEMORY("the event log") : MGPU_OK;
}

static mgpu_status submit(mgpu_events *e, mgpu_entry entry, const mgpu_buffer *text) {
    if (e->is_silent)
        return MGPU_OK;
    MGPU_TRY(list(&e->pending, entry, text));
    return e->used == 0 ? hand_over(e) : MGPU_OK;
}

mgpu_status mgpu_events_add(mgpu_events *e, mgpu_entry entry, const void *result,
                            const char *format, ...) {
    if (entry.step < e->first_step)
        return MGPU_OK;
    mgpu_tag tag;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(tag.text, sizeof tag.text, format, arguments);
    va_end(arguments);
    entry.wall_time = mgpu_unix_seconds();
    entry.result = result ? (size_t)((const char *)result - e->results) : 0;
    return submit(e, entry, &(mgpu_buffer){.data = tag.text, .bytes = strlen(tag.text) + 1});
}

mgpu_status mgpu_events_add_record(mgpu_events *e, mgpu_buffer *record) {
    const mgpu_status status = submit(e, (mgpu_entry){.kind = MGPU_ENTRY_RECORD}, record);
    mgpu_buffer_free(record);
    return status;
}

mgpu_status mgpu_events_add_event(mgpu_events *e, Mgpu__Tf__Event *event) {
    event->wall_time = mgpu_unix_seconds();
    mgpu_buffer record = {0};
    mgpu_tfrecord_add(&record, &event->base);
    return mgpu_events_add_record(e, &record);
}

mgpu_status mgpu_events_start(mgpu_events *events, int64_t first_step) {
    MGPU_TRY(mgpu_events_go_to(events, first_step));
    Mgpu__Tf__SessionLog log = MGPU__TF__SESSION_LOG__INIT;
    log.status = MGPU__TF__SESSION_LOG__STATUS__START;
    Mgpu__Tf__Event event = MGPU__TF__EVENT__INIT;
    event.step = first_step;
    event.what_case = MGPU__TF__EVENT__WHAT_SESSION_LOG;
    event.session_log = &log;
    MGPU_TRY(mgpu_events_add_event(events, &event));
    events->first_step = first_step;
    return MGPU_OK;
}
