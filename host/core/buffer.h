/* Host memory that grows at its end. Zeroed, it is empty.
 *
 * Running out of memory is remembered and stops all growth, so a chain of additions needs one
 * check, at its end. */
#ifndef MGPU_HOST_CORE_BUFFER_H
#define MGPU_HOST_CORE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "host/core/error.h"

typedef struct mgpu_buffer {
    char *data; /* it moves as it grows */
    size_t bytes, capacity;
    bool failed;
} mgpu_buffer;

/* The new bytes, which are not cleared; NULL if the buffer has failed. */
void *mgpu_buffer_grow(mgpu_buffer *buffer, size_t bytes);

void mgpu_buffer_add(mgpu_buffer *buffer, const void *data, size_t bytes);

/* Adds text without its closing zero. */
void mgpu_buffer_print(mgpu_buffer *buffer, const char *format, ...) MGPU_PRINTF(2, 3);

/* Leaves it zeroed. */
void mgpu_buffer_free(mgpu_buffer *buffer);

/* Makes room for one more item in a list that only this has grown, and gives the list's new place.
 * After NULL it is where it was. */
void *mgpu_list_grow(void *list, int64_t count, size_t item_bytes);

#endif
