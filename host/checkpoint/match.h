/* Which of a checkpoint's weights each parameter of a network takes. */
#ifndef MGPU_HOST_CHECKPOINT_MATCH_H
#define MGPU_HOST_CHECKPOINT_MATCH_H

#include "host/checkpoint/layers.h"
#include "mgpu/load.h"

typedef struct mgpu_match {
    const mgpu_weight *weight; /* NULL: the parameter keeps its values */
    const char *rule;          /* what found the weight, such as "layer order" */
    bool excluded;
} mgpu_match;

/* Fills a match for each parameter. Fails if one is ambiguous, of another shape, or missing, unless
 * the options allow that. `options` is whole, or NULL for the defaults. It logs nothing. */
mgpu_status mgpu_match_parameters(const mgpu_network *network, const mgpu_layers *layers,
                                  const mgpu_warm_start_options *options, mgpu_match *matches);

/* Gives the model its matched weights, all or none. Then logs each match, and warns of what is
 * missing or unused. */
mgpu_status mgpu_matches_apply(mgpu_model *model, const mgpu_layers *layers,
                               const mgpu_match *matches);

#endif
