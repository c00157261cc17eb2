#include "tools/mgpu_train/config.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/limits.h"
#include "host/formats/text_file.h"
#include "tools/common/program.h"

/* A record's options would otherwise resume, or clear, the run that it records. */
static json_t *options_in(json_t *file) {
    json_t *recorded = json_object_get(file, "config");
    if (!json_is_object(recorded))
        return file;
    json_object_del(recorded, "model_dir");
    json_object_del(recorded, "run_name");
    json_object_del(recorded, "clear_model");
    return recorded;
}

static mgpu_status take_options(json_t *values, train_options *options) {
    MGPU_REQUIRE(json_is_object(values), "it holds a list; give an object, as {\"lr\": 0.01}");
    MGPU_REQUIRE(!json_object_get(values, "config"), "it names another --config; merge the two");
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        MGPU_TRY(flags_take_json(options_table, name, value, options->texts, options));
    }
    return MGPU_OK;
}

mgpu_status config_read(const char *path, train_options *options) {
    char *text;
    MGPU_TRY(as_bad_input(mgpu_text_file_read(path, MGPU_MAX_SETTINGS_BYTES, &text)));
    json_error_t error;
    json_t *file = mgpu_json_parse(text, strlen(text), &error);
    free(text);
    MGPU_REQUIRE(file, "--config %s is not JSON: line %d, column %d: %s", path, error.line,
                 error.column, error.text);
    const mgpu_status status = take_options(options_in(file), options);
    json_decref(file);
    if (status != MGPU_OK)
        mgpu_set_error("--config %s: %s", path, mgpu_last_error());
    return status;
}
