/* Names, sorted from their last character back, so that those with one ending lie together. */
#ifndef MGPU_HOST_CHECKPOINT_NAME_INDEX_H
#define MGPU_HOST_CHECKPOINT_NAME_INDEX_H

#include <stdint.h>

#include "host/core/text.h"

typedef struct mgpu_indexed_name {
    mgpu_text name; /* borrowed */
    int64_t place;  /* in the caller's own list */
} mgpu_indexed_name;

/* A whole index, or a stretch of one. */
typedef struct mgpu_name_index {
    mgpu_indexed_name *begin, *end;
} mgpu_name_index;

/* Once it is filled. Equal names go in the order of their places. */
void mgpu_name_index_sort(mgpu_name_index index);

mgpu_name_index mgpu_names_equal_to(mgpu_name_index index, mgpu_text name);

/* Those that end in `separator` and then `ending`. */
mgpu_name_index mgpu_names_ending_in(mgpu_name_index index, char separator, mgpu_text ending);

#endif
