#include "host/core/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *mgpu_buffer_grow(mgpu_buffer *b, size_t bytes) {
    if (!b->failed && (!b->data || bytes > b->capacity - b->bytes)) {
        const size_t capacity = b->bytes + bytes + b->capacity + 64;
        char *data = bytes < PTRDIFF_MAX / 2 ? realloc(b->data, capacity) : NULL;
        b->failed = !data;
        if (data) {
            b->data = data;
            b->capacity = capacity;
        }
    }
    if (b->failed)
        return NULL;
    b->bytes += bytes;
    return b->data + b->bytes - bytes;
}

void mgpu_buffer_add(mgpu_buffer *b, const void *data, size_t bytes) {
    void *to = mgpu_buffer_grow(b, bytes);
    if (to && bytes > 0)
        memcpy(to, data, bytes);
}

void mgpu_buffer_print(mgpu_buffer *b, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        b->failed = true;
        return;
    }
    mgpu_buffer_add(b, text, (size_t)length);
    free(text);
}

void mgpu_buffer_free(mgpu_buffer *b) {
    free(b->data);
    *b = (mgpu_buffer){0};
}

/* It doubles each time that its length reaches a power of two. */
void *mgpu_list_grow(void *list, int64_t count, size_t item_bytes) {
    if (count & (count - 1))
        return list;
    return reallocarray(list, count > 0 ? 2 * (size_t)count : 1, item_bytes);
}
