#include "tools/common/run_files.h"

#include <stdlib.h>

#include "host/core/text.h"
#include "host/tool_api/checkpoints.h"

static bool is_reserved(const char *path) {
    const char *name = mgpu_path_base(path);
    mgpu_path prefix;
    return mgpu_folder_reserves(name) ||
           mgpu_is_one_of(mgpu_text_of(name), "checkpoint, saved_model.pb") ||
           (mgpu_tf_bundle_prefix(path, &prefix) && strcmp(prefix.text, path) != 0);
}

bool is_file_of_a_run(const char *path) {
    char *target = realpath(path, NULL);
    const bool reserved = is_reserved(path) || (target && is_reserved(target));
    free(target);
    return reserved;
}
