/* Parts: x_train and y_train, and perhaps x_test and y_test. Or else one whole .npz. */
#include <zip.h>

#include "tests/fuzz/data_sets.h"
#include "tools/datafiles/npy.h"

enum { ZIPPED = FIRST_FREE_BIT };

static const char *const names[] = {"x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"};

static void check_round_trip(const char *path) {
    mgpu_array array, again = {0};
    bool is_text, is_text_again;
    if (ACCEPTS(mgpu_npy_read(path, NULL, &array, &is_text)) &&
        (!is_text || array.type == MGPU_ELEMENT_U32)) {
        const char *copy = scratch_path("copy");
        mgpu_buffer header = {0};
        CHECK_OK(mgpu_npy_add_header(&header, &array, is_text));
        const mgpu_bytes pieces[] = {{header.data, (int64_t)header.bytes},
                                     {array.data, mgpu_array_bytes(&array)}};
        CHECK_OK(mgpu_write_file(NULL, copy, pieces, 2));
        mgpu_buffer_free(&header);
        CHECK_OK(mgpu_npy_read(copy, NULL, &again, &is_text_again));
        CHECK(is_text == is_text_again);
        check_same_arrays(&array, &again);
    }
    mgpu_array_free(&array);
    mgpu_array_free(&again);
}

/* libzip gives the members their checksums. */
static const char *write_archive(input in) {
    const char *path = scratch_path("data.npz");
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    CHECK(archive);
    for (zip_uint64_t i = 0; i < 4 && in.rest.length > 0; i++) {
        const mgpu_text part = input_part(&in);
        zip_source_t *source = zip_source_buffer(archive, part.start, part.length, 0);
        CHECK(zip_file_add(archive, names[i], source, 0) >= 0);
        CHECK(zip_set_file_compression(archive, i, i ? ZIP_CM_STORE : ZIP_CM_DEFLATE, !i) == 0);
    }
    CHECK(zip_close(archive) == 0);
    return path;
}

static const char *write_folder(input in) {
    for (int i = 0; i < 4 && in.rest.length > 0; i++)
        check_round_trip(scratch_write(names[i], input_part(&in)));
    return scratch_folder();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const input in = input_begin(data, size);
    const bool is_archive = in.rest.length > 0 && *in.rest.start == 'P';
    const char *path = is_archive         ? scratch_write("data.npz", in.rest)
                       : in.mode & ZIPPED ? write_archive(in)
                                          : write_folder(in);
    try_data_set(request_for(in.mode, path));
    return 0;
}
