#include "tools/mgpu_train/results_file.h"

#include <string.h>
#include <unistd.h>

#include "tools/common/recorded.h"
#include "tools/datafiles/locate.h"
#include "tools/datafiles/pattern.h"

static mgpu_status require_writable(const char *file) {
    mgpu_path nearest;
    MGPU_TRY(mgpu_path_format(&nearest, "%s", file));
    bool exists = true;
    while (access(nearest.text, F_OK) != 0 && strcmp(nearest.text, ".") != 0) {
        MGPU_TRY(mgpu_path_folder(nearest.text, &nearest));
        exists = false;
    }
    MGPU_REQUIRE((exists || mgpu_is_folder(nearest.text)) && access(nearest.text, W_OK) == 0,
                 "--results-file %s cannot be written, because of %s; name another", file,
                 nearest.text);
    return MGPU_OK;
}

/* The model folder and its parents may not be there yet. */
static bool is_folder(const char *file, const char *model_dir) {
    const size_t length = strlen(file);
    return mgpu_is_folder(file) || !*mgpu_path_base(file) ||
           (strncmp(model_dir, file, length) == 0 &&
            (model_dir[length] == '/' || model_dir[length] == '\0'));
}

static mgpu_status require_other(const char *file, const char *input, const char *option) {
    MGPU_REQUIRE(!input || !mgpu_pattern_includes(input, file),
                 "--results-file %s would add a line to a file that --%s reads; name another", file,
                 option);
    return MGPU_OK;
}

static mgpu_status require_no_split(const char *file, const mgpu_split_files *split,
                                    const char *option) {
    MGPU_TRY(require_other(file, split->inputs.text, option));
    MGPU_TRY(require_other(file, split->targets.text, option));
    MGPU_TRY(require_other(file, split->jacobians.text, option));
    return require_other(file, split->archive.text, option);
}

static mgpu_status require_no_input(const char *file, const train_options *o) {
    MGPU_TRY(require_other(file, o->config.text, "config"));
    MGPU_TRY(require_other(file, o->var_map.text, "var-map"));
    MGPU_TRY(require_other(file, o->warm_start_from.text, "warm-start-from"));
    mgpu_split_files validation;
    if (o->validation_data.set &&
        mgpu_data_locate_test(&(mgpu_data_source){o->data.text, o->validation_data.text, ""},
                              &validation) == MGPU_OK)
        MGPU_TRY(require_no_split(file, &validation, "validation-data"));
    const mgpu_data_source source = {o->data.text, o->test_data.text, ""};
    mgpu_data_files files;
    if (mgpu_data_locate(&source, &files) != MGPU_OK) /* loading will say why */
        return MGPU_OK;
    MGPU_TRY(require_no_split(file, &files.train, "data"));
    return require_no_split(file, &files.test, o->test_data.set ? "test-data" : "data");
}

/* Arrays and weights have a zero byte in their first few. */
static bool is_binary(const char *path) {
    mgpu_file file = {0};
    char start[16];
    int64_t got = 0;
    if (mgpu_is_file(path) && mgpu_file_open(path, &file) == MGPU_OK)
        (void)mgpu_file_read(&file, start, sizeof start, &got);
    mgpu_file_close(&file);
    return memchr(start, 0, (size_t)got) != NULL;
}

mgpu_status results_file_check(const train_options *o) {
    if (!o->results_file.set)
        return MGPU_OK;
    const char *file = o->results_file.text;
    MGPU_REQUIRE(!is_folder(file, o->model_dir.text), "--results-file %s is a folder; name a file",
                 file);
    MGPU_TRY(require_no_input(file, o));
    MGPU_REQUIRE(!is_file_of_a_run(file),
                 "--results-file %s names a file of a run or a checkpoint; name another", file);
    MGPU_REQUIRE(!is_binary(file), "--results-file %s is not a text file; name another", file);
    return require_writable(file);
}
