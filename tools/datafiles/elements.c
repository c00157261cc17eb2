#include "tools/datafiles/elements.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host/core/mapping.h"
#include "host/core/sizes.h"
#include "tools/datafiles/row_store.h"

/* Less than QUICKLY_READ_BYTES is simply read, which tells more exactly what is wrong with it. */
enum { HUGE_PAGE_BYTES = 2 << 20, QUICKLY_READ_BYTES = 64 << 20 };

static mgpu_status truncated(const char *path, const mgpu_array *array, const char *qualifier,
                             int64_t held) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is truncated: its header promises %s %s, but %s%" PRId64
                     " bytes follow it; fetch or copy it again",
                     path, mgpu_element_name(array->type), mgpu_array_shape_text(array).text,
                     qualifier, held);
}

/* Huge pages fill faster, and spare the TLB when batches gather rows at random. Only a hint. */
static void prefer_huge_pages(void *data, int64_t bytes) {
    const int64_t skip = (int64_t)(-(uintptr_t)data % HUGE_PAGE_BYTES);
    const int64_t pages = (bytes - skip) / HUGE_PAGE_BYTES;
    if (pages > 0)
        madvise((char *)data + skip, (size_t)pages * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

/* More memory would not help a file that is truncated too, so that is the fault to report. */
static mgpu_status out_of_memory(mgpu_stream *stream, const mgpu_array *array, int64_t filled) {
    const char *path = mgpu_stream_name(stream);
    char discarded[1 << 16];
    for (int64_t got = 1; !mgpu_stream_plain_file(stream) && filled < mgpu_array_bytes(array);
         filled += got) {
        MGPU_TRY(mgpu_stream_read(stream, discarded, sizeof discarded, &got));
        if (got == 0)
            return truncated(path, array, "only ", filled);
    }
    return MGPU_OUT_OF_MEMORY(path);
}

/* A compressed file shows its true size only as it is read. So the buffer starts at what such files
 * usually expand to, and grows as data arrives: a header alone cannot claim much memory. */
static mgpu_status read_elements(mgpu_stream *stream, const char *path, mgpu_array *array) {
    const int64_t bytes = mgpu_array_bytes(array);
    int64_t capacity = mgpu_stream_file_bytes(stream), filled = 0;
    do {
        capacity = mgpu_min(bytes, mgpu_size_mul(mgpu_max(capacity, 1), filled ? 2 : 8));
        char *grown = realloc(array->data, (size_t)mgpu_max(capacity, 1));
        if (!grown)
            return out_of_memory(stream, array, filled);
        array->data = grown;
        if (capacity == bytes)
            prefer_huge_pages(grown, bytes);
        int64_t got;
        MGPU_TRY(mgpu_stream_read(stream, grown + filled, capacity - filled, &got));
        filled += got;
        if (filled < capacity)
            return truncated(path, array, "only ", filled);
    } while (filled < bytes);
    return MGPU_OK;
}

static mgpu_status overlong(const char *path, const mgpu_array *array) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has trailing bytes after the %s %s that its header promises; "
                     "correct the header, or fetch or copy it again",
                     path, mgpu_element_name(array->type), mgpu_array_shape_text(array).text);
}

static mgpu_status expect_end(mgpu_stream *stream, const char *path, const mgpu_array *array) {
    /* More than a byte: damage often inflates to a little too much, and then the checksum that
     * follows gives the truer message. */
    char extra[4096];
    int64_t got;
    MGPU_TRY(mgpu_stream_read(stream, extra, sizeof extra, &got));
    return got > 0 ? overlong(path, array) : MGPU_OK;
}

/* With a constant `width`, this compiles to byte-swap instructions. */
static inline void reverse_each(unsigned char *bytes, int64_t count, int width) {
    for (int64_t i = 0; i < count; i++, bytes += width) {
        uint64_t value = 0;
        memcpy(&value, bytes, (size_t)width);
        value = __builtin_bswap64(value) >> (64 - 8 * width);
        memcpy(bytes, &value, (size_t)width);
    }
}

static void to_host_order(mgpu_array *array) {
    const int64_t width = mgpu_element_bytes(array->type), count = mgpu_array_count(array);
    if (width == 2)
        reverse_each(array->data, count, 2);
    else if (width == 4)
        reverse_each(array->data, count, 4);
    else if (width == 8)
        reverse_each(array->data, count, 8);
}

static mgpu_status store_pieces(mgpu_stream *stream, const mgpu_array *array, bool big_endian,
                                mgpu_row_store *store) {
    uint64_t room[1 << 13];
    const int64_t bytes = mgpu_array_bytes(array);
    for (int64_t filled = 0, got; filled < bytes; filled += got) {
        const int64_t wanted = mgpu_min(sizeof room, bytes - filled);
        MGPU_TRY(mgpu_stream_read(stream, room, wanted, &got));
        if (got < wanted)
            return truncated(store->what, array, "only ", filled + got);
        mgpu_array piece = {array->type, 1, {got / mgpu_element_bytes(array->type)}, .data = room};
        if (big_endian)
            to_host_order(&piece);
        MGPU_TRY(mgpu_row_store_add(store, room, got));
    }
    return expect_end(stream, store->what, array);
}

static mgpu_status store_elements(mgpu_stream *stream, bool big_endian, mgpu_row_store *store,
                                  mgpu_array *array) {
    mgpu_status status = store_pieces(stream, array, big_endian, store);
    if (status == MGPU_OK)
        status = mgpu_row_store_finish(store, array);
    mgpu_row_store_free(store);
    return status;
}

/* `room` is what follows the header. */
static mgpu_status map_elements(const mgpu_file *file, int64_t room, mgpu_array *array) {
    if (mgpu_array_bytes(array) < room)
        return overlong(file->path, array);
    MGPU_TRY(mgpu_mapping_open(file, &array->mapping));
    array->data = (char *)mgpu_mapping_data(array->mapping) + file->bytes - room;
    return MGPU_OK;
}

/* What can be told without reading the elements. */
static mgpu_status check_header_size(mgpu_stream *stream, int64_t header_bytes,
                                     const mgpu_array *array) {
    const char *path = mgpu_stream_name(stream);
    const int64_t most = mgpu_stream_max_bytes(stream), bytes = mgpu_array_bytes(array);
    if (bytes > most - header_bytes)
        return truncated(path, array, most == mgpu_stream_file_bytes(stream) ? "only " : "at most ",
                         most - header_bytes);
    bool is_false = false;
    if (bytes >= QUICKLY_READ_BYTES)
        MGPU_TRY(mgpu_stream_rules_out(stream, header_bytes + bytes, &is_false));
    if (is_false)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is truncated or damaged: its header promises %s %s, but gzip's "
                         "trailer gives another size; fetch or copy it again",
                         path, mgpu_element_name(array->type), mgpu_array_shape_text(array).text);
    return mgpu_stream_check_expansion(stream, bytes);
}

mgpu_status mgpu_elements_read(mgpu_stream *stream, mgpu_element_layout layout, mgpu_array *array) {
    MGPU_TRY(check_header_size(stream, layout.header_bytes, array));
    const char *path = mgpu_stream_name(stream);
    const mgpu_file *plain = mgpu_stream_plain_file(stream);
    const int64_t width = mgpu_element_bytes(array->type);
    const bool usable = (width == 1 || !layout.big_endian) && layout.header_bytes % width == 0;
    if (layout.map && plain && usable)
        return map_elements(plain, plain->bytes - layout.header_bytes, array);
    mgpu_row_store store = mgpu_row_store_for(path, mgpu_array_bytes(array), false);
    if (store.expected_bytes > store.most_in_memory) {
        store.most_in_memory = 0;
        return store_elements(stream, layout.big_endian, &store, array);
    }
    MGPU_TRY(read_elements(stream, path, array));
    MGPU_TRY(expect_end(stream, path, array));
    if (layout.big_endian)
        to_host_order(array);
    return MGPU_OK;
}
