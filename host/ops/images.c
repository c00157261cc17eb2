/* The public operations on images: the montage, and the conversion to bytes. */
#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/ops/checks.h"

static mgpu_status check_channels(int channels) {
    MGPU_REQUIRE(channels == 1 || channels == 3 || channels == 4,
                 "channels is %d, but must be 1, 3 or 4", channels);
    return MGPU_OK;
}

static mgpu_status check_tiling(mgpu_matrix images, mgpu_image_shape shape, int64_t down,
                                int64_t across) {
    MGPU_TRY(check_channels(shape.channels));
    MGPU_TRY(mgpu_count_check("height", shape.height));
    MGPU_TRY(mgpu_count_check("width", shape.width));
    MGPU_TRY(mgpu_count_check("down", down));
    MGPU_TRY(mgpu_count_check("across", across));
    MGPU_REQUIRE(mgpu_size_mul(mgpu_size_mul(shape.height, shape.width), shape.channels) ==
                     images.cols,
                 "images has %" PRId64 " columns, which is not height %" PRId64
                 " times width %" PRId64 " times channels %d",
                 images.cols, shape.height, shape.width, shape.channels);
    MGPU_REQUIRE(mgpu_size_mul(down, across) <= images.rows,
                 "%" PRId64 " images are too few for a montage of %" PRId64 " by %" PRId64
                 ": give more, or ask for a smaller one",
                 images.rows, down, across);
    return MGPU_OK;
}

mgpu_status mgpu_montage(mgpu_device *device, mgpu_matrix images, mgpu_image_shape shape,
                         int64_t down, int64_t across, mgpu_matrix montage) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("images", &images, MGPU_ROLE_IMAGES));
    MGPU_TRY(check_tiling(images, shape, down, across));
    const int64_t line = mgpu_size_mul(shape.width, shape.channels);
    MGPU_TRY(mgpu_matrix_check_shape("montage", &montage, MGPU_ROLE_PICTURE,
                                     mgpu_size_mul(down, shape.height),
                                     mgpu_size_mul(across, line)));
    MGPU_REQUIRE(montage.type == images.type, "montage is %s, but must be %s, as the images are",
                 mgpu_dtype_name(montage.type), mgpu_dtype_name(images.type));
    if (montage.rows == 0 || montage.cols == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_reach_check(device, "montage", montage.data));
    return device->backend->montage(device,
                                    &(mgpu_montage_args){images, shape.height, line, montage});
}

mgpu_status mgpu_image_pixels(mgpu_device *device, mgpu_matrix images, int channels,
                              mgpu_matrix pixels) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_matrix_check("images", &images, MGPU_ROLE_IMAGES));
    MGPU_TRY(check_channels(channels));
    MGPU_REQUIRE(images.cols % channels == 0,
                 "images has %" PRId64
                 " columns, which is no whole number of pixels of %d channels",
                 images.cols, channels);
    MGPU_TRY(
        mgpu_matrix_check_shape("pixels", &pixels, MGPU_ROLE_PICTURE, images.rows, images.cols));
    MGPU_REQUIRE(pixels.type == MGPU_U8, "pixels is %s, but must be MGPU_U8",
                 mgpu_dtype_name(pixels.type));
    if (images.rows == 0 || images.cols == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_reach_check(device, "pixels", pixels.data));
    if (images.type == MGPU_U8) /* a copy is a montage of one column of lines */
        return device->backend->montage(device,
                                        &(mgpu_montage_args){images, 1, images.cols, pixels});
    return device->backend->image_pixels(device,
                                         &(mgpu_image_pixels_args){images, channels, pixels});
}
