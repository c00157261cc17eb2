/* The device memory that a model keeps for packed copies of sections. All its users are on the
 * device's stream, so a buffer may be taken again as soon as it is given back. Hold the device's
 * lock. */
#ifndef MGPU_HOST_MODEL_SECTION_BUFFERS_H
#define MGPU_HOST_MODEL_SECTION_BUFFERS_H

#include "host/device/device.h"

typedef struct mgpu_section_buffer mgpu_section_buffer; /* a list, NULL at first */

mgpu_status mgpu_section_buffer_take(mgpu_device *device, mgpu_section_buffer **list, int64_t bytes,
                                     void **memory);
/* False if the memory is not one that was taken. */
bool mgpu_section_buffer_give_back(mgpu_section_buffer *list, const void *memory);
void mgpu_section_buffers_release(mgpu_device *device, mgpu_section_buffer **list);

#endif
