#include "tests/fuzz/models.h"

#include <stdlib.h>

#include "host/convert/export.h"
#include "host/core/sizes.h"
#include "mgpu/checkpoint.h"
#include "mgpu/load.h"
#include "tools/common/recorded.h"

mgpu_device *the_device(void) {
    static mgpu_device *device;
    if (!device) {
        mgpu_device_options options;
        mgpu_device_options_init(&options, sizeof options);
        options.name = "cpu";
        options.threads = 1;
        options.log = mgpu_log_nowhere;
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

/* What we export says what it is. */
static void check_export(const char *path) {
    mgpu_source source;
    mgpu_description description;
    CHECK_OK(mgpu_source_read(path, (mgpu_layer_hints){0}, &source));
    CHECK(source.provenance);
    (void)ACCEPTS(mgpu_source_recorded(&source, &description));
    mgpu_source_free(&source);
}

/* Bare weights are refused unless they are given an activation. */
static void try_model(const mgpu_source *source) {
    mgpu_model_options options = small_options();
    if (!source->provenance)
        options.activation = MGPU_ACTIVATION_TANH;
    recorded_model recorded;
    mgpu_model *model = NULL;
    if (ACCEPTS(recorded_model_read(source, &recorded)) &&
        ACCEPTS(mgpu_source_make_model(source, the_device(), &options, &model))) {
        const mgpu_model_info *info = mgpu_model_describe(model);
        CHECK(info->inputs == recorded.schema.inputs && info->outputs == recorded.schema.outputs);
    }
    mgpu_model_destroy(model);
    mgpu_schema_free(&recorded.schema);
    const char *exported = scratch_path("exported");
    if (ACCEPTS(mgpu_export_torch(source, &(mgpu_export_options){&options, true}, exported,
                                  &(mgpu_logger){0})))
        check_export(exported);
}

/* The variable map's text serves as the list of layers, or of weights to ignore. */
static void try_hints(const char *path, mgpu_text names, unsigned mode) {
    if (names.length == 0)
        return;
    char *list = strndup(names.start, names.length);
    const mgpu_layer_hints hints = {mode & 32 ? NULL : list, mode & 32 ? list : NULL,
                                    (mgpu_kernel_layout)(mode % 3)};
    mgpu_source source;
    if (ACCEPTS(mgpu_source_read(path, hints, &source)))
        try_model(&source);
    mgpu_source_free(&source);
    free(list);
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
    options.allow_other_function = !(mode & 16);
    (void)ACCEPTS(mgpu_model_warm_start(model, path, &options));
}

static mgpu_status do_nothing(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)user, (void)p, (void)scores;
    return MGPU_OK;
}

/* It has a hook with a name, whose scores a checkpoint restores. */
static mgpu_trainer *make_trainer(mgpu_model *model, const mgpu_dataset *dataset) {
    mgpu_optimizer_options optimizer;
    mgpu_optimizer_options_init(&optimizer, sizeof optimizer);
    optimizer.kind = MGPU_OPTIMIZER_MOMENTUM;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.optimizer = &optimizer;
    options.batch_size = 2;
    mgpu_hook_options hook;
    mgpu_hook_options_init(&hook, sizeof hook);
    hook.name = "log";
    hook.every_epochs = 1;
    mgpu_trainer *trainer;
    CHECK_OK(mgpu_trainer_create(model, dataset, &options, &trainer));
    CHECK_OK(mgpu_trainer_add_hook(trainer, do_nothing, NULL, &hook));
    return trainer;
}

/* What a trainer takes, it must be able to save and take again. */
static void try_resuming(const char *path) {
    static const float inputs[3][2] = {{0, 1}, {1, 0}, {1, 1}};
    static const int32_t labels[3] = {0, 1, 1};
    static mgpu_model *model;
    static mgpu_dataset *dataset;
    static mgpu_trainer *trainer;
    if (!trainer) {
        const mgpu_model_options shape = small_options();
        CHECK_OK(mgpu_model_create(the_device(), 2, 2, &shape, &model));
        CHECK_OK(mgpu_dataset_create(the_device(), mgpu_matrix_packed(inputs, MGPU_F32, 3, 2),
                                     mgpu_matrix_packed(labels, MGPU_I32, 3, 1), NULL, &dataset));
        trainer = make_trainer(model, dataset);
    }
    if (!ACCEPTS(mgpu_trainer_load(trainer, path)))
        return;
    (void)ACCEPTS(
        mgpu_trainer_run(trainer, mgpu_size_add(mgpu_trainer_progress(trainer)->step, 3)));
    const char *again = scratch_path("resumed");
    CHECK_OK(mgpu_trainer_save(trainer, again));
    CHECK_OK(mgpu_trainer_load(trainer, again));
}

void try_checkpoint(const char *path, mgpu_text var_map, unsigned mode) {
    mgpu_source source;
    if (ACCEPTS(mgpu_source_read(path, (mgpu_layer_hints){0}, &source))) {
        try_model(&source);
        try_hints(path, var_map, mode);
        try_warm_start(path, var_map, mode);
        try_resuming(path);
    }
    mgpu_source_free(&source);
}
