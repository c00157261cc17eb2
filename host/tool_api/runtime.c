#include "host/tool_api/runtime.h"

#include <inttypes.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/core/sizes.h"
#include "host/data/data_placement.h"
#include "host/model/model.h"
#include "host/network/logits.h"
#include "kernels/random.h"

static void spell(const mgpu_network *n, mgpu_model_outline *o) {
    const char *layers = n->options.layers;
    char nodes[32];
    snprintf(nodes, sizeof nodes, "[%d node%s]", n->count, n->count == 1 ? "" : "s");
    char members[32] = "";
    if (n->members > 1)
        snprintf(members, sizeof members, "%d x ", n->members);
    snprintf(o->text, sizeof o->text, "%s%" PRId64 "-%s%s%" PRId64, members, n->inputs,
             layers ? layers : nodes, layers && !*layers ? "" : "-", n->outputs);
    int depth = 0;
    for (char *c = o->text; *c; c++) {
        depth += (*c == '(') - (*c == ')');
        if (*c == ',' && depth == 0)
            *c = '-';
    }
}

static int last_hidden(const mgpu_network *n) {
    const mgpu_node *node = mgpu_network_last(n);
    while (node > n->nodes && !mgpu_op_multiplies(node->op))
        node--;
    if (!mgpu_op_multiplies(node->op))
        return (int)mgpu_network_last(n)->key;
    const int read = node->in[0]->number;
    return (int)(read > 0 ? n->nodes[read - 1].key : node->key);
}

mgpu_model_outline mgpu_model_outline_of(const mgpu_model *model) {
    const mgpu_network *network = &model->network;
    const mgpu_ending ending = mgpu_network_ending(network);
    mgpu_model_outline o = {.last_hidden = last_hidden(network),
                            .gives_probabilities = ending != MGPU_ENDS_OTHERWISE};
    spell(network, &o);
    for (int i = 0; i < network->count; i++)
        o.has_dropout |= network->nodes[i].after.dropout;
    return o;
}

int64_t mgpu_dataset_sampled_row(int64_t position, int64_t rows, uint64_t seed) {
    return mgpu_permute(position, rows, mgpu_dataset_sample_key(seed));
}

mgpu_status mgpu_dataset_watch_files(mgpu_dataset *dataset, const mgpu_mapping *inputs,
                                     const mgpu_mapping *targets) {
    return mgpu_data_placement_watch(dataset, inputs, targets);
}

void mgpu_device_lower_cap(mgpu_device *device, int64_t bytes) {
    device->arena.use.cap = mgpu_min(device->arena.use.cap, bytes);
}

const char *mgpu_comm_transport_name(const mgpu_comm *comm) {
    return mgpu_comm_describe(comm)->transport;
}
