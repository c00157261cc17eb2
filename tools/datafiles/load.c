#include "tools/datafiles/load.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/core/thread.h"
#include "tools/datafiles/classes.h"
#include "tools/datafiles/jacobians.h"
#include "tools/datafiles/labels.h"
#include "tools/datafiles/read_split.h"
#include "tools/datafiles/values.h"

enum { HELD_OUT_ONE_IN = 10 };

typedef struct loader {
    const mgpu_data_request *request;
    mgpu_data *data;
    mgpu_data_files files;
    mgpu_reading train, test;
    bool doubles;
} loader;

/* ---- Reading ---- */

static bool has_names(const mgpu_split_files *files) {
    return mgpu_format_has_names(files->format);
}

static bool has_test(const loader *l) {
    return l->files.test.inputs.text[0] != '\0';
}

/* A test set's are of use only beside a training set's, or to a model that is trained already. */
static bool reads_jacobians(const loader *l, const mgpu_schema *of_model) {
    return l->request->reads_jacobians && (of_model || *l->files.train.jacobians.text);
}

static mgpu_reading reading_of(const loader *l, const mgpu_split_files *files, mgpu_split *split,
                               const mgpu_schema *schema) {
    const mgpu_data_request *request = l->request;
    const mgpu_task task = l->data->task;
    return (mgpu_reading){.files = files,
                          .request = {.choice = {request->input_columns, request->label_columns,
                                                 request->ignored_columns, request->feature_dims,
                                                 schema, request->earlier_schema, false},
                                      .missing = request->missing,
                                      .doubles = l->doubles,
                                      .may_be_classes = task != MGPU_TASK_REGRESS,
                                      .may_be_values = task != MGPU_TASK_CLASSIFY,
                                      .reads_jacobians = reads_jacobians(l, schema),
                                      .logger = &request->logger},
                          .schema = &l->data->schema,
                          .split = split};
}

static mgpu_status require_columns_to_choose(const loader *l) {
    const mgpu_data_request *request = l->request;
    MGPU_REQUIRE(
        has_names(&l->files.train) || has_names(&l->files.test) ||
            (!request->input_columns && !request->label_columns && !request->ignored_columns),
        "%s holds arrays, and only a table such as CSV has columns to choose; drop that "
        "option",
        request->source.data);
    MGPU_REQUIRE(!request->feature_dims || l->files.train.format == MGPU_FORMAT_NETCDF ||
                     l->files.test.format == MGPU_FORMAT_NETCDF,
                 "--feature-dims is for NetCDF and HDF5 files, and %s is neither; drop it",
                 request->source.data);
    return MGPU_OK;
}

typedef struct background {
    mgpu_reading *reading;
    mgpu_status status;
    char *message; /* mgpu_last_error() belongs to the thread that failed */
} background;

static void *read_in_background(void *argument) {
    background *b = argument;
    b->status = mgpu_split_files_read(b->reading);
    if (b->status != MGPU_OK)
        b->message = strdup(mgpu_last_error());
    return NULL;
}

/* At once, since inflating is most of a short job's start. But NetCDF's reader forks, and its child
 * would inherit any lock that the other thread held. */
static mgpu_status read_both(loader *l) {
    l->test = reading_of(l, &l->files.test, &l->data->test, NULL);
    background test = {.reading = &l->test};
    pthread_t thread;
    const bool threaded = l->files.train.format != MGPU_FORMAT_NETCDF &&
                          mgpu_thread_start(&thread, read_in_background, &test) == MGPU_OK;
    if (!threaded)
        read_in_background(&test);
    mgpu_status status = mgpu_split_files_read(&l->train);
    if (threaded)
        pthread_join(thread, NULL);
    if (status == MGPU_OK && test.status != MGPU_OK) {
        mgpu_set_error("%s", test.message ? test.message : "cannot read the test set");
        status = test.status;
    }
    free(test.message);
    return status;
}

/* It is matched to the training file if that has names too. Else the user's choice is for it. */
static mgpu_status read_test_by_name(loader *l) {
    l->test = reading_of(l, &l->files.test, &l->data->test, NULL);
    l->test.like = &l->data->train.inputs;
    if (has_names(&l->files.train))
        l->test.request.choice = (mgpu_column_choice){.schema = &l->data->schema};
    return mgpu_split_files_read(&l->test);
}

/* ---- Targets ---- */

static bool has_one_column(const mgpu_array *targets) {
    return mgpu_array_columns(targets) == 1;
}

/* NumPy's and NetCDF's labels that lack 0, such as 1 to 3 or -1 and 1, are names as a table's are.
 */
static bool are_names(const loader *l, const mgpu_reading *r) {
    const mgpu_array *targets = &r->split->targets;
    if ((r->files->format != MGPU_FORMAT_NUMPY && r->files->format != MGPU_FORMAT_NETCDF) ||
        l->files.classes > 0)
        return false;
    for (int64_t row = 0; row < targets->shape[0]; row++)
        if (mgpu_array_get(targets, row) == 0)
            return false;
    return true;
}

static mgpu_status spell_labels(mgpu_reading *r) {
    const mgpu_array *targets = &r->split->targets;
    if (r->words.count > 0 || !has_one_column(targets))
        return MGPU_OK;
    return mgpu_vocabulary_add_array(&r->words, targets, false);
}

static mgpu_status choose_task(const loader *l, mgpu_reading *r) {
    const mgpu_array *targets = &r->split->targets;
    mgpu_task *task = &l->data->task;
    if (l->request->binary && r->words.count == 0 && !has_one_column(targets))
        *task = MGPU_TASK_REGRESS; /* a label for each output */
    if (*task != MGPU_TASK_FROM_TARGETS)
        return MGPU_OK;
    bool classify = !mgpu_element_is_float(targets->type);
    if (classify && r->words.count == 0 && are_names(l, r) && spell_labels(r) != MGPU_OK) {
        mgpu_vocabulary_clear(&r->words); /* they are too many */
        classify = false;
    }
    if (r->words.count > 0)
        MGPU_TRY(mgpu_classes_guess(&r->words, &l->request->logger, &classify));
    *task = classify ? MGPU_TASK_CLASSIFY : MGPU_TASK_REGRESS;
    return MGPU_OK;
}

static mgpu_status finish_values(const loader *l, const mgpu_reading *r) {
    const char *path = r->files->targets.text;
    MGPU_TRY(mgpu_vocabulary_require_numbers(&r->words));
    MGPU_TRY(mgpu_values_check_and_convert(&r->split->targets, path, l->doubles));
    return l->request->binary ? mgpu_values_require_probabilities(&r->split->targets, path)
                              : MGPU_OK;
}

static mgpu_status finish_targets(const loader *l, mgpu_reading *r, const mgpu_schema *schema) {
    if (l->data->task == MGPU_TASK_REGRESS)
        return finish_values(l, r);
    mgpu_array *labels = &r->split->targets;
    const char *path = r->files->targets.text;
    if (schema->classes)
        MGPU_TRY(spell_labels(r));
    if (r->words.count > 0) {
        MGPU_TRY(mgpu_classes_assign(&r->words, schema, labels));
    } else {
        MGPU_TRY(mgpu_labels_convert(labels, path));
        MGPU_TRY(mgpu_labels_check_range(labels, path, mgpu_max(schema->outputs, 2)));
    }
    return l->request->binary ? mgpu_values_check_and_convert(labels, path, false) : MGPU_OK;
}

static mgpu_status define_classes(const loader *l, mgpu_reading *r, mgpu_schema *schema) {
    const mgpu_data_request *request = l->request;
    const char *path = r->files->targets.text;
    schema->outputs = l->files.classes;
    if (request->binary || are_names(l, r))
        MGPU_TRY(spell_labels(r));
    if (r->words.count > 0) {
        MGPU_TRY(mgpu_classes_define(&r->words, request->binary, &request->logger, schema));
    } else if (schema->outputs == 0) {
        MGPU_TRY(mgpu_labels_convert(&r->split->targets, path));
        MGPU_TRY(mgpu_labels_count_classes(&r->split->targets, path, &request->logger,
                                           &schema->outputs));
    }
    MGPU_REQUIRE(!request->binary || schema->outputs == 2,
                 "%s has %" PRId64 " classes, and sigmoid cross-entropy tells two apart; use "
                 "cross-entropy, or give a column of 0 and 1 for each class",
                 path, schema->outputs);
    schema->outputs = request->binary ? 1 : schema->outputs;
    return MGPU_OK;
}

/* Pixels share one scale, and those that hardly vary would be blown up. Until now everything was
 * read as if it were to be standardised. */
static mgpu_status choose_standardizing(loader *l) {
    mgpu_data *data = l->data;
    const bool regresses = data->task == MGPU_TASK_REGRESS && !l->request->binary;
    if (l->train.are_pixels)
        data->standardizing = regresses ? MGPU_STANDARDIZE_TARGETS : MGPU_STANDARDIZE_NONE;
    else if (regresses || has_names(&l->files.train))
        data->standardizing = MGPU_STANDARDIZE_ALL;
    l->doubles = data->standardizing != MGPU_STANDARDIZE_NONE;
    mgpu_array *const inputs[] = {&data->train.inputs, &data->test.inputs};
    for (int i = 0; i < 2 && !l->doubles; i++)
        if (inputs[i]->type == MGPU_ELEMENT_F64)
            MGPU_TRY(mgpu_values_convert(inputs[i], l->request->source.data, false));
    return MGPU_OK;
}

static mgpu_status finish_training_set(loader *l) {
    mgpu_data *data = l->data;
    MGPU_TRY(choose_task(l, &l->train));
    if (l->request->chooses_standardizing)
        MGPU_TRY(choose_standardizing(l));
    const mgpu_missing_rules *missing = &l->request->missing;
    data->schema.drops_missing = missing->drop;
    if (missing->values && !(data->schema.missing_values = mgpu_json_text(missing->values)))
        return MGPU_OUT_OF_MEMORY(missing->values);
    data->schema.inputs = mgpu_array_columns(&data->train.inputs);
    data->schema.outputs = mgpu_array_columns(&data->train.targets);
    if (data->task == MGPU_TASK_CLASSIFY)
        MGPU_TRY(define_classes(l, &l->train, &data->schema));
    return finish_targets(l, &l->train, &data->schema);
}

/* ---- Jacobians ---- */

static mgpu_status join_jacobians(const loader *l, const mgpu_reading *r, int64_t outputs) {
    const char *name = r->files->jacobians.text;
    if (r->split->jacobians.rank == 0) {
        if (*name)
            mgpu_log(&l->request->logger,
                     l->request->reads_jacobians ? MGPU_LOG_WARNING : MGPU_LOG_INFO,
                     "%s is not used, as the model's training has no derivatives", name);
        else if (r->request.reads_jacobians)
            mgpu_log(&l->request->logger, MGPU_LOG_WARNING,
                     "%s has no derivatives beside it, so its loss is that of the values alone",
                     r->files->targets.text);
        return MGPU_OK;
    }
    MGPU_REQUIRE(l->data->task == MGPU_TASK_REGRESS && !l->request->binary,
                 "%s holds derivatives, which are for a regression, but the targets are taken as "
                 "classes or probabilities; give --task regress and a loss for values, or train "
                 "with --derivative-weight 0",
                 name);
    MGPU_REQUIRE(mgpu_split_outputs(r->split) == outputs,
                 "%s has the shape %s, but the model has %" PRId64 " outputs",
                 r->files->targets.text, mgpu_array_shape_text(&r->split->targets).text, outputs);
    return mgpu_jacobians_join(r->split, mgpu_reading_name_of_jacobians(r), l->doubles);
}

/* ---- The test set ---- */

static mgpu_status require_like_rows(const mgpu_array *train, const char *train_path,
                                     const mgpu_array *test, const char *test_path) {
    if (mgpu_element_is_float(train->type) == mgpu_element_is_float(test->type) &&
        mgpu_rows_are_alike(train, test))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "the rows of %s, %s %s, do not match those of %s, %s %s; use a test set of "
                     "the same kind",
                     test_path, mgpu_element_name(test->type), mgpu_array_shape_text(test).text,
                     train_path, mgpu_element_name(train->type), mgpu_array_shape_text(train).text);
}

static mgpu_status finish_test_set(loader *l) {
    const mgpu_data_files *files = &l->files;
    const mgpu_data *data = l->data;
    if (has_names(&files->test))
        MGPU_TRY(read_test_by_name(l));
    MGPU_TRY(require_like_rows(&data->train.inputs, files->train.inputs.text, &data->test.inputs,
                               files->test.inputs.text));
    MGPU_TRY(finish_targets(l, &l->test, &data->schema));
    if (data->task == MGPU_TASK_CLASSIFY)
        return MGPU_OK;
    return require_like_rows(&data->train.targets, files->train.targets.text, &data->test.targets,
                             files->test.targets.text);
}

static int64_t rows_to_hold_out(const mgpu_split *all) {
    return mgpu_max(1, all->inputs.shape[0] / HELD_OUT_ONE_IN);
}

static mgpu_status hold_out(const mgpu_data_request *request, uint64_t seed, bool is_for_training,
                            mgpu_data *data) {
    const int64_t rows = data->train.inputs.shape[0];
    if (rows == 1)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has one row and no test set; add rows or a test set",
                         request->source.data);
    data->train.held_out = rows_to_hold_out(&data->train);
    MGPU_TRY(mgpu_split_copy_held_out(&data->train, seed, data->train.held_out, &data->test));
    const bool last = data->train.holds_out_last;
    mgpu_log(
        &request->logger, last ? MGPU_LOG_INFO : MGPU_LOG_WARNING,
        "%s has no test set, so %" PRId64 " of its %" PRId64 " rows, %s, are held out as one%s",
        request->source.data, data->train.held_out, rows, last ? "the last" : "picked by the seed",
        last || !is_for_training ? "" : "; a time series needs --hold-out last");
    return MGPU_OK;
}

/* ---- The whole ---- */

static void log_split(const loader *l, const char *name, const mgpu_split *split,
                      const mgpu_split_files *files) {
    mgpu_array in_use = split->inputs;
    in_use.shape[0] = mgpu_split_rows(split);
    mgpu_log(&l->request->logger, MGPU_LOG_INFO, "%s set: %s %s from %s%s%s", name,
             mgpu_element_name(in_use.type), mgpu_array_shape_text(&in_use).text,
             files->inputs.text, in_use.mapping ? ", mapped" : "",
             split->has_jacobians ? ", with derivatives" : "");
}

static mgpu_status load_both(loader *l) {
    MGPU_TRY(mgpu_data_locate(&l->request->source, &l->files));
    MGPU_TRY(require_columns_to_choose(l));
    l->train = reading_of(l, &l->files.train, &l->data->train, NULL);
    MGPU_TRY(has_test(l) && !has_names(&l->files.test) ? read_both(l)
                                                       : mgpu_split_files_read(&l->train));
    MGPU_TRY(finish_training_set(l));
    l->data->train.holds_out_last = !has_test(l) && l->request->holds_out_last;
    if (has_test(l))
        MGPU_TRY(finish_test_set(l));
    l->data->ignores_jacobians = *l->files.train.jacobians.text && !l->request->reads_jacobians;
    MGPU_TRY(join_jacobians(l, &l->train, l->data->schema.outputs));
    MGPU_TRY(has_test(l) ? join_jacobians(l, &l->test, l->data->schema.outputs)
                         : hold_out(l->request, l->request->seed, true, l->data));
    log_split(l, "training", &l->data->train, &l->files.train);
    log_split(l, "test", &l->data->test, has_test(l) ? &l->files.test : &l->files.train);
    return MGPU_OK;
}

/* What was read as the test set is all the data. */
static mgpu_status keep_unseen_rows(const loader *l, const mgpu_trained_on *trained_on) {
    mgpu_data *data = l->data;
    mgpu_split all = data->test;
    all.held_out = rows_to_hold_out(&all);
    all.holds_out_last = trained_on->digest.holds_out_last;
    bool holds_out;
    uint64_t seed = l->request->seed;
    MGPU_TRY(mgpu_trained_on_check(trained_on, &all, l->request->source.data, &seed, &holds_out));
    if (!holds_out) {
        mgpu_log(&l->request->logger, MGPU_LOG_WARNING,
                 "%s has no test set, and was not split for training, so all its rows are used",
                 l->request->source.data);
        return MGPU_OK;
    }
    data->train = all;
    data->test = (mgpu_split){0};
    MGPU_TRY(hold_out(l->request, seed, false, data));
    mgpu_split_free(&data->train);
    return MGPU_OK;
}

static mgpu_status load_test(loader *l, const mgpu_schema *schema,
                             const mgpu_trained_on *trained_on) {
    const mgpu_data_source *source = &l->request->source;
    MGPU_TRY(source->test_data ? mgpu_data_locate_test(source, &l->files.test)
                               : mgpu_data_locate(source, &l->files));
    MGPU_TRY(require_columns_to_choose(l));
    const mgpu_split_files *files = has_test(l) ? &l->files.test : &l->files.train;
    l->test = reading_of(l, files, &l->data->test, schema);
    MGPU_TRY(mgpu_split_files_read(&l->test));
    MGPU_TRY(choose_task(l, &l->test));
    MGPU_TRY(finish_targets(l, &l->test, schema));
    l->data->ignores_jacobians = *files->jacobians.text && !l->request->reads_jacobians;
    MGPU_TRY(join_jacobians(l, &l->test, schema->outputs));
    if (!has_test(l))
        MGPU_TRY(keep_unseen_rows(l, trained_on));
    log_split(l, "test", &l->data->test, files);
    return MGPU_OK;
}

static mgpu_status load_inputs(loader *l, const mgpu_schema *schema) {
    MGPU_TRY(mgpu_inputs_locate(l->request->source.data, &l->files.test));
    MGPU_TRY(require_columns_to_choose(l));
    l->test = reading_of(l, &l->files.test, &l->data->test, schema);
    l->test.request.choice.inputs_only = true;
    const mgpu_status status = mgpu_split_files_read(&l->test);
    l->data->is_missing = l->test.is_missing;
    l->data->survey = json_incref(l->test.survey);
    l->data->paths = l->test.paths;
    l->test.paths = (mgpu_listing){0};
    return status;
}

static loader begin(const mgpu_data_request *request, mgpu_data *data) {
    *data = (mgpu_data){.task = request->task};
    return (loader){.request = request,
                    .data = data,
                    .doubles = request->doubles || request->chooses_standardizing};
}

static mgpu_status end(loader *l, mgpu_status status) {
    mgpu_reading_end(&l->train);
    mgpu_reading_end(&l->test);
    if (status != MGPU_OK)
        mgpu_data_free(l->data);
    return status;
}

mgpu_status mgpu_data_load(const mgpu_data_request *request, mgpu_data *data) {
    loader l = begin(request, data);
    return end(&l, load_both(&l));
}

mgpu_status mgpu_data_load_test(const mgpu_data_request *request, const mgpu_schema *schema,
                                const mgpu_trained_on *trained_on, mgpu_data *data) {
    loader l = begin(request, data);
    return end(&l, load_test(&l, schema, trained_on));
}

mgpu_status mgpu_data_load_inputs(const mgpu_data_request *request, const mgpu_schema *schema,
                                  mgpu_data *data) {
    loader l = begin(request, data);
    return end(&l, load_inputs(&l, schema));
}

void mgpu_data_free(mgpu_data *data) {
    mgpu_split_free(&data->train);
    mgpu_split_free(&data->test);
    mgpu_schema_free(&data->schema);
    free(data->is_missing);
    mgpu_listing_free(&data->paths);
    json_decref(data->survey);
    *data = (mgpu_data){0};
}
