#include "tests/fuzz/data_sets.h"

#include <float.h>
#include <math.h>

#include "host/core/sizes.h"

static void take_message(void *user, mgpu_log_level level, const char *message) {
    (void)user;
    (void)level;
    CHECK(*message);
}

mgpu_data_request request_for(unsigned mode, const char *path) {
    const mgpu_task tasks[] = {MGPU_TASK_FROM_TARGETS, MGPU_TASK_CLASSIFY, MGPU_TASK_REGRESS,
                               MGPU_TASK_FROM_TARGETS};
    return (mgpu_data_request){.source = {.data = path, .fetch_command = "fetch"},
                               .task = tasks[mode & 3],
                               .binary = mode & 4,
                               .chooses_standardizing = mode & 8,
                               .logger = {take_message, NULL}};
}

static void check_values(const mgpu_array *array, int64_t columns, double least, double most) {
    check_array(array);
    CHECK(array->rank >= 1 && array->shape[0] >= 1 && mgpu_array_columns(array) == columns);
    for (int64_t i = 0; i < mgpu_array_count(array); i++)
        CHECK(mgpu_array_get(array, i) >= least && mgpu_array_get(array, i) <= most);
}

static void check_split(const mgpu_split *split, const mgpu_schema *schema,
                        const mgpu_data_request *request) {
    CHECK(mgpu_split_rows(split) >= 1 && split->inputs.shape[0] == split->targets.shape[0]);
    check_values(&split->inputs, schema->inputs, -FLT_MAX, FLT_MAX);
    if (request->binary)
        check_values(&split->targets, schema->outputs, 0, 1);
    else if (request->task == MGPU_TASK_CLASSIFY)
        check_values(&split->targets, 1, 0, (double)mgpu_max(schema->outputs, 2) - 1);
    else
        check_values(&split->targets, schema->outputs, -FLT_MAX, FLT_MAX);
}

/* With the schema as a checkpoint keeps it. */
static void read_again(mgpu_data_request request, const mgpu_data *first) {
    mgpu_schema schema = {.inputs = first->schema.inputs, .outputs = first->schema.outputs};
    json_t *kept = mgpu_schema_to_json(&first->schema);
    CHECK(kept);
    CHECK_OK(mgpu_schema_from_json(kept, "the schema", &schema));
    json_decref(kept);
    request.label_columns = request.ignored_columns = NULL;
    mgpu_data data;
    const mgpu_trained_on other_data = {.splits_other_data = true};
    if (ACCEPTS(mgpu_data_load_test(&request, &schema, &other_data, &data)))
        check_split(&data.test, &schema, &request);
    mgpu_data_free(&data);
    if (request.source.test_data)
        request.source.data = request.source.test_data;
    if (ACCEPTS(mgpu_data_load_inputs(&request, &schema, &data)) && !data.is_missing)
        check_values(&data.test.inputs, schema.inputs, -FLT_MAX, FLT_MAX);
    mgpu_data_free(&data);
    mgpu_schema_free(&schema);
}

mgpu_fingerprint try_data_set(mgpu_data_request request) {
    mgpu_data data;
    if (!ACCEPTS(mgpu_data_load(&request, &data)))
        return (mgpu_fingerprint){""};
    request.task = data.task;
    CHECK(data.task != MGPU_TASK_FROM_TARGETS && data.schema.inputs > 0 && data.schema.outputs > 0);
    check_split(&data.train, &data.schema, &request);
    check_split(&data.test, &data.schema, &request);
    read_again(request, &data);
    const mgpu_fingerprint fingerprint = mgpu_split_fingerprint(&data.train);
    mgpu_data_free(&data);
    return fingerprint;
}
