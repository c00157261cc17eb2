/* Writing a model as a C header, and a Fortran module for it. */
#include "host/convert/export.h"

#include "host/convert/c_export/files.h"
#include "host/model/live_weights.h"

/* With the longest suffix, that is within Fortran's 63 characters. */
enum { LONGEST_PREFIX = 40 };

/* CUDA gives a thread at most this much local memory. */
enum { MOST_GPU_STACK_BYTES = 512 << 10 };

typedef struct exporter {
    const mgpu_c_export_options *options;
    const char *path;
    char prefix[LONGEST_PREFIX + 1];
    mgpu_exported_model exported;
    mgpu_c_writer header, module;
    int64_t stack_bytes;
} exporter;

/* ---- Names and files ---- */

static bool is_letter(char c) {
    return mgpu_lower(c) >= 'a' && mgpu_lower(c) <= 'z';
}

static bool suits_names(char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
}

/* Without one, it is the file's name up to its last dot, with '_' for each '-' and '.'. */
static mgpu_status choose_prefix(exporter *e) {
    const char *given = e->options->prefix, *name = given ? given : mgpu_path_base(e->path);
    const char *dot = given ? NULL : strrchr(name, '.');
    const size_t length = dot ? (size_t)(dot - name) : strlen(name);
    bool good = is_letter(name[0]) && length <= LONGEST_PREFIX;
    for (size_t i = 0; good && i < length; i++) {
        e->prefix[i] = (char)(!given && strchr("-.", name[i]) ? '_' : name[i]);
        good = suits_names(e->prefix[i]);
    }
    MGPU_REQUIRE(good,
                 "'%.*s' cannot start the names of functions; give a --prefix of at most %d "
                 "letters, digits and underscores, with a letter first",
                 (int)length, name, LONGEST_PREFIX);
    return MGPU_OK;
}

/* Any other file could be a part of the source, or the user's own code. */
static mgpu_status require_replaceable(const char *path) {
    if (!mgpu_is_file(path))
        return MGPU_OK;
    char start[sizeof "/* " MGPU_C_EXPORT_MARK] = "";
    int64_t got;
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    const mgpu_status status = mgpu_file_read(&file, start, sizeof start - 1, &got);
    mgpu_file_close(&file);
    MGPU_TRY(status);
    MGPU_REQUIRE(got == 0 || strstr(start, MGPU_C_EXPORT_MARK),
                 "%s is no earlier export, and so is not replaced; name another file, or remove it",
                 path);
    return MGPU_OK;
}

static mgpu_status check_files(const exporter *e) {
    const char *fortran = e->options->fortran;
    MGPU_TRY(require_replaceable(e->path));
    if (!fortran)
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_ends_with(fortran, ".F90"),
                 "the Fortran module needs the preprocessor, so end its name in .F90, unlike %s",
                 fortran);
    MGPU_REQUIRE(!mgpu_ends_with(e->path, ".F90"),
                 "OUT is the C header; give it a name that ends in .h, unlike %s", e->path);
    return require_replaceable(fortran);
}

static mgpu_status write_file(const char *path, const mgpu_c_writer *w) {
    MGPU_TRY(mgpu_make_folders_for(path));
    return mgpu_write_file(NULL, path, &(mgpu_bytes){w->text.data, (int64_t)w->text.bytes}, 1);
}

/* ---- The export ---- */

static void log_result(const exporter *e, const mgpu_logger *logger) {
    const mgpu_model *model = e->exported.model;
    const float scale = mgpu_model_float_scale(model);
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", e->path, e->exported.source->path.text);
    if (e->options->fortran)
        mgpu_log(logger, MGPU_LOG_INFO, "wrote the module %s_network to %s", e->prefix,
                 e->options->fortran);
    mgpu_log(logger, MGPU_LOG_INFO,
             "%s_predict_f64 takes %" PRId64 " inputs and gives %" PRId64 " outputs, with %" PRId64
             " bytes of local arrays",
             e->prefix, model->network.inputs, model->network.outputs, e->stack_bytes);
    if (scale != 1)
        mgpu_log(logger, MGPU_LOG_INFO, "it multiplies the inputs by %.9g itself", (double)scale);
    if (e->stack_bytes > MOST_GPU_STACK_BYTES)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "a GPU's thread cannot hold those arrays; call mgpu_model_predict there");
}

static mgpu_status export(exporter *e, const mgpu_source *source, const mgpu_logger *logger) {
    MGPU_TRY(choose_prefix(e));
    MGPU_TRY(check_files(e));
    MGPU_TRY(mgpu_exported_model_make(source, e->options->model, &e->exported));
    MGPU_REQUIRE(e->exported.model->network.parameters.floats <= INT32_MAX,
                 "%s has more than %d weights, too many for a header; call mgpu_model_predict",
                 source->path.text, INT32_MAX);
    MGPU_TRY(mgpu_c_write_header(&e->header, &e->exported, &e->stack_bytes));
    mgpu_c_write_fortran(&e->module, e->exported.model);
    if (e->header.text.failed || e->module.text.failed)
        return MGPU_OUT_OF_MEMORY("the export");
    MGPU_TRY(write_file(e->path, &e->header));
    if (e->options->fortran)
        MGPU_TRY(write_file(e->options->fortran, &e->module));
    log_result(e, logger);
    return MGPU_OK;
}

mgpu_status mgpu_export_c(const mgpu_source *source, const mgpu_c_export_options *options,
                          const char *path, const mgpu_logger *logger) {
    exporter e = {.options = options, .path = path};
    e.header.prefix = e.module.prefix = e.prefix;
    const mgpu_status status = export(&e, source, logger);
    mgpu_buffer_free(&e.header.text);
    mgpu_buffer_free(&e.module.text);
    mgpu_exported_model_free(&e.exported);
    return status;
}
