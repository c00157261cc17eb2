#include "tools/common/recorded.h"

#include <stdlib.h>

#include "host/core/text.h"
#include "tools/datafiles/pattern.h"

static mgpu_status read_widths(const mgpu_source *source, recorded_model *m) {
    mgpu_widths widths;
    MGPU_TRY(mgpu_layers_widths(&source->layers, &widths));
    m->schema = (mgpu_schema){.inputs = widths.inputs, .outputs = widths.outputs};
    return MGPU_OK;
}

/* Cross-entropy is also the loss of a model that mgpu has not trained, and so says nothing. Nor
 * does the squared error of one that it has only imported. */
static mgpu_task task_of(const recorded_model *m, const json_t *provenance, bool is_imported) {
    const bool says_nothing =
        m->info.loss == MGPU_LOSS_CROSS_ENTROPY ||
        (m->info.loss == MGPU_LOSS_MSE && is_imported && !json_object_get(provenance, "schema"));
    if (!says_nothing)
        return m->info.loss == MGPU_LOSS_SOFTMAX_MSE || m->schema.classes ? MGPU_TASK_CLASSIFY
                                                                          : MGPU_TASK_REGRESS;
    if (m->standardizes_targets)
        return MGPU_TASK_REGRESS;
    return json_is_true(json_object_get(provenance, "classifies")) || m->schema.classes
               ? MGPU_TASK_CLASSIFY
               : MGPU_TASK_FROM_TARGETS;
}

mgpu_status recorded_model_read(const mgpu_source *source, recorded_model *m) {
    *m = (recorded_model){.task = MGPU_TASK_FROM_TARGETS};
    const json_t *provenance = source->provenance;
    if (!provenance)
        return read_widths(source, m);
    mgpu_description d;
    MGPU_TRY(mgpu_source_recorded(source, &d));
    m->info = d.info;
    m->standardizes_targets = d.options.standardize_targets;
    m->standardizes = d.options.standardize_inputs || m->standardizes_targets;
    m->trained_on.seed = (uint64_t)json_integer_value(json_object_get(provenance, "seed"));
    const char *data = json_string_value(json_object_get(provenance, "data"));
    mgpu_trained_on *t = &m->trained_on;
    snprintf(t->fingerprint.text, sizeof t->fingerprint.text, "%s", data ? data : "");
    t->digest = mgpu_digest_from_json(json_object_get(provenance, "digest"));
    MGPU_TRY(mgpu_source_schema(source, &d, &m->schema));
    m->task = task_of(m, provenance, d.has_nodes && !*d.layers);
    return MGPU_OK;
}

mgpu_data_request recorded_request(const recorded_model *m) {
    return (mgpu_data_request){.missing = {.values = json_string_value(m->schema.missing_values),
                                           .drop = m->schema.drops_missing},
                               .task = m->task,
                               .binary = m->info.loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY,
                               .doubles = m->standardizes,
                               .reads_jacobians = m->info.derivative_weight > 0,
                               .seed = m->trained_on.seed};
}

static json_t *record_beside(const mgpu_source *source) {
    mgpu_path folder;
    return mgpu_path_folder(source->path.text, &folder) == MGPU_OK ? mgpu_folder_record(folder.text)
                                                                   : NULL;
}

/* Two patterns count as one if they start with the same file. */
static bool is_same_place(const char *a, const char *b) {
    mgpu_listing first = {0}, second = {0};
    const bool same = mgpu_is_pattern(a) == mgpu_is_pattern(b) &&
                      mgpu_pattern_list(a, &first) == MGPU_OK &&
                      mgpu_pattern_list(b, &second) == MGPU_OK &&
                      mgpu_is_same_file(first.names[0], second.names[0]);
    mgpu_listing_free(&first);
    mgpu_listing_free(&second);
    return same;
}

mgpu_status recorded_load_test(const mgpu_source *source, recorded_model *m,
                               mgpu_data_request request, mgpu_data *data) {
    json_t *record = record_beside(source);
    const json_t *config = json_object_get(record, "config");
    const char *name = json_string_value(json_object_get(config, "data"));
    m->trained_on.at_this_path = name && !json_is_string(json_object_get(config, "test_data")) &&
                                 is_same_place(name, request.source.data);
    json_decref(record);
    return data_load(request, &m->schema, &m->trained_on, data);
}

void recorded_data(const mgpu_source *source, flag_value *data, flag_value *test_data,
                   json_t **record) {
    if (data->set)
        return;
    *record = record_beside(source);
    const json_t *config = json_object_get(*record, "config");
    const char *name = json_string_value(json_object_get(config, "data"));
    *data = (flag_value){.set = true, .text = name ? name : "fashion-mnist"};
    if (!test_data->set)
        test_data->text = json_string_value(json_object_get(config, "test_data"));
}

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

bool is_our_checkpoint(const char *path) {
    mgpu_tensors header;
    const bool ours = mgpu_safetensors_read_metadata(path, &header) == MGPU_OK &&
                      mgpu_checkpoint_is_ours(&header);
    mgpu_tensors_free(&header);
    return ours;
}
