#include "host/tool_api/runtime.h"

#include <inttypes.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/core/sizes.h"
#include "host/data/data_placement.h"
#include "host/model/model.h"
#include "kernels/random.h"

mgpu_model_outline mgpu_model_outline_of(const mgpu_model *model) {
    const mgpu_network *network = &model->network;
    mgpu_model_outline o = {.layers = network->count,
                            .output_activation = network->options.output_activation};
    snprintf(o.text, sizeof o.text, "%" PRId64, network->inputs);
    for (int i = 0; i < network->count; i++) {
        const size_t used = strlen(o.text);
        snprintf(o.text + used, sizeof o.text - used, "-%s", network->nodes[i].word);
        o.has_dropout |= network->nodes[i].after.dropout;
    }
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
