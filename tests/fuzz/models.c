#include "tests/fuzz/models.h"

#include "host/checkpoint/export.h"
#include "mgpu/load.h"
#include "tools/common/recorded.h"

static mgpu_device *the_device(void) {
    static mgpu_device *device;
    if (!device) {
        mgpu_device_options options;
        mgpu_device_options_init(&options, sizeof options);
        options.name = "cpu";
        options.threads = 1;
        options.memory_limit = 64 << 20;
        CHECK_OK(mgpu_device_create(&options, &device));
    }
    return device;
}

static mgpu_model_options small_options(void) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = "3";
    options.inference_batch_size = 1;
    return options;
}

static void try_model(const mgpu_source *source) {
    const mgpu_model_options options = small_options();
    recorded_model recorded;
    mgpu_model *model = NULL;
    if (ACCEPTS(recorded_model_read(source, &recorded)) &&
        ACCEPTS(mgpu_source_make_model(source, the_device(), &options, &model))) {
        const mgpu_model_info *info = mgpu_model_describe(model);
        CHECK(info->inputs == recorded.schema.inputs && info->outputs == recorded.schema.outputs);
    }
    mgpu_model_destroy(model);
    mgpu_schema_free(&recorded.schema);
    (void)ACCEPTS(mgpu_export_torch(source, scratch_path("exported"), &(mgpu_logger){0}));
}

static void try_warm_start(const char *path, mgpu_text var_map, unsigned mode) {
    static mgpu_model *model;
    const mgpu_model_options shape = small_options();
    if (!model)
        CHECK_OK(mgpu_model_create(the_device(), 2, 2, &shape, &model));
    mgpu_warm_start_options options;
    mgpu_warm_start_options_init(&options, sizeof options);
    options.var_map = var_map.length ? scratch_write("map", var_map) : "";
    options.ignore_missing = mode & 1;
    options.reshape = mode & 2;
    (void)ACCEPTS(mgpu_model_warm_start(model, path, &options));
}

void try_checkpoint(const char *path, mgpu_text var_map, unsigned mode) {
    mgpu_source source;
    if (ACCEPTS(mgpu_source_read(path, &(mgpu_logger){0}, &source))) {
        try_model(&source);
        try_warm_start(path, var_map, mode);
    }
    mgpu_source_free(&source);
}
