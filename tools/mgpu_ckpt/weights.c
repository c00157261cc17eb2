#include "tools/mgpu_ckpt/weights.h"

#include "host/tool_api/checkpoints.h"

static mgpu_status add_copy(mgpu_tensors *out, const char *start, const char *end,
                            const mgpu_array *array) {
    char name[MGPU_NAME_BYTES];
    snprintf(name, sizeof name, "mlp/%s%s", start, end);
    return mgpu_tensors_add_copy(out, name, array);
}

static mgpu_status add_statistics(mgpu_side side, mgpu_saved_statistics saved, mgpu_tensors *out) {
    mgpu_array column = {.type = MGPU_ELEMENT_F64, .rank = 1, .shape = {saved.count}};
    column.data = (void *)saved.mean;
    MGPU_TRY(add_copy(out, mgpu_side_name(side), "/mean", &column));
    column.data = (void *)saved.deviation;
    return add_copy(out, mgpu_side_name(side), "/deviation", &column);
}

mgpu_status weights_as_saved(const mgpu_source *source, mgpu_tensors *out) {
    for (int64_t i = 0; i < source->layers.weight_count; i++) {
        const mgpu_tensor *tensor = source->layers.weights[i].tensor;
        const char *place = strrchr(tensor->name, '_'); /* as in "_l2/kernel" */
        MGPU_TRY(add_copy(out, "mlp", place ? place : tensor->name, &tensor->array));
    }
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(&source->contents, source->path.text, saved));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        if (saved[side].mean)
            MGPU_TRY(add_statistics(side, saved[side], out));
    return MGPU_OK;
}

mgpu_status weights_as_exported(const mgpu_source *source, const mgpu_logger *logger,
                                mgpu_tensors *out) {
    mgpu_plain plain;
    MGPU_TRY(mgpu_plain_read(source, NULL, true, &plain));
    return mgpu_plain_add_layers(&plain, MGPU_NAMING_OURS, logger, out);
}
