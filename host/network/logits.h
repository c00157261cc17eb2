/* A cross-entropy loss applies its own softmax or sigmoid. So a network that ends in one is trained
 * and scored without it, on its logits, as in Keras. */
#ifndef MGPU_HOST_NETWORK_LOGITS_H
#define MGPU_HOST_NETWORK_LOGITS_H

#include "host/network/network.h"

typedef enum mgpu_ending {
    MGPU_ENDS_OTHERWISE,
    MGPU_ENDS_IN_SOFTMAX, /* or its logarithm, over the whole row */
    MGPU_ENDS_IN_SIGMOID,
    MGPU_ENDS_AFTER_EITHER /* its outputs are picked from, or computed from, such probabilities */
} mgpu_ending;

mgpu_ending mgpu_network_ending(const mgpu_network *network);

/* And not their logarithms. */
bool mgpu_gives_probabilities(const mgpu_network *network);

/* Whether the loss must be given the logits. Fails if it would need them, and cannot have them. */
mgpu_status mgpu_logits_are_needed(const mgpu_network *network, mgpu_loss_kind loss, bool *needed);

/* The network less that ending. It has nodes and values of its own, and borrows the rest. After a
 * failure too it must be released, as all zeros may. */
mgpu_status mgpu_logits_network(const mgpu_network *network, mgpu_network *logits);
void mgpu_logits_release(mgpu_network *logits);

#endif
