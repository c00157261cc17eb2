/* Pairing two lists of names of columns or classes. */
#ifndef MGPU_HOST_DATA_NAME_ORDER_H
#define MGPU_HOST_DATA_NAME_ORDER_H

#include <stdbool.h>

#include "host/data/schema.h"

typedef struct mgpu_name_order {
    int64_t count;
    int64_t *theirs;   /* for each of our places, one of theirs; from malloc */
    int64_t unmatched; /* how many names found no partner, and took the places left in turn */
    int64_t first_unmatched, first_moved; /* our places; -1: none */
} mgpu_name_order;

/* The lists are equally long. A name that recurs pairs only with one at its own place. Names of
 * columns pair in any case, if they do not as they are. */
mgpu_status mgpu_name_order_find(const json_t *theirs, const json_t *ours, bool are_columns,
                                 mgpu_name_order *order);

#endif
