/* Parts: a table, and perhaps a test table, --label-column and --ignore-columns. */
#include <stdlib.h>

#include "tests/fuzz/data_sets.h"

enum { COMPARE_WINDOWS = FIRST_FREE_BIT, DROP_MISSING = 2 * FIRST_FREE_BIT };

static bool is_plain_ascii(mgpu_text text) {
    for (size_t i = 0; i < text.length; i++)
        if ((text.start[i] < ' ' && text.start[i] != '\n' && text.start[i] != '\t') ||
            text.start[i] > '~')
            return false;
    return true;
}

/* UTF-16 with CRLF, and gzipped. */
static const char *write_as_windows(mgpu_text text) {
    char *wide = malloc(4 * text.length + 2);
    CHECK(wide);
    char *end = mempcpy(wide, "\xff\xfe", 2);
    for (size_t i = 0; i < text.length; i++) {
        if (text.start[i] == '\n')
            end = mempcpy(end, "\r", 2);
        end = mempcpy(end, (char[]){text.start[i], 0}, 2);
    }
    const char *path = scratch_gzip("wide.csv.gz", (mgpu_text){wide, (size_t)(end - wide)});
    free(wide);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const mgpu_text table = input_part(&in), test = input_part(&in);
    mgpu_data_request request = request_for(in.mode, scratch_write("table.csv", table));
    request.source.test_data = test.length ? scratch_write("other.csv", test) : NULL;
    char *labels = input_string(&in), *ignored = input_string(&in);
    request.label_columns = labels;
    request.ignored_columns = ignored;
    request.missing.drop = in.mode & DROP_MISSING;
    const mgpu_fingerprint plain = try_data_set(request);
    if (in.mode & COMPARE_WINDOWS && is_plain_ascii(table)) {
        request.source.data = write_as_windows(table);
        CHECK(strcmp(try_data_set(request).text, plain.text) == 0);
    }
    free(labels);
    free(ignored);
    return 0;
}
