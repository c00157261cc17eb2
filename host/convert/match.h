/* Which of a checkpoint's weights each parameter of a network takes. */
#ifndef MGPU_HOST_CONVERT_MATCH_H
#define MGPU_HOST_CONVERT_MATCH_H

#include "host/convert/layers.h"
#include "host/convert/unused.h"
#include "host/network/network.h"
#include "mgpu/load.h"

/* Fills a match for each parameter. Fails if one is ambiguous, of another shape, or missing, unless
 * the options allow that, or if the layers need a weight that is left over. `options` is whole, or
 * NULL for the defaults. It logs nothing. */
mgpu_status mgpu_match_parameters(const mgpu_network *network, const mgpu_layers *layers,
                                  const mgpu_warm_start_options *options, mgpu_match *matches);

/* What becomes of each of the file's weights. From malloc, and NULL if that fails. */
mgpu_weight_use *mgpu_matches_uses(const mgpu_layers *layers, const mgpu_match *matches, int count);

static inline bool mgpu_match_is_copied(const mgpu_match *match) {
    return match->weight && !match->excluded;
}

/* Gives the model its matched weights, all or none. Then logs each match, and warns of what is
 * missing or unused. */
mgpu_status mgpu_matches_apply(mgpu_model *model, const mgpu_layers *layers,
                               const mgpu_match *matches);

#endif
