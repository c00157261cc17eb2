/* Parts: the training inputs and labels, and perhaps the test set's. */
#include "tools/datafiles/idx.h"
#include "tests/fuzz/data_sets.h"

enum { COMPARE_GZIPPED = FIRST_FREE_BIT };

/* Read, mapped or gzipped, a file holds the same. */
static void compare_routes(const char *path, mgpu_text contents, bool gzip) {
    mgpu_array read, other;
    const bool accepted = ACCEPTS(mgpu_idx_read(path, INT64_MAX, &read));
    const bool is_plain = contents.length == 0 || *contents.start != '\x1f';
    if (accepted && is_plain)
        CHECK(4 + 4 * read.rank + mgpu_array_bytes(&read) == (int64_t)contents.length);
    if (gzip && is_plain)
        path = scratch_gzip("copy", contents);
    CHECK(ACCEPTS(mgpu_idx_read(path, 0, &other)) == accepted);
    if (accepted)
        check_same_arrays(&read, &other);
    mgpu_array_free(&read);
    mgpu_array_free(&other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const mgpu_text images = input_part(&in);
    compare_routes(scratch_write("train-images-idx3-ubyte", images), images,
                   in.mode & COMPARE_GZIPPED);
    if (in.rest.length == 0)
        return 0;
    scratch_write("train-labels-idx1-ubyte", input_part(&in));
    if (in.rest.length > 0) {
        scratch_write("t10k-images-idx3-ubyte", input_part(&in));
        scratch_write("t10k-labels-idx1-ubyte", input_part(&in));
    }
    try_data_set(request_for(in.mode, scratch_folder()));
    return 0;
}
