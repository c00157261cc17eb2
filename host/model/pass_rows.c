#include "host/model/pass_rows.h"

#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/executor/plan.h"

enum {
    MOST_ROWS = 1 << 17,     /* by then even a narrow layer takes longer than its launch */
    GEMM_ROWS = 1 << 10,     /* with fewer, a wide layer's weights are read too often */
    ENSEMBLE_ROWS = 1 << 12, /* so that a usual step does not take more passes for more members */
    PASSES_FREE = 4,         /* a model, its trainer and their staging buffers must all fit */
    PASSES_A_ROOM = 16       /* most of the room is left for data, and for other models */
};

/* About what the layered executor and the staging buffers take for a row. */
static int64_t bytes_a_row(const mgpu_network *network, int together, bool trains) {
    int64_t floats = 2 * (mgpu_padded(network->inputs) + mgpu_padded(network->outputs)), widest = 0;
    if (network->members > 1 && !trains)
        floats += (network->members + 1) * mgpu_padded(network->outputs);
    for (int i = 0; i < network->count; i++) {
        const mgpu_node *node = &network->nodes[i];
        widest = mgpu_max(widest, mgpu_padded(node->out->cols));
        if (trains)
            floats += together * mgpu_padded(node->out->cols) *
                      (1 + mgpu_gradient_needs_input(node->after.activation));
    }
    return mgpu_size_mul(floats + 2 * widest * together, sizeof(float));
}

/* The host code may have filled the GPU. Its use can differ between runs, and so it counts only
 * where the job might otherwise not fit. */
static int64_t fit_in_free_memory(const mgpu_device *device, int64_t rows, int64_t bytes) {
    if (!device->backend->free_bytes || device->arena.growth == MGPU_GROWTH_FIXED)
        return rows;
    const int64_t unused = device->backend->free_bytes(device);
    const int64_t most =
        mgpu_floor_power_of_two(mgpu_max(MGPU_LEAST_PASS_ROWS, unused / PASSES_FREE / bytes));
    if (most >= rows)
        return rows;
    mgpu_log(&device->logger, MGPU_LOG_WARNING,
             "%s has only %s free, so a pass takes %" PRId64 " rows in place of %" PRId64
             "; to round alike in every run, set inference_batch_size and batch_size",
             device->info.name, mgpu_describe_size(unused).text, most, rows);
    return most;
}

/* Training keeps every layer's outputs, so it needs more memory for GEMMs of the same size. */
static int64_t fast_rows(const mgpu_device *device, int64_t bytes, bool trains) {
    return mgpu_max(GEMM_ROWS, device->backend->pass_bytes * (1 + trains) / bytes);
}

int64_t mgpu_pass_rows(const mgpu_device *device, const mgpu_network *network, bool trains) {
    const mgpu_memory_use *use = &device->arena.use;
    const int64_t bytes = bytes_a_row(network, mgpu_batched_members(device, network), trains);
    int64_t fast = fast_rows(device, bytes, trains);
    if (trains)
        fast = mgpu_max(
            fast, mgpu_min(ENSEMBLE_ROWS, fast_rows(device, bytes_a_row(network, 1, true), true)));
    const int64_t room = (use->cap - use->used) / PASSES_A_ROOM / bytes;
    const int64_t rows = mgpu_max(MGPU_LEAST_PASS_ROWS, mgpu_min(MOST_ROWS, mgpu_min(fast, room)));
    return fit_in_free_memory(device, mgpu_floor_power_of_two(rows), bytes);
}
