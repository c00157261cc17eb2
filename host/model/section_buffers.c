#include "host/model/section_buffers.h"

#include <stdlib.h>

struct mgpu_section_buffer {
    mgpu_section_buffer *next;
    void *memory;
    int64_t bytes;
    bool taken;
    bool captured; /* a graph of the caller's names it, so it must stay */
};

static mgpu_section_buffer *smallest_that_fits(mgpu_section_buffer *list, int64_t bytes) {
    mgpu_section_buffer *best = NULL;
    for (mgpu_section_buffer *b = list; b; b = b->next)
        if (!b->taken && b->bytes >= bytes && (!best || b->bytes < best->bytes))
            best = b;
    return best;
}

static void drop(mgpu_device *device, mgpu_section_buffer **link) {
    mgpu_section_buffer *b = *link;
    *link = b->next;
    mgpu_device_free(device, b->memory);
    free(b);
}

/* An idle buffer, which is too small, makes way for the new one. So there are as many as one call
 * needs. */
static void drop_one_idle(mgpu_device *device, mgpu_section_buffer **link) {
    while (*link && ((*link)->taken || (*link)->captured))
        link = &(*link)->next;
    if (*link)
        drop(device, link);
}

static mgpu_status add(mgpu_device *device, mgpu_section_buffer **list, int64_t bytes) {
    mgpu_section_buffer *b = malloc(sizeof *b);
    if (!b)
        return MGPU_OUT_OF_MEMORY("a copy of a section");
    /* With room to spare, since a solver's cell count changes from step to step. */
    *b = (mgpu_section_buffer){.next = *list, .bytes = bytes + bytes / 8};
    const mgpu_status status =
        mgpu_device_reserve(device, "a copy of a section", b->bytes, &b->memory);
    if (status == MGPU_OK)
        *list = b;
    else
        free(b);
    return status;
}

mgpu_status mgpu_section_buffer_take(mgpu_device *device, mgpu_section_buffer **list, int64_t bytes,
                                     void **memory) {
    bool capturing;
    MGPU_TRY(device->backend->is_capturing(device, &capturing));
    mgpu_section_buffer *b = smallest_that_fits(*list, bytes);
    if (!b) {
        if (!capturing) /* freeing waits */
            drop_one_idle(device, list);
        MGPU_TRY(add(device, list, bytes));
        b = *list;
    }
    b->taken = true;
    b->captured |= capturing;
    *memory = b->memory;
    return MGPU_OK;
}

bool mgpu_section_buffer_give_back(mgpu_section_buffer *list, const void *memory) {
    while (list && !(list->taken && list->memory == memory))
        list = list->next;
    if (list)
        list->taken = false;
    return list != NULL;
}

void mgpu_section_buffers_release(mgpu_device *device, mgpu_section_buffer **list) {
    while (*list)
        drop(device, list);
}
