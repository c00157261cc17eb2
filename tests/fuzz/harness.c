#include "tests/fuzz/harness.h"

#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { MAX_FILES = 24 };

static mgpu_path folder, files[MAX_FILES];
static int file_count;

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: %s does not hold (last error: %s)\n", file, line, condition,
            mgpu_last_error());
    abort();
}

bool is_accepted(mgpu_status status) {
    CHECK(status == MGPU_OK || *mgpu_last_error());
    return status == MGPU_OK;
}

/* ---- Files ---- */

static void remove_files(void) {
    while (file_count > 0)
        unlink(files[--file_count].text);
}

static void remove_folder(void) {
    remove_files();
    rmdir(folder.text);
}

const char *scratch_folder(void) {
    if (!*folder.text) {
        const char *parent = getenv("TMPDIR");
        CHECK_OK(mgpu_path_format(&folder, "%s/mgpu-fuzz-XXXXXX", parent ? parent : "/tmp"));
        CHECK(mkdtemp(folder.text) && atexit(remove_folder) == 0);
    }
    return folder.text;
}

const char *scratch_path(const char *name) {
    CHECK(file_count < MAX_FILES);
    mgpu_path *path = &files[file_count++];
    CHECK_OK(mgpu_path_format(path, "%s/%s", scratch_folder(), name));
    return path->text;
}

const char *scratch_write(const char *name, mgpu_text contents) {
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(contents.start, 1, contents.length, file) == contents.length);
    CHECK(fclose(file) == 0);
    return path;
}

const char *scratch_gzip(const char *name, mgpu_text contents) {
    const char *path = scratch_path(name);
    gzFile file = gzopen(path, "wb1");
    CHECK(file && gzfwrite(contents.start, 1, contents.length, file) == contents.length);
    CHECK(gzclose(file) == Z_OK);
    return path;
}

/* ---- Inputs ---- */

input input_begin(const uint8_t *data, size_t size) {
    remove_files();
    return size ? (input){data[0], {(const char *)data + 1, size - 1}} : (input){0, {"", 0}};
}

mgpu_text input_part(input *in) {
    const mgpu_text all = in->rest;
    const char *end = all.start + all.length;
    const char *mark = memmem(all.start, all.length, PART_MARK, strlen(PART_MARK));
    const char *next = mark ? mark + strlen(PART_MARK) : end;
    in->rest = (mgpu_text){next, (size_t)(end - next)};
    return (mgpu_text){all.start, (size_t)((mark ? mark : end) - all.start)};
}

char *input_string(input *in) {
    const mgpu_text part = input_part(in);
    return part.length ? strndup(part.start, part.length) : NULL;
}

/* ---- Arrays ---- */

void check_array(const mgpu_array *array) {
    CHECK(array->rank >= 0 && array->rank <= MGPU_MAX_RANK && array->data);
    for (int i = 0; i < array->rank; i++)
        CHECK(array->shape[i] >= 0);
    const int64_t bytes = mgpu_array_bytes(array);
    if (bytes > 0) /* for ASan to judge */
        (void)((const volatile char *)array->data)[bytes - 1];
}

void check_same_arrays(const mgpu_array *a, const mgpu_array *b) {
    check_array(a);
    check_array(b);
    CHECK(a->type == b->type && a->rank == b->rank);
    CHECK(memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0);
    if (a->by_columns == b->by_columns) {
        CHECK(memcmp(a->data, b->data, (size_t)mgpu_array_bytes(a)) == 0);
        return;
    }
    for (int64_t i = 0; i < mgpu_array_count(a); i++) {
        const double x = mgpu_array_get(a, i), y = mgpu_array_get(b, i);
        CHECK(x == y || (x != x && y != y));
    }
}

void check_same_tensors(const mgpu_tensors *a, const mgpu_tensors *b) {
    CHECK(a->count == b->count);
    for (int64_t i = 0; i < a->count; i++) {
        const mgpu_array *twin = mgpu_tensors_find(b, a->tensors[i].name);
        CHECK(twin);
        check_same_arrays(&a->tensors[i].array, twin);
    }
}
