#include "host/formats/tensorflow/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/buffer.h"
#include "host/core/crc32c.h"
#include "host/core/sizes.h"

static const uint64_t magic = 0xDB4775248B80FB57U;

/* A trailer is a compression byte and a checksum. */
enum { FOOTER_BYTES = 48, HANDLES_BYTES = 40, TRAILER_BYTES = 5, MAX_VARINT_BYTES = 10 };

static int compare_keys(mgpu_bytes a, mgpu_bytes b) {
    const int order = memcmp(a.data, b.data, (size_t)mgpu_min(a.count, b.count));
    return order ? order : (a.count > b.count) - (a.count < b.count);
}

static int by_key(const void *a, const void *b) {
    return compare_keys(((const mgpu_tf_record *)a)->key, ((const mgpu_tf_record *)b)->key);
}

/* ---- Reading ---- */

#define DAMAGED(path, format, ...)                                                                 \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s is not a whole TensorFlow index: " format, path, __VA_ARGS__)

typedef struct cursor {
    const uint8_t *at, *end;
} cursor;

/* This and the next return false if the bytes run out. */
static bool take_varint(cursor *c, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && c->at < c->end; shift += 7) {
        const uint8_t byte = *c->at++;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return true;
    }
    return false;
}

static bool take_bytes(cursor *c, uint64_t count, cursor *taken) {
    if (count > (uint64_t)(c->end - c->at))
        return false;
    *taken = (cursor){c->at, c->at + count};
    c->at += count;
    return true;
}

/* Takes a handle, and finds the entries of the block that it names within `body`. */
static mgpu_status open_block(const char *path, cursor body, cursor *handle, cursor *entries) {
    uint64_t offset, bytes;
    cursor before, block, trailer;
    uint32_t crc, restarts;
    if (!take_varint(handle, &offset) || !take_varint(handle, &bytes) || bytes < sizeof restarts ||
        !take_bytes(&body, offset, &before) || !take_bytes(&body, bytes, &block) ||
        !take_bytes(&body, TRAILER_BYTES, &trailer))
        return DAMAGED(path, "its block at offset %" PRIu64 " does not fit in it", offset);
    memcpy(&crc, trailer.at + 1, sizeof crc);
    if (crc != mgpu_crc32c_masked(mgpu_crc32c(0, block.at, (int64_t)bytes + 1)))
        return DAMAGED(path, "its block at offset %" PRIu64 " fails its checksum", offset);
    if (*trailer.at != 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is compressed, which mgpu does not read; save it again with "
                         "tf.compat.v1.train.Saver",
                         path);
    memcpy(&restarts, block.end - sizeof restarts, sizeof restarts);
    const uint64_t restart_bytes = sizeof restarts * ((uint64_t)restarts + 1);
    if (restart_bytes > bytes)
        return DAMAGED(path, "its block at offset %" PRIu64 " has too many restarts", offset);
    *entries = (cursor){block.at, block.end - restart_bytes};
    return MGPU_OK;
}

/* Its key is the first `shared` bytes of the one before it, and then `rest`. */
typedef struct entry {
    uint64_t shared;
    cursor rest, value;
} entry;

static mgpu_status take_entry(const char *path, cursor *entries, entry *e) {
    uint64_t rest, value;
    if (take_varint(entries, &e->shared) && take_varint(entries, &rest) &&
        take_varint(entries, &value) && take_bytes(entries, rest, &e->rest) &&
        take_bytes(entries, value, &e->value))
        return MGPU_OK;
    return DAMAGED(path, "%s runs past the end of its block", "an entry");
}

/* The first entry is the header. */
static mgpu_status check_limits(const char *path, const entry *e, int64_t index) {
    if (index > MGPU_MAX_TENSORS)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has more than the %d tensors and partitions that a file may have",
                         path, MGPU_MAX_TENSORS);
    if ((int64_t)e->shared + (e->rest.end - e->rest.at) > MGPU_MAX_TF_KEY_BYTES)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has a name of more than the %d bytes that one may have", path,
                         MGPU_MAX_TF_KEY_BYTES);
    if (e->value.end - e->value.at > MGPU_MAX_TF_ENTRY_BYTES)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has an entry of more than the %d bytes that one may have", path,
                         MGPU_MAX_TF_ENTRY_BYTES);
    return MGPU_OK;
}

static mgpu_status add_record(const char *path, const entry *e, mgpu_tf_table *table) {
    const int64_t index = table->count, rest = e->rest.end - e->rest.at;
    const mgpu_bytes last = index ? table->records[index - 1].key : (mgpu_bytes){"", 0};
    if (e->shared > (uint64_t)last.count)
        return DAMAGED(path, "key %" PRId64 " is too long", index);
    MGPU_TRY(check_limits(path, e, index));
    mgpu_tf_record *records = mgpu_list_grow(table->records, index, sizeof *records);
    if (!records)
        return MGPU_OUT_OF_MEMORY(path);
    table->records = records;
    char *key = calloc(e->shared + (size_t)rest + 1, 1);
    if (!key)
        return MGPU_OUT_OF_MEMORY(path);
    memcpy(key, last.data, e->shared);
    memcpy(key + e->shared, e->rest.at, (size_t)rest);
    table->records[table->count++] = (mgpu_tf_record){{key, (int64_t)e->shared + rest},
                                                      {e->value.at, e->value.end - e->value.at}};
    if (index > 0 && compare_keys(last, table->records[index].key) >= 0)
        return DAMAGED(path, "key %" PRId64 " is out of order", index);
    return MGPU_OK;
}

static mgpu_status read_block(const char *path, cursor body, cursor handle, mgpu_tf_table *table) {
    cursor entries;
    MGPU_TRY(open_block(path, body, &handle, &entries));
    if (entries.at == entries.end)
        return DAMAGED(path, "%s is empty", "a block");
    for (entry e; entries.at < entries.end;) {
        MGPU_TRY(take_entry(path, &entries, &e));
        MGPU_TRY(add_record(path, &e, table));
    }
    return MGPU_OK;
}

mgpu_status mgpu_tf_table_read(const char *path, mgpu_tf_table *table) {
    *table = (mgpu_tf_table){0};
    int64_t bytes;
    MGPU_TRY(mgpu_read_file(path, MGPU_MAX_HEADER_BYTES, &table->file, &bytes));
    const uint8_t *file = (const uint8_t *)table->file;
    if (bytes < FOOTER_BYTES || memcmp(file + bytes - sizeof magic, &magic, sizeof magic) != 0)
        return DAMAGED(path, "its %" PRId64 " bytes do not end in a footer", bytes);
    const cursor body = {file, file + bytes - FOOTER_BYTES};
    cursor footer = {body.end, body.end + HANDLES_BYTES}, handles;

    uint64_t metaindex_offset, metaindex_bytes; /* of a block that a bundle leaves empty */
    if (!take_varint(&footer, &metaindex_offset) || !take_varint(&footer, &metaindex_bytes))
        return DAMAGED(path, "its footer holds no %s", "handles");
    MGPU_TRY(open_block(path, body, &footer, &handles));
    for (entry e; handles.at < handles.end;) {
        MGPU_TRY(take_entry(path, &handles, &e));
        MGPU_TRY(read_block(path, body, e.value, table));
    }
    return MGPU_OK;
}

void mgpu_tf_table_free(mgpu_tf_table *table) {
    for (int64_t i = 0; i < table->count; i++)
        free((void *)table->records[i].key.data);
    free(table->records);
    free(table->file);
    *table = (mgpu_tf_table){0};
}

const mgpu_tf_record *mgpu_tf_table_find(const mgpu_tf_table *table, mgpu_bytes key) {
    const mgpu_tf_record wanted = {.key = key};
    if (table->count == 0)
        return NULL;
    return bsearch(&wanted, table->records, (size_t)table->count, sizeof wanted, by_key);
}

bool mgpu_is_tf_table(const char *path) {
    mgpu_file file;
    uint64_t end = 0;
    if (!mgpu_is_file(path) || mgpu_file_open(path, &file) != MGPU_OK)
        return false;
    const bool read = fseeko(file.stream, -(off_t)sizeof end, SEEK_END) == 0 &&
                      fread(&end, sizeof end, 1, file.stream) == 1;
    mgpu_file_close(&file);
    return read && end == magic;
}

/* ---- Writing: one data block, whose keys share nothing ---- */

/* Each of these returns the end of what it has put. */
static uint8_t *put_bytes(uint8_t *at, const void *data, int64_t count) {
    return mempcpy(at, data, (size_t)count);
}

static uint8_t *put_varint(uint8_t *at, int64_t value) {
    for (; value >= 128; value >>= 7)
        *at++ = (uint8_t)(value | 128);
    *at++ = (uint8_t)value;
    return at;
}

static uint8_t *put_block(uint8_t *block, const mgpu_tf_record *records, int64_t count) {
    uint8_t *at = block;
    for (const mgpu_tf_record *r = records; r < records + count; r++) {
        at = put_varint(put_varint(put_varint(at, 0), r->key.count), r->value.count);
        at = put_bytes(put_bytes(at, r->key.data, r->key.count), r->value.data, r->value.count);
    }
    const uint32_t restarts[] = {0, 1}; /* one, at the start */
    at = put_bytes(at, restarts, sizeof restarts);
    *at++ = 0; /* not compressed */
    const uint32_t crc = mgpu_crc32c_masked(mgpu_crc32c(0, block, at - block));
    return put_bytes(at, &crc, sizeof crc);
}

static uint8_t *put_handle(uint8_t *at, const uint8_t *file, const uint8_t *block,
                           const uint8_t *end) {
    return put_varint(put_varint(at, block - file), end - block - TRAILER_BYTES);
}

mgpu_status mgpu_tf_table_write(const char *path, mgpu_tf_record *records, int64_t count) {
    qsort(records, (size_t)count, sizeof *records, by_key);
    int64_t room = 256 + records[count - 1].key.count; /* for all but the data block's entries */
    for (int64_t i = 0; i < count; i++) {
        MGPU_REQUIRE(i == 0 || by_key(&records[i - 1], &records[i]) != 0,
                     "cannot write %s: the name '%.*s' is taken; give each tensor its own", path,
                     (int)records[i].key.count, (const char *)records[i].key.data);
        room += 3 * MAX_VARINT_BYTES + records[i].key.count + records[i].value.count;
    }
    uint8_t *file = calloc((size_t)room, 1), handle[2 * MAX_VARINT_BYTES];
    if (!file)
        return MGPU_OUT_OF_MEMORY(path);
    uint8_t *metaindex = put_block(file, records, count);
    uint8_t *index = put_block(metaindex, records, 0);
    const mgpu_tf_record data_block = {
        records[count - 1].key, {handle, put_handle(handle, file, file, metaindex) - handle}};
    uint8_t *footer = put_block(index, &data_block, 1);
    put_handle(put_handle(footer, file, metaindex, index), file, index, footer);
    const uint8_t *end = put_bytes(footer + HANDLES_BYTES, &magic, sizeof magic);
    const mgpu_status status = mgpu_write_file(NULL, path, &(mgpu_bytes){file, end - file}, 1);
    free(file);
    return status;
}
