/* Whether the layers that a warm start takes from a file of ours compute here what they did there,
 * for networks of any nodes. */
#ifndef MGPU_HOST_CONVERT_NODE_PAIRING_H
#define MGPU_HOST_CONVERT_NODE_PAIRING_H

#include "host/convert/match.h"

typedef struct mgpu_node_pairing {
    /* Whether a layer that is next to that side in the file is taken, and is next to it here. */
    bool takes_outer[MGPU_SIDES];
    /* The first difference, and how the file and the model have it. All "" if there is none. */
    char what[MGPU_NAME_BYTES], theirs[MGPU_NAME_BYTES], ours[MGPU_NAME_BYTES];
} mgpu_node_pairing;

/* `their_network` is that of the file that has these layers. A layer that starts afresh may be
 * anything, and so may what is computed from it up to the next layer. */
mgpu_status mgpu_nodes_pair(const mgpu_network *our_network, const mgpu_network *their_network,
                            const mgpu_layers *layers, const mgpu_match *matches,
                            mgpu_node_pairing *pairing);

#endif
