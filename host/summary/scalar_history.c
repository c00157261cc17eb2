#include "host/summary/scalar_history.h"

#include <string.h>

#include "host/checkpoint/folder.h"
#include "host/formats/tensorflow/events.pb-c.h"
#include "host/formats/tensorflow/tfrecord.h"

/* A scalar's record is its tag and a few numbers. Longer ones are histograms, images and graphs. */
enum { MAX_SCALAR_BYTES = 512 };

static void drop_from(mgpu_scalar_history *h, int64_t step) {
    while (h->count > 0 && h->points[h->count - 1].step >= step) {
        h->count--;
        h->skipped = 0;
    }
    if (h->count == 0)
        h->halvings = 0;
}

static void add_point(mgpu_scalar_history *h, mgpu_history_point point) {
    drop_from(h, point.step);
    h->count -= h->skipped > 0;
    if (h->count == MGPU_HISTORY_POINTS) {
        h->count /= 2;
        for (int64_t i = 1; i < h->count; i++)
            h->points[i] = h->points[2 * i];
        h->halvings++;
    }
    h->points[h->count++] = point;
    h->skipped = (h->skipped + 1) % ((int64_t)1 << h->halvings);
}

static void take_event(const Mgpu__Tf__Event *event, mgpu_scalar_history *h) {
    if (event->what_case == MGPU__TF__EVENT__WHAT_SESSION_LOG)
        drop_from(h, event->step);
    if (event->what_case != MGPU__TF__EVENT__WHAT_SUMMARY || event->step < 0)
        return;
    for (size_t i = 0; i < event->summary->n_value; i++) {
        const Mgpu__Tf__Value *value = event->summary->value[i];
        if (value->kind_case == MGPU__TF__VALUE__KIND_SCALAR && strcmp(value->tag, h->tag) == 0)
            add_point(h, (mgpu_history_point){event->step, value->scalar});
    }
}

static mgpu_status read_file(const char *path, mgpu_scalar_history *list, int count) {
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    uint8_t payload[MAX_SCALAR_BYTES];
    for (size_t bytes; mgpu_tfrecord_read(file.stream, payload, sizeof payload, &bytes);) {
        Mgpu__Tf__Event *event = mgpu__tf__event__unpack(NULL, bytes, payload);
        for (int i = 0; event && i < count; i++)
            take_event(event, &list[i]);
        mgpu__tf__event__free_unpacked(event, NULL);
    }
    mgpu_file_close(&file);
    return MGPU_OK;
}

mgpu_status mgpu_scalar_history_read(const char *folder, mgpu_scalar_history *list, int count) {
    mgpu_listing listing;
    mgpu_status status = mgpu_list_folder(folder, &listing);
    for (int i = 0; status == MGPU_OK && i < listing.count; i++) {
        if (!mgpu_is_event_file(listing.names[i]))
            continue;
        mgpu_path path;
        status = mgpu_path_format(&path, "%s/%s", folder, listing.names[i]);
        if (status == MGPU_OK)
            status = read_file(path.text, list, count);
    }
    mgpu_listing_free(&listing);
    return status;
}
