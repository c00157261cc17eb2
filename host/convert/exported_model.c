#include "host/convert/exported_model.h"

mgpu_status mgpu_exported_model_make(const mgpu_source *source, const mgpu_model_options *options,
                                     mgpu_exported_model *e) {
    const char *path = source->path.text;
    *e = (mgpu_exported_model){.source = source};
    mgpu_device_options device;
    mgpu_device_options_init(&device, sizeof device);
    device.name = "cpu";
    MGPU_TRY(mgpu_device_create(&device, &e->device));
    mgpu_model_options one_row = *options;
    one_row.inference_batch_size = 1;
    const mgpu_status status = mgpu_source_make_model(source, e->device, &one_row, &e->model);
    if (status != MGPU_OK)
        return MGPU_FAIL(status, "cannot export %s: %s", path, mgpu_last_error());
    MGPU_TRY(mgpu_statistics_find(&source->contents, path, e->saved));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_REQUIRE(!e->saved[side].standardized || e->saved[side].mean,
                     "%s standardises its %s, but was saved before it had their statistics; "
                     "export a later checkpoint",
                     path, mgpu_side_name(side));
    return MGPU_OK;
}

void mgpu_exported_model_free(mgpu_exported_model *e) {
    mgpu_model_destroy(e->model);
    mgpu_device_destroy(e->device);
}
