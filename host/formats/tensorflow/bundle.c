/* A bundle's names and types, and writing one. bundle_read.c reads one. */
#include "host/formats/tensorflow/bundle.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/crc32c.h"
#include "host/core/text.h"
#include "host/formats/tensorflow/bundle.pb-c.h"
#include "host/formats/tensorflow/table.h"

int mgpu_tf_dtype(mgpu_element type) {
    static const Mgpu__Tf__Dtype dtypes[MGPU_ELEMENT_COUNT] = {
        [MGPU_ELEMENT_BOOL] = MGPU__TF__DTYPE__BOOL,
        [MGPU_ELEMENT_U8] = MGPU__TF__DTYPE__U8,
        [MGPU_ELEMENT_U16] = MGPU__TF__DTYPE__U16,
        [MGPU_ELEMENT_U32] = MGPU__TF__DTYPE__U32,
        [MGPU_ELEMENT_U64] = MGPU__TF__DTYPE__U64,
        [MGPU_ELEMENT_I8] = MGPU__TF__DTYPE__I8,
        [MGPU_ELEMENT_I16] = MGPU__TF__DTYPE__I16,
        [MGPU_ELEMENT_I32] = MGPU__TF__DTYPE__I32,
        [MGPU_ELEMENT_I64] = MGPU__TF__DTYPE__I64,
        [MGPU_ELEMENT_F16] = MGPU__TF__DTYPE__F16,
        [MGPU_ELEMENT_BF16] = MGPU__TF__DTYPE__BF16,
        [MGPU_ELEMENT_F32] = MGPU__TF__DTYPE__F32,
        [MGPU_ELEMENT_F64] = MGPU__TF__DTYPE__F64,
        [MGPU_ELEMENT_STRING] = MGPU__TF__DTYPE__STRING,
    };
    return (int)dtypes[type];
}

static bool has_index(const char *path, size_t length, mgpu_path *prefix) {
    mgpu_path index;
    return mgpu_path_format(prefix, "%.*s", (int)length, path) == MGPU_OK &&
           mgpu_path_format(&index, "%s.index", prefix->text) == MGPU_OK &&
           mgpu_is_file(index.text);
}

bool mgpu_tf_bundle_prefix(const char *path, mgpu_path *prefix) {
    const char *dot = strrchr(mgpu_path_base(path), '.');
    const bool part = dot && (strcmp(dot, ".index") == 0 || strcmp(dot, ".meta") == 0 ||
                              mgpu_starts_with(dot, ".data-"));
    return has_index(path, part ? (size_t)(dot - path) : strlen(path), prefix);
}

/* Room for a header or an entry: a dimension takes at most 12 bytes, and the other fields 40. */
typedef struct packed {
    uint8_t bytes[12 * MGPU_MAX_RANK + 64];
} packed;

static mgpu_bytes pack_header(packed *room) {
    Mgpu__Tf__BundleVersion version = MGPU__TF__BUNDLE_VERSION__INIT;
    version.producer = 1;
    Mgpu__Tf__BundleHeader header = MGPU__TF__BUNDLE_HEADER__INIT;
    header.num_shards = 1;
    header.version = &version;
    return (mgpu_bytes){room, (int64_t)mgpu__tf__bundle_header__pack(&header, room->bytes)};
}

static mgpu_bytes pack_entry(const mgpu_array *array, int64_t offset, packed *room) {
    Mgpu__Tf__Dimension dimensions[MGPU_MAX_RANK], *list[MGPU_MAX_RANK];
    for (int i = 0; i < array->rank; i++) {
        list[i] = &dimensions[i];
        mgpu__tf__dimension__init(list[i]);
        list[i]->size = array->shape[i];
    }
    Mgpu__Tf__Shape shape = MGPU__TF__SHAPE__INIT;
    shape.n_dim = (size_t)array->rank;
    shape.dim = list;
    Mgpu__Tf__BundleEntry entry = MGPU__TF__BUNDLE_ENTRY__INIT;
    entry.dtype = (Mgpu__Tf__Dtype)mgpu_tf_dtype(array->type);
    entry.shape = &shape;
    entry.offset = offset;
    entry.size = mgpu_array_bytes(array);
    entry.crc32c = mgpu_crc32c_masked(mgpu_crc32c(0, array->data, entry.size));
    return (mgpu_bytes){room, (int64_t)mgpu__tf__bundle_entry__pack(&entry, room->bytes)};
}

/* Each list has room for every tensor and the header. */
static mgpu_status write_bundle(const char *prefix, const mgpu_tensors *contents, mgpu_bytes *data,
                                mgpu_tf_record *records, packed *values) {
    const int64_t count = contents->count;
    for (int64_t i = 0, offset = 0; i < count; offset += data[i++].count) {
        const mgpu_tensor *tensor = &contents->tensors[i];
        MGPU_REQUIRE(mgpu_element_is_number(tensor->array.type),
                     "cannot write %s: %s does not hold numbers", prefix, tensor->name);
        data[i] = (mgpu_bytes){tensor->array.data, mgpu_array_bytes(&tensor->array)};
        records[i] = (mgpu_tf_record){{tensor->name, (int64_t)strlen(tensor->name)},
                                      pack_entry(&tensor->array, offset, &values[i])};
    }
    records[count] = (mgpu_tf_record){{"", 0}, pack_header(&values[count])};
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s.data-00000-of-00001", prefix));
    MGPU_TRY(mgpu_write_file(NULL, path.text, data, count));
    MGPU_TRY(mgpu_path_format(&path, "%s.index", prefix));
    return mgpu_tf_table_write(path.text, records, count + 1);
}

mgpu_status mgpu_tf_bundle_write(const char *prefix, const mgpu_tensors *contents) {
    const size_t room = (size_t)contents->count + 1;
    mgpu_bytes *data = calloc(room, sizeof *data);
    mgpu_tf_record *records = calloc(room, sizeof *records);
    packed *values = calloc(room, sizeof *values);
    const mgpu_status status = data && records && values
                                   ? write_bundle(prefix, contents, data, records, values)
                                   : MGPU_OUT_OF_MEMORY(prefix);
    free(values);
    free(records);
    free(data);
    return status;
}
