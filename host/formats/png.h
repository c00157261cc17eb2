/* Writing PNG images, through libpng. */
#ifndef MGPU_HOST_FORMATS_PNG_H
#define MGPU_HOST_FORMATS_PNG_H

#include "host/core/buffer.h"
#include "mgpu/statistics.h"

enum { MGPU_MAX_PNG_SIDE = 1000000 }; /* libpng's own limit */

/* `pixels` is packed lines of bytes. Within that limit only memory can fail, as `png` records. */
void mgpu_png_add(mgpu_buffer *png, const uint8_t *pixels, mgpu_image_shape shape);

#endif
