#ifndef MGPU_TOOLS_COMMON_IMAGES_H
#define MGPU_TOOLS_COMMON_IMAGES_H

#include "host/formats/array.h"
#include "mgpu/statistics.h"

/* Inputs are images if they are [rows, height, width], with or without 1, 3 or 4 channels after
 * that, or 1 before. Else the shape is zeros. */
mgpu_image_shape image_shape_of(const mgpu_array *inputs);

#endif
