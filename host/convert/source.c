#include "host/convert/source.h"

#include <inttypes.h>
#include <unistd.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/folder.h"
#include "host/convert/onnx/import.h"
#include "host/convert/torch_module.h"
#include "host/convert/unreadable.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/state.h"

static mgpu_status read_file(mgpu_source *s) {
    const char *path = s->path.text;
    if ((s->is_graph = mgpu_onnx_is_file(path)))
        return mgpu_onnx_import_file(path, &s->contents);
    const mgpu_status status = mgpu_checkpoint_read_any(path, &s->contents);
    if (status == MGPU_ERROR_DATA) {
        MGPU_TRY(mgpu_tf_refuse_v1(path));
        MGPU_TRY(mgpu_refuse_unreadable(path));
    }
    return status;
}

static mgpu_status read_foreign_folder(const char *folder, mgpu_source *s) {
    mgpu_path variables;
    MGPU_TRY(mgpu_tf_latest(folder, &s->path));
    MGPU_TRY(mgpu_path_format(&variables, "%s/variables/variables", folder));
    if (s->path.text[0] || mgpu_tf_bundle_prefix(variables.text, &s->path))
        return mgpu_tf_bundle_read(s->path.text, &s->contents);
    MGPU_TRY(mgpu_path_format(&s->path, "%s/model.safetensors", folder));
    if (mgpu_is_file(s->path.text))
        return read_file(s);
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "the folder %s holds no checkpoint of mgpu's or TensorFlow's; name a model "
                     "folder, or a file",
                     folder);
}

static mgpu_status read_folder(const char *folder, const mgpu_logger *logger, mgpu_source *s) {
    mgpu_newest newest;
    MGPU_TRY(logger ? mgpu_folder_read_newest(folder, logger, &newest)
                    : mgpu_folder_read_best(folder, &newest, &s->newest_step));
    if (newest.step < 0)
        return read_foreign_folder(folder, s);
    s->is_best = !logger && s->newest_step >= 0;
    s->path = newest.path;
    s->contents = newest.contents;
    return MGPU_OK;
}

static mgpu_status read_contents(const char *path, const mgpu_logger *logger, mgpu_source *s) {
    MGPU_REQUIRE(*path, "the checkpoint's path is empty; name a file or a model folder");
    if (mgpu_is_folder(path))
        return read_folder(path, logger, s);
    const bool exists = access(path, F_OK) == 0;
    if (mgpu_tf_bundle_prefix(path, &s->path) || (*s->path.text && strcmp(s->path.text, path) != 0))
        return mgpu_tf_bundle_read(s->path.text, &s->contents);
    const char *base = mgpu_path_base(path);
    if (exists && (strcmp(base, "checkpoint") == 0 || strcmp(base, "saved_model.pb") == 0)) {
        mgpu_path folder;
        MGPU_TRY(mgpu_path_folder(path, &folder));
        return read_foreign_folder(folder.text, s);
    }
    /* Ours may be named as a prefix is. */
    MGPU_TRY(mgpu_path_format(&s->path, "%s.safetensors", path));
    if (exists || !mgpu_is_file(s->path.text))
        MGPU_TRY(mgpu_path_format(&s->path, "%s", path));
    return read_file(s);
}

static int64_t find_step(const mgpu_tensors *contents) {
    static const char *const names[] = {"global_step", "step", "optimizer/iter",
                                        "optimizer/_iterations", "model/optimizer/_iterations"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        for (int64_t j = 0; j < contents->count; j++) {
            const mgpu_tensor *t = &contents->tensors[j];
            if (!mgpu_text_equal(mgpu_variable_name(mgpu_text_of(t->name)),
                                 mgpu_text_of(names[i])) ||
                mgpu_array_count(&t->array) != 1)
                continue;
            const double step = mgpu_array_get(&t->array, 0);
            if (step >= 0 && step < 0x1p63)
                return (int64_t)step;
        }
    }
    return -1;
}

/* A PyTorch export of release 0.1 has only its module. */
static mgpu_status read_module(mgpu_source *s, const char *module) {
    mgpu_layers layers;
    mgpu_model_options options;
    mgpu_status status =
        mgpu_layers_find(&s->contents, s->path.text, true, (mgpu_layer_hints){0}, &layers);
    if (status == MGPU_OK && mgpu_torch_module_read(module, &layers, &options)) {
        s->provenance = mgpu_provenance_of_chain(&layers, &options);
        status = s->provenance ? MGPU_OK : MGPU_OUT_OF_MEMORY(s->path.text);
    }
    mgpu_layers_free(&layers);
    return status;
}

static mgpu_status interpret_contents(mgpu_source *s, mgpu_layer_hints hints) {
    s->step = find_step(&s->contents);
    MGPU_TRY(mgpu_provenance_read(&s->contents, s->path.text, &s->provenance));
    const char *module = mgpu_tensors_metadata(&s->contents, "module");
    if (module && !s->provenance)
        MGPU_TRY(read_module(s, module));
    return mgpu_layers_find(&s->contents, s->path.text, s->provenance != NULL, hints, &s->layers);
}

mgpu_status mgpu_source_read_whole(const char *path, mgpu_layer_hints hints,
                                   const mgpu_logger *logger, mgpu_source *s) {
    *s = (mgpu_source){.step = -1};
    MGPU_TRY(read_contents(path, logger, s));
    return interpret_contents(s, hints);
}

mgpu_status mgpu_source_from_onnx(mgpu_bytes onnx, const char *path, mgpu_layer_hints hints,
                                  mgpu_source *s) {
    *s = (mgpu_source){.step = -1, .is_graph = true};
    MGPU_TRY(mgpu_path_format(&s->path, "%s", path));
    MGPU_TRY(mgpu_onnx_import(onnx.data, onnx.count, path, &s->contents));
    return interpret_contents(s, hints);
}

mgpu_status mgpu_source_read(const char *path, mgpu_layer_hints hints, mgpu_source *source) {
    return mgpu_source_read_whole(path, hints, NULL, source);
}

void mgpu_source_log_choice(const mgpu_source *s, const mgpu_logger *logger) {
    if (s->is_best && s->step == s->newest_step)
        mgpu_log(logger, MGPU_LOG_INFO, "taking %s: the best by validation, and the newest",
                 s->path.text);
    else if (s->is_best)
        mgpu_log(logger, MGPU_LOG_INFO,
                 "taking %s: the best by validation; for the newest, of step %" PRId64
                 ", name its file",
                 s->path.text, s->newest_step);
}

void mgpu_source_free(mgpu_source *source) {
    json_decref(source->provenance);
    source->provenance = NULL;
    mgpu_layers_free(&source->layers);
    mgpu_tensors_free(&source->contents);
}
