/* The summaries that the device makes of an array. */
#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/formats/png.h"
#include "host/ops/checks.h"
#include "host/summary/events.h"

static mgpu_status add_histogram(mgpu_events *events, const char *tag, mgpu_entry entry,
                                 mgpu_matrix x) {
    mgpu_tag full;
    MGPU_TRY(mgpu_events_begin(events, tag, entry.step, &full));
    MGPU_TRY(mgpu_matrix_check(full.text, &x, MGPU_ROLE_VALUES));
    MGPU_TRY(mgpu_reach_check(events->device, full.text, x.data));
    void *room;
    MGPU_TRY(mgpu_events_room(events, &full, sizeof(mgpu_histogram_result), 0, &room, NULL));
    mgpu_histogram_result *result = room;
    MGPU_TRY(mgpu_histogram(events->device, x, result->counts, &result->sums, &events->histogram));
    return mgpu_events_add(events, entry, result, "%s", full.text);
}

mgpu_status mgpu_events_histogram(mgpu_events *events, const char *tag, int64_t step,
                                  mgpu_matrix x) {
    return add_histogram(events, tag, (mgpu_entry){.kind = MGPU_ENTRY_HISTOGRAM, .step = step}, x);
}

mgpu_status mgpu_events_layer(mgpu_events *events, const char *tag, int64_t step, mgpu_matrix x) {
    return add_histogram(events, tag, (mgpu_entry){.kind = MGPU_ENTRY_LAYER, .step = step}, x);
}

/* ---- Images ---- */

mgpu_status mgpu_image_check(const char *what, mgpu_image_shape shape, int64_t values) {
    MGPU_REQUIRE(shape.height >= 1 && shape.height <= MGPU_MAX_PNG_SIDE && shape.width >= 1 &&
                     shape.width <= MGPU_MAX_PNG_SIDE &&
                     (shape.channels == 1 || shape.channels == 3 || shape.channels == 4),
                 "%s: an image of %s cannot be shown; the sides must be from 1 to %d, and the "
                 "channels 1, 3 or 4",
                 what, mgpu_image_text_of(shape).text, MGPU_MAX_PNG_SIDE);
    MGPU_REQUIRE(mgpu_image_values(shape) == values,
                 "%s: an image of %s has %" PRId64 " values, but a row has %" PRId64, what,
                 mgpu_image_text_of(shape).text, mgpu_image_values(shape), values);
    return MGPU_OK;
}

static mgpu_status check_images(const mgpu_events *events, const mgpu_tag *tag, mgpu_matrix *images,
                                mgpu_image_shape shape) {
    MGPU_TRY(mgpu_matrix_check(tag->text, images, MGPU_ROLE_IMAGES));
    MGPU_TRY(mgpu_image_check(tag->text, shape, images->cols));
    return mgpu_reach_check(events->device, tag->text, images->data);
}

mgpu_status mgpu_events_images(mgpu_events *events, const char *tag, int64_t step,
                               mgpu_matrix images, mgpu_image_shape shape) {
    mgpu_tag full;
    MGPU_TRY(mgpu_events_begin(events, tag, step, &full));
    MGPU_TRY(check_images(events, &full, &images, shape));
    void *room;
    MGPU_TRY(mgpu_events_room(events, &full, images.rows * images.cols, 0, &room, NULL));
    MGPU_TRY(mgpu_image_pixels(events->device, images, shape.channels,
                               mgpu_matrix_packed(room, MGPU_U8, images.rows, images.cols)));
    const mgpu_entry entry = {.kind = MGPU_ENTRY_IMAGE, .step = step, .shape = shape};
    if (images.rows == 1)
        return mgpu_events_add(events, entry, room, "%s/image", full.text);
    for (int64_t i = 0; i < images.rows; i++)
        MGPU_TRY(mgpu_events_add(events, entry, (const char *)room + i * images.cols,
                                 "%s/image/%" PRId64, full.text, i));
    return MGPU_OK;
}

mgpu_status mgpu_events_montage(mgpu_events *events, const char *tag, int64_t step,
                                mgpu_matrix images, mgpu_image_shape shape, int64_t down,
                                int64_t across) {
    mgpu_tag full;
    MGPU_TRY(mgpu_events_begin(events, tag, step, &full));
    MGPU_TRY(check_images(events, &full, &images, shape));
    MGPU_REQUIRE(down >= 1 && across >= 1 && mgpu_size_mul(down, across) <= images.rows,
                 "%s: a montage of %" PRId64 " down by %" PRId64
                 " across cannot be made of %" PRId64 " images",
                 full.text, down, across, images.rows);
    const mgpu_image_shape whole = {mgpu_size_mul(down, shape.height),
                                    mgpu_size_mul(across, shape.width), shape.channels};
    const int64_t values = down * across * images.cols;
    MGPU_TRY(mgpu_image_check(full.text, whole, values));

    const bool is_bytes = images.type == MGPU_U8;
    const int64_t spare_bytes = is_bytes ? 0 : mgpu_size_mul(values, mgpu_dtype_size(images.type));
    void *pixels, *spare;
    MGPU_TRY(mgpu_events_room(events, &full, values, spare_bytes, &pixels, &spare));
    MGPU_TRY(mgpu_montage(events->device, images, shape, down, across,
                          mgpu_matrix_packed(is_bytes ? pixels : spare, images.type, whole.height,
                                             values / whole.height)));
    if (!is_bytes)
        MGPU_TRY(mgpu_image_pixels(events->device,
                                   mgpu_matrix_packed(spare, images.type, 1, values),
                                   shape.channels, mgpu_matrix_packed(pixels, MGPU_U8, 1, values)));
    const mgpu_entry entry = {.kind = MGPU_ENTRY_IMAGE, .step = step, .shape = whole};
    return mgpu_events_add(events, entry, pixels, "%s/image", full.text);
}
