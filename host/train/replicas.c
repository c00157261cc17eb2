#include "host/train/replicas.h"

#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/crc32c.h"

static mgpu_status add_checksum(mgpu_device *device, const void *memory, int64_t bytes,
                                uint32_t *crc) {
    void *host = malloc((size_t)bytes);
    if (!host)
        return MGPU_OUT_OF_MEMORY("comparing the ranks' weights");
    const mgpu_status status = mgpu_device_copy(device, host, memory, bytes);
    if (status == MGPU_OK)
        *crc = mgpu_crc32c(*crc, host, bytes);
    free(host);
    return status;
}

static mgpu_status find_checksum(const mgpu_model *model, uint32_t *crc) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (mgpu_model_standardizes(model, side)) /* the deviations follow the means */
            MGPU_TRY(add_checksum(model->device, model->standardizer[side].mean,
                                  2 * mgpu_model_columns(model, side) * (int64_t)sizeof(double),
                                  crc));
    return add_checksum(model->device, model->weights,
                        model->network.parameters.floats * (int64_t)sizeof(float), crc);
}

mgpu_status mgpu_replicas_check(const mgpu_data_parallel *g) {
    if (!g->comm)
        return MGPU_OK;
    const mgpu_model *model = g->stepper->model;
    int64_t untouched = g->shared_writes == model->writes;
    MGPU_TRY(mgpu_comm_least(g->comm, &untouched));
    if (untouched)
        return MGPU_OK;
    uint32_t crc = 0;
    const mgpu_status status = find_checksum(model, &crc);
    const mgpu_term term = {"the weights or statistics that were written during the run", crc};
    return mgpu_comm_agree(g->comm, status, &term, 1);
}
