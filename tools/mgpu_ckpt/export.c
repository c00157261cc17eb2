#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "tools/common/inference.h"
#include "tools/common/recorded.h"
#include "tools/common/source.h"
#include "tools/mgpu_ckpt/commands.h"

enum { FORMAT_C, FORMAT_ONNX, FORMAT_TF, FORMAT_TORCH };

typedef struct export_options {
    foreign_options foreign;
    flag_value in, out, format, allow_rounding, prefix, fortran;
} export_options;

static const flag_choice formats[] = {
    {"c", FORMAT_C}, {"onnx", FORMAT_ONNX}, {"tf", FORMAT_TF}, {"torch", FORMAT_TORCH}, {NULL, 0}};

static const flag flags[] = {
    FLAG_OPERAND_OF(export_options, in, "IN"),
    FLAG_OPERAND_OF(export_options, out, "OUT"),
    FLAG_OF(export_options, CHOICE, format, "NAME",
            "a C header or ONNX, for any network; for a chain of dense layers also a TensorFlow "
            "bundle with the "
            "optimizer's state, or an nn.Sequential as safetensors",
            .choices = formats),
    FLAG_OF(export_options, SWITCH, allow_rounding, NULL,
            "accept fp32 where it resolves a standardised column coarsely"),
    FLAG_OF(export_options, TEXT, prefix, "NAME",
            "what a C header's names start with; by default the file's name"),
    FLAG_OF(export_options, TEXT, fortran, "FILE",
            "also write a Fortran module for a C header, to this .F90 file"),
    FOREIGN_FLAGS,
};

static bool names_folder(const char *out) {
    return mgpu_is_folder(out) || mgpu_ends_with(out, "/");
}

/* Only a file that the user has named is replaced. */
static mgpu_status require_new_in_folder(const char *out, const char *file, const char *name) {
    MGPU_REQUIRE(!names_folder(out) || !mgpu_is_file(file),
                 "the export would replace %s; give that as OUT if it should", name);
    return MGPU_OK;
}

static const char *separator_after(const char *folder) {
    return mgpu_ends_with(folder, "/") ? "" : "/";
}

static mgpu_status export_tf(const mgpu_source *source, const mgpu_export_options *options,
                             const char *out, const mgpu_logger *logger) {
    mgpu_path prefix, index, source_index;
    (void)mgpu_tf_bundle_prefix(out, &prefix); /* for the name alone */
    if (names_folder(out))
        MGPU_TRY(mgpu_path_format(&prefix, "%s%smodel.ckpt-%" PRId64, out, separator_after(out),
                                  mgpu_max(source->step, 0)));
    MGPU_TRY(mgpu_path_format(&index, "%s.index", prefix.text));
    MGPU_TRY(mgpu_path_format(&source_index, "%s.index", source->path.text));
    MGPU_REQUIRE(!mgpu_is_same_file(index.text, source_index.text),
                 "the export would replace %s, which it is made from; give another OUT",
                 prefix.text);
    MGPU_TRY(require_new_in_folder(out, index.text, prefix.text));
    return mgpu_export_tf(source, options, prefix.text, logger);
}

/* For a format of one file, which in a folder gets this name. */
static mgpu_status choose_file(const mgpu_source *source, const char *out, const char *name,
                               mgpu_path *file) {
    mgpu_path path;
    MGPU_TRY(names_folder(out) ? mgpu_path_format(&path, "%s%s%s", out, separator_after(out), name)
                               : mgpu_path_format(&path, "%s", out));
    MGPU_REQUIRE(!mgpu_is_same_file(path.text, source->path.text) && !is_our_checkpoint(path.text),
                 "the export would replace the checkpoint %s; give another OUT", path.text);
    MGPU_REQUIRE(!is_file_of_a_run(path.text),
                 "%s names a file of a run or a checkpoint; give another OUT", path.text);
    *file = path;
    return require_new_in_folder(out, path.text, path.text);
}

static mgpu_status export_onnx(const mgpu_source *source, const mgpu_export_options *options,
                               const char *out, const mgpu_logger *logger) {
    mgpu_path path;
    MGPU_TRY(choose_file(source, out, "model.onnx", &path));
    /* Any other file could be a part of the source, as the weights beside an ONNX file are. */
    MGPU_REQUIRE(!source->is_graph || !mgpu_is_file(path.text) || mgpu_onnx_is_file(path.text),
                 "%s is no ONNX file, and so is not replaced; give another OUT", path.text);
    return mgpu_export_onnx(source, options, path.text, logger);
}

static mgpu_status export_torch(const mgpu_source *source, const mgpu_export_options *options,
                                const char *out, const mgpu_logger *logger) {
    mgpu_path path;
    MGPU_TRY(choose_file(source, out, "model.safetensors", &path));
    return mgpu_export_torch(source, options, path.text, logger);
}

static mgpu_status export_c(const mgpu_source *source, const mgpu_c_export_options *options,
                            const char *out, const mgpu_logger *logger) {
    mgpu_path path;
    MGPU_TRY(choose_file(source, out, "model.h", &path));
    return mgpu_export_c(source, options, path.text, logger);
}

static mgpu_status export(const export_options *o, const mgpu_logger *logger, mgpu_source *source) {
    MGPU_REQUIRE(o->format.set, "export needs --format c, onnx, tf or torch");
    MGPU_REQUIRE(o->format.integer == FORMAT_C || !(o->prefix.set || o->fortran.set),
                 "--prefix and --fortran are for --format c");
    MGPU_REQUIRE(strlen(o->out.text) < MGPU_PATH_BYTES,
                 "OUT is too long a path; use a shorter one");
    MGPU_TRY(as_bad_input(source_read(o->in.text, LAYER_HINTS_IN(&o->foreign), source)));
    mgpu_source_log_choice(source, logger);
    if (source->provenance)
        MGPU_TRY(foreign_check(&o->foreign, source));
    const mgpu_model_options model = foreign_model_options(&o->foreign);
    const mgpu_export_options options = {&model, o->allow_rounding.integer};
    if (o->format.integer == FORMAT_C)
        return export_c(source, &(mgpu_c_export_options){&model, o->prefix.text, o->fortran.text},
                        o->out.text, logger);
    if (o->format.integer == FORMAT_ONNX)
        return export_onnx(source, &options, o->out.text, logger);
    return (o->format.integer == FORMAT_TF ? export_tf : export_torch)(source, &options,
                                                                       o->out.text, logger);
}

static int run(console *c, const void *values) {
    mgpu_source source = {0};
    const mgpu_status status = export(values, &(mgpu_logger){console_log, c}, &source);
    mgpu_source_free(&source);
    return program_end(c, status);
}

const command export_command = {"export",
                                "--format c|onnx|tf|torch [OPTION]... IN OUT",
                                "Writes a checkpoint for another framework or your own kernels, to "
                                "a prefix, a file or a folder.",
                                {flags, sizeof flags / sizeof *flags},
                                sizeof(export_options),
                                run};
