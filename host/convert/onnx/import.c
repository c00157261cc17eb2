#include "host/convert/onnx/import.h"

#include <fenv.h>
#include <stdlib.h>
#include <strings.h>

#include "host/checkpoint/description.h"
#include "host/checkpoint/statistics.h"
#include "host/convert/onnx/columns.h"
#include "host/convert/onnx/exported.h"
#include "host/convert/onnx/graph.h"
#include "host/core/files.h"

/* Instrumented code would take far longer to use it all. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { ALLOWANCE = MGPU_MAX_ONNX_WORK_BYTES / 128 };
#else
enum { ALLOWANCE = MGPU_MAX_ONNX_WORK_BYTES };
#endif

static void describe(mgpu_importer *im, mgpu_scaling *scalings, mgpu_tensors *contents) {
    const mgpu_network *n = &im->network;
    mgpu_model_info info = {.input_scale = 1, .loss = MGPU_LOSS_MSE, .huber_delta = 1};
    mgpu_exported_read(im, &scalings[MGPU_SIDE_INPUTS], &info, contents);
    bool standardizes[MGPU_SIDES];
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        const mgpu_saved_statistics s = {.mean = scalings[side].mean,
                                         .deviation = scalings[side].deviation,
                                         .count =
                                             side == MGPU_SIDE_INPUTS ? n->inputs : n->outputs};
        standardizes[side] = s.mean != NULL;
        if (s.mean)
            mgpu_importer_try(im, mgpu_statistics_add_side(n, side, s, contents));
    }
    mgpu_importer_try(im, mgpu_description_write_network(n, &info, standardizes, contents));
}

static void convert(mgpu_importer *im, mgpu_tensors *contents) {
    const mgpu_nd **inputs = mgpu_columns_of_inputs(im);
    mgpu_view outputs = mgpu_columns_of_outputs(im, inputs, mgpu_graph_run(im, inputs));
    mgpu_scaling scalings[MGPU_SIDES];
    mgpu_terms_fuse_constants(im, outputs);
    mgpu_terms_take_scalings(im, &outputs, scalings);
    mgpu_terms_fuse_activations(im, outputs);
    mgpu_terms_emit(im, outputs, contents);
    describe(im, scalings, contents);
}

/* What a refusal's longjmp leaves changed belongs to the caller, and so keeps its value. */
static void run(mgpu_importer *im, mgpu_bytes file, mgpu_tensors *contents) {
    if (setjmp(im->exit) != 0)
        return;
    mgpu_importer_allow_for(im, file.count);
    im->model =
        mgpu_importer_unpack(im, &mgpu__onnx__model__descriptor, file.data, (size_t)file.count);
    MGPU_VALID(im, im->model->graph, "it holds no ONNX graph; copy or export it again");
    convert(im, contents);
}

/* Folding may overflow or divide by zero, and a simulation may have turned traps on. */
static void try_import(mgpu_importer *im, mgpu_bytes file, mgpu_tensors *contents) {
    *contents = (mgpu_tensors){0};
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    run(im, file, contents);
    fesetenv(&callers);
    mgpu_importer_free(im);
    if (im->status != MGPU_OK)
        mgpu_tensors_free(contents);
}

mgpu_status mgpu_onnx_import(const void *bytes, int64_t size, const char *path,
                             mgpu_tensors *contents) {
    mgpu_importer im = {.path = path, .allowance = ALLOWANCE};
    try_import(&im, (mgpu_bytes){bytes, size}, contents);
    if (im.status == MGPU_ERROR_UNSUPPORTED && im.has_other_reading) {
        im = (mgpu_importer){.path = path, .allowance = ALLOWANCE, .is_other_reading = true};
        try_import(&im, (mgpu_bytes){bytes, size}, contents);
    }
    return im.status;
}

mgpu_status mgpu_onnx_import_file(const char *path, mgpu_tensors *contents) {
    char *bytes;
    int64_t size;
    MGPU_TRY(mgpu_read_file(path, MGPU_MAX_ONNX_BYTES, &bytes, &size));
    const mgpu_status status = mgpu_onnx_import(bytes, size, path, contents);
    free(bytes);
    return status;
}

/* A model has no signature, but starts with its small IR version, and then one of the fields from
 * the producer's name to the opsets. A safetensors file may start so too, but with zeros after. */
static bool starts_as_a_model(const unsigned char start[8]) {
    return start[0] == 0x08 && start[1] >= 1 && start[1] < 0x80 && start[2] != 0 &&
           strchr("\x12\x1a\x22\x28\x32\x3a\x42", start[2]) && memcmp(start + 4, "\0\0\0", 4) != 0;
}

bool mgpu_onnx_is_file(const char *path) {
    const char *ending = strrchr(path, '.');
    mgpu_file file;
    unsigned char start[8] = {0};
    int64_t got;
    if (mgpu_file_open(path, &file) != MGPU_OK)
        return false;
    (void)mgpu_file_read(&file, start, sizeof start, &got);
    mgpu_file_close(&file);
    return starts_as_a_model(start) || (ending && strcasecmp(ending, ".onnx") == 0);
}
