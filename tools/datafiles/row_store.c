#include "tools/datafiles/row_store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "host/core/mapping.h"
#include "host/core/resources.h"
#include "host/core/sizes.h"

enum { SMALL_BYTES = 4 << 20, PIECE_BYTES = 256 << 10, PART_OF_MEMORY = 8, BLOCK = 4096 };

mgpu_row_store mgpu_row_store_for(const char *what, int64_t expected_bytes, bool streams) {
    const int64_t much = mgpu_memory_allowance().amount / PART_OF_MEMORY;
    const int64_t little = expected_bytes > SMALL_BYTES ? 0 : SMALL_BYTES;
    return (mgpu_row_store){
        .what = what, .most_in_memory = streams ? little : much, .expected_bytes = expected_bytes};
}

/* ---- The scratch file ---- */

/* A tmpfs is memory, and counts against a cgroup's limit. */
static bool is_disk_with_room(const char *folder, int64_t bytes) {
    struct statfs disk;
    return folder && statfs(folder, &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
           disk.f_type != RAMFS_MAGIC &&
           (double)disk.f_bavail * (double)disk.f_bsize >= (double)bytes;
}

static void adopt(mgpu_row_store *s, int descriptor, const char *folder) {
    if (descriptor >= 0 && !(s->file = fdopen(descriptor, "w+")))
        close(descriptor);
    snprintf(s->folder.text, sizeof s->folder.text, "%s", folder);
}

/* Leaves `file` NULL if no folder serves. */
static void open_on_disk(mgpu_row_store *s) {
    const char *const folders[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "."};
    for (size_t i = 0; !s->file && i < sizeof folders / sizeof *folders; i++) {
        mgpu_path path;
        if (!is_disk_with_room(folders[i], s->expected_bytes) ||
            mgpu_path_format(&path, "%s/.mgpu-XXXXXX", folders[i]) != MGPU_OK)
            continue;
        const int descriptor = mkostemp(path.text, O_CLOEXEC);
        if (descriptor < 0)
            continue;
        unlink(path.text);
        /* Other ranks of the node may have seen the same room. Not every file system can reserve.
         */
        if (fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, s->expected_bytes) != 0 &&
            (errno == ENOSPC || errno == EDQUOT))
            close(descriptor);
        else
            adopt(s, descriptor, folders[i]);
    }
}

static mgpu_status fits_nowhere(const mgpu_row_store *s, int64_t bytes) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "the rows of %s take %.3g GB, which fit neither in memory nor in a scratch "
                     "file; set TMPDIR to a folder on a disk with room, or read less",
                     s->what, (double)bytes / 1e9);
}

static mgpu_status cannot_write(const mgpu_row_store *s) {
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "cannot write the rows of %s to a scratch file in %s: %s; set TMPDIR to a "
                     "folder on a disk with room",
                     s->what, s->folder.text, strerror(errno));
}

mgpu_status mgpu_row_store_share(mgpu_row_store *s) {
    if (s->expected_bytes > s->most_in_memory)
        open_on_disk(s);
    if (!s->file && s->expected_bytes >= mgpu_memory_allowance().amount)
        return fits_nowhere(s, s->expected_bytes);
    if (!s->file)
        adopt(s, memfd_create("rows", MFD_CLOEXEC), "memory");
    return s->file ? MGPU_OK : cannot_write(s);
}

static mgpu_status write_bytes(mgpu_row_store *s, const char *data, size_t bytes) {
    for (ssize_t done; bytes > 0; data += done, bytes -= (size_t)done, s->offset += done)
        if ((done = TEMP_FAILURE_RETRY(pwrite(fileno(s->file), data, bytes, s->offset))) < 0)
            return cannot_write(s);
    return MGPU_OK;
}

mgpu_status mgpu_row_store_flush(mgpu_row_store *s) {
    const size_t bytes = s->pending.bytes;
    s->pending.bytes = 0;
    return write_bytes(s, s->pending.data, bytes);
}

mgpu_status mgpu_row_store_add_written(mgpu_row_store *s, int64_t offset, int64_t bytes) {
    if (offset == s->offset) {
        s->offset += bytes;
        return MGPU_OK;
    }
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        const size_t now = (size_t)mgpu_min(PIECE_BYTES, bytes - done);
        void *piece = mgpu_buffer_grow(&s->pending, now);
        if (!piece)
            return MGPU_OUT_OF_MEMORY(s->what);
        if (pread(fileno(s->file), piece, now, offset + done) != (ssize_t)now)
            return cannot_write(s);
        MGPU_TRY(mgpu_row_store_flush(s));
    }
    return MGPU_OK;
}

static mgpu_status leave_memory(mgpu_row_store *s) {
    s->most_in_memory = INT64_MAX;
    open_on_disk(s);
    if (!s->file)
        return MGPU_OK;
    MGPU_TRY(mgpu_row_store_flush(s));
    mgpu_buffer_free(&s->pending);
    return MGPU_OK;
}

/* ---- Adding ---- */

mgpu_status mgpu_row_store_add(mgpu_row_store *s, const void *data, int64_t bytes) {
    const int64_t total = (int64_t)s->pending.bytes + bytes;
    if (!s->file && total > s->most_in_memory)
        MGPU_TRY(leave_memory(s));
    if (s->file && total >= PIECE_BYTES) {
        MGPU_TRY(mgpu_row_store_flush(s));
        return write_bytes(s, data, (size_t)bytes);
    }
    if (s->most_in_memory == INT64_MAX && total >= mgpu_memory_allowance().amount)
        return fits_nowhere(s, mgpu_max(total, s->expected_bytes));
    mgpu_buffer_add(&s->pending, data, (size_t)bytes);
    return s->pending.failed ? MGPU_OUT_OF_MEMORY(s->what) : MGPU_OK;
}

static void convert(const mgpu_array *array, int64_t first, int64_t count, mgpu_element type,
                    void *to) {
    for (int64_t i = 0; i < count; i++) {
        const double value = mgpu_array_get(array, first + i);
        if (type == MGPU_ELEMENT_U8)
            ((uint8_t *)to)[i] = (uint8_t)value;
        else if (type == MGPU_ELEMENT_I32)
            ((int32_t *)to)[i] = (int32_t)value;
        else if (type == MGPU_ELEMENT_I64)
            ((int64_t *)to)[i] = value < 0x1p63 ? (int64_t)value : INT64_MAX;
        else if (type == MGPU_ELEMENT_F32)
            ((float *)to)[i] = (float)value;
        else
            ((double *)to)[i] = value;
    }
}

mgpu_status mgpu_row_store_add_elements(mgpu_row_store *s, const mgpu_array *array, int64_t first,
                                        int64_t count, mgpu_element type) {
    const int64_t width = mgpu_element_bytes(type);
    if (type == array->type && !array->by_columns)
        return mgpu_row_store_add(s, (const char *)array->data + first * width, count * width);
    union {
        double doubles[BLOCK];
        float floats[BLOCK];
        int32_t integers[BLOCK];
        int64_t long_integers[BLOCK];
    } block;
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t now = mgpu_min(BLOCK, count - done);
        convert(array, first + done, now, type, &block);
        MGPU_TRY(mgpu_row_store_add(s, &block, now * width));
    }
    return MGPU_OK;
}

/* ---- The end ---- */

static mgpu_status map(mgpu_row_store *s, mgpu_array *array) {
    MGPU_TRY(mgpu_row_store_flush(s));
    if (ftruncate(fileno(s->file), s->offset) != 0)
        return cannot_write(s);
    mgpu_path name;
    MGPU_TRY(mgpu_path_format(&name, "a scratch file in %s", s->folder.text));
    const mgpu_file file = {s->file, name.text, mgpu_array_bytes(array)};
    MGPU_TRY(mgpu_mapping_open(&file, &array->mapping));
    array->data = mgpu_mapping_data(array->mapping);
    return MGPU_OK;
}

mgpu_status mgpu_row_store_finish(mgpu_row_store *s, mgpu_array *array) {
    array->data = NULL;
    array->mapping = NULL;
    array->by_columns = false;
    if (s->file)
        return map(s, array);
    if (!(array->data = realloc(s->pending.data, s->pending.bytes + 1)))
        return MGPU_OUT_OF_MEMORY(s->what);
    s->pending = (mgpu_buffer){0};
    return MGPU_OK;
}

void mgpu_row_store_free(mgpu_row_store *s) {
    if (s->file)
        fclose(s->file);
    s->file = NULL;
    mgpu_buffer_free(&s->pending);
}
