/* Reading a TensorProto: from raw bytes, a typed field, or another file. */
#include <errno.h>
#include <stdlib.h>

#include "host/convert/onnx/nd.h"
#include "host/core/files.h"

enum { EXTERNAL = 1 };

static const mgpu_element elements[] = {
    [MGPU_ND_FLOAT] = MGPU_ELEMENT_F32,  [MGPU_ND_UINT8] = MGPU_ELEMENT_U8,
    [MGPU_ND_INT8] = MGPU_ELEMENT_I8,    [MGPU_ND_UINT16] = MGPU_ELEMENT_U16,
    [MGPU_ND_INT16] = MGPU_ELEMENT_I16,  [MGPU_ND_INT32] = MGPU_ELEMENT_I32,
    [MGPU_ND_INT64] = MGPU_ELEMENT_I64,  [MGPU_ND_STRING] = MGPU_ELEMENT_STRING,
    [MGPU_ND_BOOL] = MGPU_ELEMENT_BOOL,  [MGPU_ND_FLOAT16] = MGPU_ELEMENT_F16,
    [MGPU_ND_DOUBLE] = MGPU_ELEMENT_F64, [MGPU_ND_UINT32] = MGPU_ELEMENT_U32,
    [MGPU_ND_UINT64] = MGPU_ELEMENT_U64, [MGPU_ND_BFLOAT16] = MGPU_ELEMENT_BF16};

mgpu_nd_type mgpu_nd_type_of(mgpu_importer *im, int64_t number) {
    MGPU_SUPPORTED(
        im, (number >= MGPU_ND_FLOAT && number <= MGPU_ND_UINT64) || number == MGPU_ND_BFLOAT16,
        "mgpu does not read ONNX's element type %" PRId64 "; export the network in float32",
        number);
    return (mgpu_nd_type)number;
}

/* ---- External data ---- */

static const char *entry_of(const Mgpu__Onnx__Tensor *t, const char *key) {
    const char *value = NULL;
    for (size_t i = 0; i < t->n_external_data; i++)
        if (strcmp(mgpu_or_empty(t->external_data[i]->key), key) == 0)
            value = mgpu_or_empty(t->external_data[i]->value);
    return value;
}

/* Where the file really is, once links are followed, must be in or below the model's folder. */
static void locate(mgpu_importer *im, const char *location, char real[PATH_MAX]) {
    mgpu_path folder, path;
    char real_folder[PATH_MAX];
    mgpu_importer_try(im, mgpu_path_folder(im->path, &folder));
    mgpu_importer_try(im, mgpu_path_format(&path, "%s/%s", folder.text, location));
    mgpu_importer_spend(im, PATH_MAX + 64 * (int64_t)strlen(path.text)); /* for the system's work */
    const bool is_found =
        *location != '/' && realpath(folder.text, real_folder) && realpath(path.text, real);
    MGPU_VALID(im, is_found || *location == '/',
               "its weights are in '%.200s', which cannot be found (%s); copy that file along with "
               "the model",
               location, strerror(errno));
    const size_t length = is_found && strcmp(real_folder, "/") != 0 ? strlen(real_folder) : 0;
    MGPU_VALID(im, is_found && strncmp(real, real_folder, length) == 0 && real[length] == '/',
               "its external data '%.200s' lies outside the model's folder; put the file itself, "
               "and no link to it, beside the model",
               location);
}

static mgpu_status read_part(const char *path, int64_t offset, int64_t bytes, void *to,
                             int64_t *file_bytes) {
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    *file_bytes = file.bytes;
    int64_t got = to ? 0 : file.bytes - offset;
    mgpu_status status = MGPU_OK;
    if (to && fseeko(file.stream, offset, SEEK_SET) == 0)
        status = mgpu_file_read(&file, to, bytes, &got);
    mgpu_file_close(&file);
    MGPU_TRY(status);
    MGPU_REQUIRE(got >= bytes, "%s is too short for its weights; copy or export it again", path);
    return MGPU_OK;
}

/* Tensors may overlap, so a file raises the allowance by no more than its own size. */
static void allow_for_part(mgpu_importer *im, const char *path, int64_t bytes, int64_t file_bytes) {
    if (!im->external_bytes)
        im->external_bytes = mgpu_importer_table(im);
    int64_t *allowed = mgpu_importer_get(im, im->external_bytes, path);
    if (!allowed)
        mgpu_importer_put(im, im->external_bytes, path, allowed = MGPU_NEW(im, int64_t, 1));
    bytes = mgpu_max(0, mgpu_min(bytes, file_bytes - *allowed));
    *allowed += bytes;
    mgpu_importer_allow_for(im, bytes);
}

static void *read_external(mgpu_importer *im, const Mgpu__Onnx__Tensor *t, int64_t bytes) {
    const char *start = entry_of(t, "offset"), *length = entry_of(t, "length");
    const int64_t offset = start ? mgpu_parse_integer(start) : 0;
    MGPU_VALID(im, offset >= 0 && (!length || mgpu_parse_integer(length) == bytes),
               "the offset or length of the tensor '%.200s' is wrong", mgpu_or_empty(t->name));
    char path[PATH_MAX];
    int64_t file_bytes = 0;
    locate(im, mgpu_or_empty(entry_of(t, "location")), path);
    mgpu_importer_try(im, read_part(path, offset, bytes, NULL, &file_bytes));
    allow_for_part(im, path, bytes, file_bytes);
    void *data = mgpu_importer_allocate(im, bytes, 1);
    mgpu_importer_try(im, read_part(path, offset, bytes, data, &file_bytes));
    return data;
}

/* ---- Data in the model's own file ---- */

/* Narrow types are stored as int32, and the two of 16-bit floats as their bits. */
static size_t point_at_field(mgpu_importer *im, const Mgpu__Onnx__Tensor *t, mgpu_array *a) {
    switch (a->type) {
    case MGPU_ELEMENT_F32:
        return a->data = t->float_data, t->n_float_data;
    case MGPU_ELEMENT_F64:
        return a->data = t->double_data, t->n_double_data;
    case MGPU_ELEMENT_I64:
        return a->data = t->int64_data, t->n_int64_data;
    case MGPU_ELEMENT_U32:
    case MGPU_ELEMENT_U64:
        return a->type = MGPU_ELEMENT_U64, a->data = t->uint64_data, t->n_uint64_data;
    case MGPU_ELEMENT_F16:
    case MGPU_ELEMENT_BF16:
        a->data = MGPU_NEW(im, uint16_t, (int64_t)t->n_int32_data);
        for (size_t i = 0; i < t->n_int32_data; i++)
            ((uint16_t *)a->data)[i] = (uint16_t)t->int32_data[i];
        return t->n_int32_data;
    default:
        return a->type = MGPU_ELEMENT_I32, a->data = t->int32_data, t->n_int32_data;
    }
}

static bool find_data(mgpu_importer *im, const Mgpu__Onnx__Tensor *t, mgpu_array *a) {
    if (t->data_location == EXTERNAL) {
        a->data = read_external(im, t, mgpu_array_bytes(a));
        return true;
    }
    if (t->raw_data.len == 0)
        return (int64_t)point_at_field(im, t, a) == a->shape[0];
    a->data = t->raw_data.data;
    return (int64_t)t->raw_data.len == mgpu_array_bytes(a);
}

/* ONNX does not mark what was trained, but PyTorch's and Keras's layers name it so. */
static bool names_a_parameter(const char *name) {
    static const char *const words[] = {"weight", "bias", "kernel", "gamma", "beta", "alpha"};
    const char *last = name;
    for (const char *c = name; *c; c++)
        last = *c == '.' || *c == '/' ? c + 1 : last;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strlen(words[i]) == strcspn(last, ":") && mgpu_starts_with(last, words[i]))
            return true;
    return false;
}

mgpu_nd mgpu_nd_read(mgpu_importer *im, const Mgpu__Onnx__Tensor *t) {
    const char *name = mgpu_or_empty(t->name);
    mgpu_importer_spend(im, (int64_t)(strlen(name) + 64 * t->n_external_data));
    mgpu_nd x = {.type = mgpu_nd_type_of(im, t->data_type), .row_axis = MGPU_NO_AXIS};
    const int64_t count = mgpu_nd_check_shape(im, t->dims, (int64_t)t->n_dims);
    for (; x.rank < (int)t->n_dims; x.rank++)
        x.dims[x.rank] = t->dims[x.rank];
    mgpu_array *values = MGPU_NEW(im, mgpu_array, 1);
    *values = (mgpu_array){.type = elements[x.type], .rank = 1, .shape = {count}};
    const bool is_text = x.type == MGPU_ND_STRING;
    MGPU_VALID(im, is_text ? (int64_t)t->n_string_data == count : find_data(im, t, values),
               "the tensor '%.200s' does not hold the %" PRId64 " numbers of its shape", name,
               count);
    x.view = is_text ? mgpu_nd_range(im, 0, 1, count).view
                     : mgpu_term_add(im, (mgpu_term){.kind = MGPU_TERM_CONSTANT,
                                                     .cols = count,
                                                     .values = values,
                                                     .is_parameter = mgpu_nd_type_is_real(x.type) &&
                                                                     names_a_parameter(name)});
    return x;
}
