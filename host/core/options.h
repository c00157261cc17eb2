/* Option structs open with their own size, so a program built against older headers still works:
 * the fields that it does not know keep their defaults. So a new field must start at or beyond the
 * released struct's size, and never in the padding at its end. */
#ifndef MGPU_HOST_CORE_OPTIONS_H
#define MGPU_HOST_CORE_OPTIONS_H

#include <stddef.h>

#include "host/core/error.h"

/* Fills the caller's struct of `size` bytes from `defaults`, which has its size set. */
void mgpu_options_init(void *options, size_t size, const void *defaults);

/* Copies the caller's options, if any, over `full`, which holds the defaults. */
mgpu_status mgpu_options_read(void *full, const void *given, const char *type_name);

#endif
