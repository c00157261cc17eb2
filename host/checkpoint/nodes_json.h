/* How checkpoint format 2 lists a network's nodes. docs/checkpoints.md describes it. */
#ifndef MGPU_HOST_CHECKPOINT_NODES_JSON_H
#define MGPU_HOST_CHECKPOINT_NODES_JSON_H

#include "host/formats/json.h"
#include "host/network/network.h"

/* Adds the nodes, the members and the named columns to a description. False if there is no memory.
 */
bool mgpu_nodes_to_json(const mgpu_network *network, json_t *description);

/* The other way, for a network that has been begun. It ends the network. */
mgpu_status mgpu_nodes_from_json(const json_t *description, mgpu_network *network);

#endif
