/* Matching the columns and classes that a checkpoint of ours records with those of other data. */
#ifndef MGPU_HOST_CONVERT_ALIGNMENT_H
#define MGPU_HOST_CONVERT_ALIGNMENT_H

#include "host/checkpoint/statistics.h"
#include "host/convert/source.h"
#include "host/data/name_order.h"

typedef struct mgpu_alignment {
    mgpu_name_order order;  /* its count is 0 where nothing has names to match */
    char disagreement[320]; /* "" if every name has a partner; else the first that has none */
} mgpu_alignment;

/* For one side of the source's network. After a failure too, free `order.theirs`. */
mgpu_status mgpu_alignment_find(const mgpu_source *source, const mgpu_schema *ours, mgpu_side side,
                                mgpu_alignment *alignment);

/* Reorders, in place, the source's layer on that side and its statistics. */
mgpu_status mgpu_alignment_apply(const mgpu_name_order *order, const mgpu_source *source,
                                 mgpu_side side, mgpu_saved_statistics saved);

/* The same for a table of the inputs' bounds, in host memory. */
mgpu_status mgpu_alignment_apply_to_bounds(const mgpu_name_order *order, uint64_t *keys);

/* For a run that takes the source as it is: fails unless both sides need no reordering. */
mgpu_status mgpu_alignment_require_same(const mgpu_source *source, const mgpu_schema *ours);

#endif
