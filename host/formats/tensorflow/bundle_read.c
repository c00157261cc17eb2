#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/crc32c.h"
#include "host/core/sizes.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/bundle.pb-c.h"
#include "host/formats/tensorflow/table.h"

#define DAMAGED(b, format, ...)                                                                    \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s is not a whole TensorFlow checkpoint: " format, (b)->prefix,    \
              __VA_ARGS__)

enum { MAX_SHARDS = 99999 }; /* the names have five digits */

typedef struct bundle {
    const char *prefix;
    mgpu_tf_table table;
    int shards;
    int64_t unread; /* bytes of all the shards, which bounds what the index can make us allocate */
} bundle;

static mgpu_status open_shard(const bundle *b, int shard, mgpu_path *path, mgpu_file *file) {
    MGPU_TRY(mgpu_path_format(path, "%s.data-%05d-of-%05d", b->prefix, shard, b->shards));
    const mgpu_status status = mgpu_file_open(path->text, file);
    if (status == MGPU_ERROR_NOT_FOUND)
        return DAMAGED(b, "%s is missing; copy all of its files", mgpu_path_base(path->text));
    return status;
}

static mgpu_status read_header(bundle *b) {
    const mgpu_tf_record *record = mgpu_tf_table_find(&b->table, (mgpu_bytes){"", 0});
    Mgpu__Tf__BundleHeader *header =
        record
            ? mgpu__tf__bundle_header__unpack(NULL, (size_t)record->value.count, record->value.data)
            : NULL;
    if (!header)
        return DAMAGED(b, "its index has no %s", "header");
    const bool big_endian = header->big_endian != 0;
    b->shards = header->num_shards;
    mgpu__tf__bundle_header__free_unpacked(header, NULL);
    if (b->shards < 1 || b->shards > MAX_SHARDS)
        return DAMAGED(b, "its index claims %d data files", b->shards);
    if (big_endian)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is big-endian; save it again on a little-endian machine", b->prefix);
    for (int shard = 0; shard < b->shards; shard++) {
        mgpu_path path;
        mgpu_file file;
        MGPU_TRY(open_shard(b, shard, &path, &file));
        b->unread = mgpu_size_add(b->unread, file.bytes);
        mgpu_file_close(&file);
    }
    return MGPU_OK;
}

static mgpu_element element_of(int dtype) {
    for (mgpu_element type = 0; dtype != 0 && type < MGPU_ELEMENT_COUNT; type++)
        if (mgpu_tf_dtype(type) == dtype)
            return type;
    return MGPU_ELEMENT_OTHER;
}

static mgpu_status describe(const bundle *b, const char *name, const Mgpu__Tf__BundleEntry *entry,
                            mgpu_array *array) {
    const size_t rank = entry->shape ? entry->shape->n_dim : 0;
    if (rank > MGPU_MAX_RANK)
        return DAMAGED(b, "%s has %zu dimensions, and may have %d", name, rank, MGPU_MAX_RANK);
    *array = (mgpu_array){.type = element_of((int)entry->dtype), .rank = (int)rank};
    for (size_t i = 0; i < rank; i++) {
        array->shape[i] = entry->shape->dim[i]->size;
        if (array->shape[i] < 0)
            return DAMAGED(b, "size %zu of %s is negative", i, name);
    }
    return MGPU_OK;
}

/* NULL, with the error set, if the record holds no entry. */
static Mgpu__Tf__BundleEntry *unpack(const bundle *b, const char *name, const mgpu_tf_record *r) {
    Mgpu__Tf__BundleEntry *entry =
        r ? mgpu__tf__bundle_entry__unpack(NULL, (size_t)r->value.count, r->value.data) : NULL;
    if (!entry)
        (void)DAMAGED(b, "its index does not describe %s", name);
    return entry;
}

static mgpu_status read_range(const bundle *b, const char *name, const Mgpu__Tf__BundleEntry *entry,
                              mgpu_file *file, void *data) {
    const char *base = mgpu_path_base(file->path);
    if (entry->offset < 0 || mgpu_size_add(entry->offset, entry->size) > file->bytes)
        return DAMAGED(b, "%s has %" PRId64 " bytes, and ends within %s", base, file->bytes, name);
    if (fseeko(file->stream, entry->offset, SEEK_SET) != 0)
        return mgpu_refused("read", file->path);
    int64_t got;
    MGPU_TRY(mgpu_file_read(file, data, entry->size, &got));
    if (got != entry->size || entry->crc32c != mgpu_crc32c_masked(mgpu_crc32c(0, data, got)))
        return DAMAGED(b, "%s fails its checksum in %s", name, base);
    return MGPU_OK;
}

static mgpu_status read_data(const bundle *b, const char *name, const Mgpu__Tf__BundleEntry *entry,
                             const mgpu_array *array) {
    if (entry->size != mgpu_array_bytes(array))
        return DAMAGED(b, "%s is %s %s, which is not %" PRId64 " bytes", name,
                       mgpu_element_name(array->type), mgpu_array_shape_text(array).text,
                       entry->size);
    if (entry->shard_id < 0 || entry->shard_id >= b->shards)
        return DAMAGED(b, "%s lies in data file %d of %d", name, entry->shard_id, b->shards);
    mgpu_path path;
    mgpu_file file;
    MGPU_TRY(open_shard(b, entry->shard_id, &path, &file));
    const mgpu_status status = read_range(b, name, entry, &file, array->data);
    mgpu_file_close(&file);
    return status;
}

/* ---- Partitioned variables ---- */

/* A box within the whole tensor, and the key that its own entry lies under. */
typedef struct piece {
    mgpu_array array;
    int64_t start[MGPU_MAX_RANK];
    uint8_t key[2 * MGPU_MAX_TF_KEY_BYTES + 16 * MGPU_MAX_RANK + 8];
    int64_t key_bytes;
} piece;

/* TensorFlow's order-preserving code: n big-endian bytes, with the first n bits flipped. The value
 * is below 2^55, as is any place in a tensor that fits in memory. */
static uint8_t *put_ordered(uint8_t *at, int64_t value) {
    int bytes = 1;
    while (bytes < 8 && value >= (int64_t)1 << (7 * bytes - 1))
        bytes++;
    const uint64_t code = (uint64_t)value ^ ((((uint64_t)1 << bytes) - 1) << 7 * bytes);
    while (bytes-- > 0)
        *at++ = (uint8_t)(code >> 8 * bytes);
    return at;
}

/* A key is a zero, the escaped name, 0 and 1, the rank, and then each start and length. */
static bool locate_piece(const mgpu_tensor *whole, const Mgpu__Tf__Slice *slice, piece *p) {
    p->array = whole->array;
    if (slice->n_extent != (size_t)p->array.rank)
        return false;
    uint8_t *at = p->key;
    *at++ = 0;
    for (const char *c = whole->name; *c; c++)
        at = *c == '\xff' ? mempcpy(at, "\xff", 2) : mempcpy(at, c, 1);
    at = mempcpy(at, (uint8_t[]){0, 1, 1, (uint8_t)p->array.rank}, 4);
    for (int i = 0; i < p->array.rank; i++) {
        const Mgpu__Tf__Extent *extent = slice->extent[i];
        const bool all = extent->limit_case != MGPU__TF__EXTENT__LIMIT_LENGTH;
        const int64_t size = whole->array.shape[i], length = all ? size : extent->length;
        if (extent->start < 0 || length < 0 || extent->start > size - length)
            return false;
        p->start[i] = extent->start;
        p->array.shape[i] = length;
        at = put_ordered(put_ordered(at, extent->start), all ? -1 : length);
    }
    p->key_bytes = at - p->key;
    return true;
}

/* Copies the piece a row at a time. */
static void place_piece(const piece *p, const mgpu_array *whole) {
    const int64_t count = mgpu_array_count(&p->array), size = mgpu_element_bytes(whole->type);
    const int64_t row = whole->rank ? p->array.shape[whole->rank - 1] : 1;
    for (int64_t from = 0; from < count; from += row) {
        int64_t to = 0, rest = from, stride = 1;
        for (int i = whole->rank - 1; i >= 0; i--) {
            to += (p->start[i] + rest % p->array.shape[i]) * stride;
            rest /= p->array.shape[i];
            stride *= whole->shape[i];
        }
        memcpy((char *)whole->data + to * size, (char *)p->array.data + from * size,
               (size_t)(row * size));
    }
}

static mgpu_status read_piece(const bundle *b, const mgpu_tensor *whole, piece *p) {
    const mgpu_bytes key = {p->key, p->key_bytes};
    Mgpu__Tf__BundleEntry *entry = unpack(b, whole->name, mgpu_tf_table_find(&b->table, key));
    if (!entry)
        return MGPU_ERROR_DATA;
    p->array.data = malloc((size_t)mgpu_array_bytes(&p->array) + 1);
    const mgpu_status status = p->array.data ? read_data(b, whole->name, entry, &p->array)
                                             : MGPU_OUT_OF_MEMORY(whole->name);
    if (status == MGPU_OK)
        place_piece(p, &whole->array);
    free(p->array.data);
    mgpu__tf__bundle_entry__free_unpacked(entry, NULL);
    return status;
}

static mgpu_status read_pieces(const bundle *b, const Mgpu__Tf__BundleEntry *entry,
                               const mgpu_tensor *whole) {
    /* Pieces that overlap pass the count below, and must not leave the gaps undefined. */
    memset(whole->array.data, 0, (size_t)mgpu_array_bytes(&whole->array));
    int64_t left = mgpu_array_count(&whole->array);
    for (size_t i = 0; i < entry->n_slices && left >= 0; i++) {
        piece p;
        if (!locate_piece(whole, entry->slices[i], &p))
            return DAMAGED(b, "partition %zu of %s lies outside it", i, whole->name);
        left -= mgpu_array_count(&p.array);
        MGPU_TRY(read_piece(b, whole, &p));
    }
    return left == 0 ? MGPU_OK : DAMAGED(b, "the partitions of %s do not fill it", whole->name);
}

/* ---- The whole ---- */

static mgpu_status read_tensor(bundle *b, const char *name, const Mgpu__Tf__BundleEntry *entry,
                               mgpu_tensors *contents) {
    mgpu_array array;
    MGPU_TRY(describe(b, name, entry, &array));
    const int64_t bytes = mgpu_array_bytes(&array);
    if (bytes > b->unread)
        return DAMAGED(b, "its data ends within %s, which is %s %s", name,
                       mgpu_element_name(array.type), mgpu_array_shape_text(&array).text);
    b->unread -= bytes;
    MGPU_TRY(mgpu_tensors_add(contents, name, &array, &array.data));
    if (!mgpu_element_is_number(array.type))
        return MGPU_OK;
    if (entry->n_slices > 0)
        return read_pieces(b, entry, &contents->tensors[contents->count - 1]);
    return read_data(b, name, entry, &array);
}

static mgpu_status read_bundle(bundle *b, mgpu_tensors *contents) {
    mgpu_path index;
    MGPU_TRY(mgpu_path_format(&index, "%s.index", b->prefix));
    MGPU_TRY(mgpu_tf_table_read(index.text, &b->table));
    MGPU_TRY(read_header(b));
    for (int64_t i = 0; i < b->table.count; i++) {
        const char *name = b->table.records[i].key.data;
        if (*name == '\0') /* the header, or a piece */
            continue;
        Mgpu__Tf__BundleEntry *entry = unpack(b, name, &b->table.records[i]);
        if (!entry)
            return MGPU_ERROR_DATA;
        const mgpu_status status = read_tensor(b, name, entry, contents);
        mgpu__tf__bundle_entry__free_unpacked(entry, NULL);
        MGPU_TRY(status);
    }
    return mgpu_tensors_set_metadata(contents, "format", "tf");
}

mgpu_status mgpu_tf_bundle_read(const char *prefix, mgpu_tensors *contents) {
    *contents = (mgpu_tensors){0};
    bundle b = {.prefix = prefix};
    const mgpu_status status = read_bundle(&b, contents);
    mgpu_tf_table_free(&b.table);
    if (status != MGPU_OK)
        mgpu_tensors_free(contents);
    return status;
}

bool mgpu_is_from_tensorflow(const mgpu_tensors *contents) {
    const char *format = mgpu_tensors_metadata(contents, "format");
    return format && strcmp(format, "tf") == 0;
}
