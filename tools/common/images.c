#include "tools/common/images.h"

#include "host/formats/png.h"

static mgpu_image_shape if_shown(int64_t height, int64_t width, int64_t channels) {
    const bool shown = height > 1 && width > 1 && height <= MGPU_MAX_PNG_SIDE / 64 &&
                       width <= MGPU_MAX_PNG_SIDE / 64; /* so that a montage of them can be too */
    return shown ? (mgpu_image_shape){height, width, (int)channels} : (mgpu_image_shape){0};
}

mgpu_image_shape image_shape_of(const mgpu_array *inputs) {
    const int64_t *shape = inputs->shape;
    if (inputs->rank == 3)
        return if_shown(shape[1], shape[2], 1);
    if (inputs->rank == 4 && shape[1] == 1)
        return if_shown(shape[2], shape[3], 1);
    if (inputs->rank == 4 && (shape[3] == 1 || shape[3] == 3 || shape[3] == 4))
        return if_shown(shape[1], shape[2], shape[3]);
    return (mgpu_image_shape){0};
}
