#include "tools/common/recorded.h"

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/folder.h"

mgpu_status recorded_data(const mgpu_source *source, flag_value *data, flag_value *test_data,
                          json_t **record) {
    if (data->set)
        return MGPU_OK;
    mgpu_path folder;
    MGPU_TRY(mgpu_path_folder(source->path.text, &folder));
    *record = mgpu_folder_record(folder.text);
    const json_t *config = json_object_get(*record, "config");
    const char *name = json_string_value(json_object_get(config, "data"));
    *data = (flag_value){.set = true, .text = name ? name : "fashion-mnist"};
    if (!test_data->set)
        test_data->text = json_string_value(json_object_get(config, "test_data"));
    return MGPU_OK;
}

uint64_t recorded_seed(const mgpu_source *source) {
    json_t *training = mgpu_checkpoint_json(&source->contents, "training");
    const json_int_t seed =
        json_integer_value(json_object_get(json_object_get(training, "sampling"), "seed"));
    json_decref(training);
    return (uint64_t)seed;
}
