#include "tests/fuzz/models.h"

#include <stdlib.h>

#include "host/checkpoint/state.h"
#include "host/convert/export.h"
#include "host/model/model.h"
#include "host/network/compare.h"
#include "mgpu/checkpoint.h"
#include "tests/fuzz/resuming.h"
#include "tools/common/recorded.h"

enum { ROWS = 3, MOST_COLUMNS = 256, MOST_FLOATS = 4096 };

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

mgpu_model_options small_options(void) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = "3";
    options.inference_batch_size = 1;
    return options;
}

/* ---- Running ---- */

/* The kernels are not optimised here. */
static bool is_small(const mgpu_network *n) {
    bool is_so = n->inputs <= MOST_COLUMNS && n->outputs <= MOST_COLUMNS &&
                 n->parameters.floats <= MOST_FLOATS;
    for (int i = 0; i < n->count; i++)
        is_so &= n->nodes[i].out->cols <= MOST_FLOATS;
    return is_so;
}

static void check_network(const mgpu_tensors *contents) {
    mgpu_network network;
    CHECK_OK(mgpu_description_network(contents, "the import", NULL, &network));
    CHECK_OK(mgpu_state_check(&network.parameters, contents, "the import"));
    mgpu_network_release(&network);
}

static void check_rows(mgpu_model *model) {
    static float x[ROWS * MOST_COLUMNS], y[ROWS * MOST_COLUMNS], last[MOST_COLUMNS];
    const int64_t in = mgpu_model_describe(model)->inputs,
                  out = mgpu_model_describe(model)->outputs;
    if (!is_small(&model->network))
        return;
    for (int i = 0; i < ROWS * in; i++)
        x[i] = (float)(i % 7) - 2.5f;
    if (!ACCEPTS(mgpu_model_predict(model, mgpu_matrix_packed(x, MGPU_F32, ROWS, in),
                                    mgpu_matrix_packed(y, MGPU_F32, ROWS, out))))
        return;
    CHECK_OK(mgpu_model_predict(model, mgpu_matrix_packed(x + (ROWS - 1) * in, MGPU_F32, 1, in),
                                mgpu_matrix_packed(last, MGPU_F32, 1, out)));
    for (int64_t j = 0; j < out; j++)
        CHECK(last[j] == y[(ROWS - 1) * out + j] || __builtin_isnan(last[j]));
}

void check_import(const mgpu_source *source) {
    check_network(&source->contents);
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.inference_batch_size = ROWS;
    mgpu_model *model = NULL;
    if (ACCEPTS(mgpu_source_make_model(source, the_device(), &options, &model)))
        check_rows(model);
    mgpu_model_destroy(model);
}

static void check_saved(mgpu_model *model) {
    const char *path = scratch_path("saved");
    mgpu_model *again;
    CHECK_OK(mgpu_model_save(model, path));
    CHECK_OK(mgpu_model_load(the_device(), path, NULL, &again));
    CHECK(!mgpu_networks_differ(&model->network, &again->network, true, &(mgpu_difference){0}));
    mgpu_model_destroy(again);
}

void try_layers(const char *layers, unsigned mode) {
    mgpu_model_options options = small_options();
    options.layers = layers;
    options.members = mode & 1 ? 2 : 1;
    options.image = mode & 2 ? (mgpu_image_shape){2, 2, 1} : (mgpu_image_shape){0};
    mgpu_network network;
    mgpu_model *model = NULL;
    if (ACCEPTS(mgpu_network_from_options(&network, 4, 2, &options)) && is_small(&network) &&
        ACCEPTS(mgpu_model_create(the_device(), 4, 2, &options, &model))) {
        check_rows(model);
        check_saved(model);
    }
    mgpu_model_destroy(model);
    mgpu_network_release(&network);
}

/* ---- Checkpoints ---- */

/* What we export says what it is. */
static void check_export(const char *path) {
    mgpu_source source;
    mgpu_description description;
    CHECK_OK(mgpu_source_read(path, (mgpu_layer_hints){0}, &source));
    CHECK(source.provenance);
    (void)ACCEPTS(mgpu_source_recorded(&source, &description));
    mgpu_source_free(&source);
}

static void try_whole_exports(const mgpu_source *source, const mgpu_model_options *options) {
    const char *onnx = scratch_path("exported.onnx");
    mgpu_source again = {0};
    if (ACCEPTS(mgpu_export_onnx(source, &(mgpu_export_options){.model = options}, onnx,
                                 &(mgpu_logger){0})) &&
        ACCEPTS(mgpu_source_read(onnx, (mgpu_layer_hints){0}, &again)))
        check_import(&again);
    mgpu_source_free(&again);
    (void)ACCEPTS(mgpu_export_c(source, &(mgpu_c_export_options){.model = options},
                                scratch_path("exported.h"), &(mgpu_logger){0}));
}

/* Bare weights are refused unless they are given an activation. */
static void try_model(const mgpu_source *source, unsigned mode) {
    mgpu_model_options options = small_options();
    if (!source->provenance)
        options.activation = MGPU_ACTIVATION_TANH;
    recorded_model recorded;
    mgpu_model *model = NULL;
    if (ACCEPTS(recorded_model_read(source, &recorded)) &&
        ACCEPTS(mgpu_source_make_model(source, the_device(), &options, &model))) {
        const mgpu_model_info *info = mgpu_model_describe(model);
        CHECK(info->inputs == recorded.schema.inputs && info->outputs == recorded.schema.outputs);
        check_rows(model);
        if (mode & EXPORTS && is_small(&model->network))
            try_whole_exports(source, &options);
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
        try_model(&source, mode);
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

void try_checkpoint(const char *path, mgpu_text var_map, unsigned mode) {
    mgpu_source source;
    if (ACCEPTS(mgpu_source_read(path, (mgpu_layer_hints){0}, &source))) {
        try_model(&source, mode);
        try_hints(path, var_map, mode);
        try_warm_start(path, var_map, mode);
        try_resuming(path);
    }
    mgpu_source_free(&source);
}
