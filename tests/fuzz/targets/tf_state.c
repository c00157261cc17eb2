/* Parts: the state file, and perhaps the name of a checkpoint to add to it. */
#include "host/formats/tensorflow/state.h"

#include <stdlib.h>

#include "host/formats/tensorflow/bundle.h"
#include "tests/fuzz/harness.h"

/* The mode's bits pick among these. */
static const char *const neighbours[] = {"model.ckpt-8.index", "model.ckpt-12.index", "a.index",
                                         "a.data-00000-of-00001"};
enum { V1_FILE = 16 };

static void check_added(const char *name) {
    mgpu_path index, latest;
    if (strchr(name, '/') || strlen(name) > 200)
        return;
    CHECK_OK(mgpu_path_format(&index, "%s-1.index", name));
    scratch_write(index.text, mgpu_text_of(""));
    *strrchr(index.text, '.') = '\0';
    const char *prefix = scratch_path(index.text);
    if (strstr(prefix, ".data-") || !ACCEPTS(mgpu_tf_set_latest(prefix)))
        return;
    CHECK_OK(mgpu_tf_latest(scratch_folder(), &latest));
    CHECK(strcmp(latest.text, prefix) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    for (unsigned i = 0; i < sizeof neighbours / sizeof *neighbours; i++)
        if (in.mode >> i & 1)
            scratch_write(neighbours[i], mgpu_text_of(""));
    if (in.mode & V1_FILE)
        scratch_write("model.ckpt", mgpu_text_of("\x57\xfb\x80\x8b\x24\x75\x47\xdb"));
    scratch_write("checkpoint", input_part(&in));
    mgpu_path latest, index;
    const bool accepted = ACCEPTS(mgpu_tf_latest(scratch_folder(), &latest));
    if (*latest.text) {
        CHECK_OK(mgpu_path_format(&index, "%s.index", latest.text));
        CHECK(accepted && mgpu_is_file(index.text));
    }
    char *name = input_string(&in);
    if (name)
        check_added(name);
    free(name);
    return 0;
}
