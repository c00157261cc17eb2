/* Whether two networks compute the same function of the same weights. Their names play no part.
 * Dropout is compared only if asked, since a run may go on with another rate. */
#ifndef MGPU_HOST_NETWORK_COMPARE_H
#define MGPU_HOST_NETWORK_COMPARE_H

#include "host/network/network.h"

/* The first node that differs, as each network has it: "64 from 784 inputs, relu". */
typedef struct mgpu_difference {
    int node;
    char texts[2][400];
} mgpu_difference;

bool mgpu_networks_differ(const mgpu_network *a, const mgpu_network *b, bool with_dropout,
                          mgpu_difference *difference);

/* Of all that is compared, for ranks and exported headers that hold one network each. */
uint32_t mgpu_network_checksum(const mgpu_network *network, bool with_dropout);

#endif
