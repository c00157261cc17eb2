#include "host/data/load.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/core/sizes.h"
#include "host/data/labels.h"
#include "host/data/residence.h"
#include "host/formats/idx.h"
#include "kernels/random.h"

/* Epochs order the rows with keys from 0, and samples take -1. */
enum { HELD_OUT_ONE_IN = 10, HELD_OUT_EPOCH = -2 };

/* Smaller inputs are read: that takes milliseconds, puts them in huge pages, and leaves the run
 * independent of the file. */
static const int64_t least_mapped_bytes = 64 << 20;

static int64_t columns(const mgpu_array *array) {
    return mgpu_array_count(array) / array->shape[0];
}

/* ---- One split ---- */

static mgpu_status read_rows(const char *path, bool may_map, mgpu_array *array) {
    MGPU_TRY(may_map ? mgpu_idx_map(path, least_mapped_bytes, array) : mgpu_idx_read(path, array));
    if (array->rank == 0 || mgpu_array_count(array) == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has the shape %s; it needs at least one row of values", path,
                         mgpu_array_shape_text(array).text);
    return MGPU_OK;
}

/* Caught here, a NaN has a row and a column. In training it would only have a step. */
static mgpu_status convert_to_floats(mgpu_array *array, const char *path) {
    const int64_t count = mgpu_array_count(array);
    const bool in_place = array->type == MGPU_ELEMENT_F32;
    float *floats = in_place ? array->data : malloc((size_t)count * sizeof *floats);
    if (!floats)
        return MGPU_OUT_OF_MEMORY(path);
    for (int64_t i = 0; i < count; i++) {
        const double value = mgpu_array_get(array, i);
        if (!(fabs(value) <= FLT_MAX)) {
            if (!in_place)
                free(floats);
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s: the value %g in row %" PRId64 ", column %" PRId64
                             " is not a finite 32-bit float; correct it or drop the row",
                             path, value, i / columns(array), i % columns(array));
        }
        floats[i] = (float)value;
    }
    if (!in_place)
        free(array->data);
    array->data = floats;
    array->type = MGPU_ELEMENT_F32;
    return MGPU_OK;
}

static mgpu_status read_split(const mgpu_split_files *files, mgpu_split *split) {
    MGPU_TRY(read_rows(files->targets.text, false, &split->targets));
    MGPU_TRY(read_rows(files->inputs.text, true, &split->inputs));
    if (split->inputs.shape[0] != split->targets.shape[0])
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has %" PRId64 " rows, but %s has %" PRId64
                         "; use files that belong together",
                         files->inputs.text, split->inputs.shape[0], files->targets.text,
                         split->targets.shape[0]);
    if (split->inputs.type == MGPU_ELEMENT_U8)
        return MGPU_OK;
    return convert_to_floats(&split->inputs, files->inputs.text);
}

/* ---- Both at once, since inflating is most of a short job's start ---- */

typedef struct reader {
    const mgpu_split_files *files;
    mgpu_split *split;
    mgpu_status status;
    char *message; /* mgpu_last_error() belongs to the thread that failed */
} reader;

static void *run_reader(void *argument) {
    reader *r = argument;
    r->status = read_split(r->files, r->split);
    if (r->status != MGPU_OK)
        r->message = strdup(mgpu_last_error());
    return NULL;
}

static mgpu_status read_both(const mgpu_data_files *files, mgpu_data *data) {
    reader test = {.files = &files->test, .split = &data->test};
    pthread_t thread;
    const bool threaded = pthread_create(&thread, NULL, run_reader, &test) == 0;
    if (!threaded)
        run_reader(&test);
    mgpu_status status = read_split(&files->train, &data->train);
    if (threaded)
        pthread_join(thread, NULL);
    if (status == MGPU_OK && test.status != MGPU_OK) {
        mgpu_set_error("%s", test.message ? test.message : "cannot read the test set");
        status = test.status;
    }
    free(test.message);
    return status;
}

/* ---- Targets, and agreement between the splits ---- */

static mgpu_status convert_targets(mgpu_task task, mgpu_array *targets, const char *path) {
    if (task == MGPU_TASK_REGRESS)
        return convert_to_floats(targets, path);
    return mgpu_labels_convert(targets, path);
}

static mgpu_status settle_training_set(const mgpu_data_request *request,
                                       const mgpu_data_files *files, mgpu_data *data) {
    mgpu_array *targets = &data->train.targets;
    const char *path = files->train.targets.text;
    data->task = request->task;
    if (data->task == MGPU_TASK_FROM_TARGETS)
        data->task = mgpu_element_is_float(targets->type) ? MGPU_TASK_REGRESS : MGPU_TASK_CLASSIFY;
    MGPU_TRY(convert_targets(data->task, targets, path));
    data->features = columns(&data->train.inputs);
    data->outputs = data->task == MGPU_TASK_REGRESS ? columns(targets) : files->classes;
    if (data->task == MGPU_TASK_REGRESS)
        return MGPU_OK;
    if (files->classes == 0)
        return mgpu_labels_count_classes(targets, path, &request->logger, &data->outputs);
    return mgpu_labels_check_range(targets, path, files->classes);
}

/* Rows of 784 may stand for 28 x 28, but 14 x 56 is another picture. */
static mgpu_status require_like_rows(const mgpu_array *train, const char *train_path,
                                     const mgpu_array *test, const char *test_path) {
    bool alike = train->type == test->type && columns(train) == columns(test);
    for (int i = 1; i < train->rank && train->rank == test->rank; i++)
        alike = alike && train->shape[i] == test->shape[i];
    if (alike)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "the rows of %s, %s %s, do not match those of %s, %s %s; use a test set of "
                     "the same kind",
                     test_path, mgpu_element_name(test->type), mgpu_array_shape_text(test).text,
                     train_path, mgpu_element_name(train->type), mgpu_array_shape_text(train).text);
}

static mgpu_status settle_test_set(const mgpu_data_files *files, mgpu_data *data) {
    const char *path = files->test.targets.text;
    MGPU_TRY(require_like_rows(&data->train.inputs, files->train.inputs.text, &data->test.inputs,
                               files->test.inputs.text));
    MGPU_TRY(convert_targets(data->task, &data->test.targets, path));
    if (data->task == MGPU_TASK_CLASSIFY)
        return mgpu_labels_check_range(&data->test.targets, path, data->outputs);
    return require_like_rows(&data->train.targets, files->train.targets.text, &data->test.targets,
                             path);
}

/* ---- Holding rows out ---- */

/* Rows are moved in place, which a mapping does not allow. */
static mgpu_status unmap(mgpu_array *array, const char *name) {
    if (!array->mapping)
        return MGPU_OK;
    const int64_t bytes = mgpu_array_bytes(array);
    const bool fits = bytes / sysconf(_SC_PAGESIZE) < sysconf(_SC_PHYS_PAGES);
    void *copy = fits ? malloc((size_t)bytes) : NULL;
    if (!copy)
        return MGPU_FAIL(MGPU_ERROR_MEMORY,
                         "%s has no test set, and its %" PRId64 " bytes do not fit in memory, "
                         "where rows are held out as one; give a test set",
                         name, bytes);
    array->data = memcpy(copy, array->data, (size_t)bytes);
    const mgpu_status status = mgpu_mapping_check(array->mapping);
    mgpu_mapping_close(array->mapping);
    array->mapping = NULL;
    return status;
}

/* Moves the `count` rows that `key` picks to `held`. Both keep their order. */
static mgpu_status move_rows(mgpu_array *all, mgpu_array *held, int64_t count, uint64_t key) {
    const int64_t rows = all->shape[0];
    const size_t row_bytes = (size_t)(mgpu_array_bytes(all) / rows);
    *held = *all;
    held->shape[0] = count;
    held->data = malloc((size_t)count * row_bytes);
    if (!held->data)
        return MGPU_OUT_OF_MEMORY("the held-out rows");
    char *from = all->data, *ends[2] = {all->data, held->data};
    for (int64_t row = 0; row < rows; row++, from += row_bytes) {
        char **to = &ends[mgpu_permute(row, rows, key) < count];
        memmove(*to, from, row_bytes);
        *to += row_bytes;
    }
    all->shape[0] -= count;
    return MGPU_OK;
}

static mgpu_status hold_out(const mgpu_data_request *request, mgpu_data *data) {
    const int64_t rows = data->train.inputs.shape[0], count = mgpu_max(1, rows / HELD_OUT_ONE_IN);
    if (rows == 1)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has one row and no test set; add rows or a test set",
                         request->source.data);
    const uint64_t key = mgpu_order_key(request->seed, HELD_OUT_EPOCH);
    MGPU_TRY(unmap(&data->train.inputs, request->source.data));
    MGPU_TRY(move_rows(&data->train.inputs, &data->test.inputs, count, key));
    MGPU_TRY(move_rows(&data->train.targets, &data->test.targets, count, key));
    mgpu_log(&request->logger, MGPU_LOG_WARNING,
             "%s has no test set, so %" PRId64 " of its %" PRId64
             " rows, picked by the seed, are held out as one",
             request->source.data, count, rows);
    return MGPU_OK;
}

/* ---- The whole ---- */

static void log_split(const mgpu_logger *logger, const char *name, const mgpu_array *inputs,
                      const mgpu_split_files *files) {
    mgpu_log(logger, MGPU_LOG_INFO, "%s set: %s %s from %s", name, mgpu_element_name(inputs->type),
             mgpu_array_shape_text(inputs).text, files->inputs.text);
}

static mgpu_status load(const mgpu_data_request *request, mgpu_data *data) {
    mgpu_data_files files;
    MGPU_TRY(mgpu_data_locate(&request->source, &files));
    const bool has_test = files.test.inputs.text[0] != '\0';
    MGPU_TRY(has_test ? read_both(&files, data) : read_split(&files.train, &data->train));
    MGPU_TRY(settle_training_set(request, &files, data));
    MGPU_TRY(has_test ? settle_test_set(&files, data) : hold_out(request, data));
    log_split(&request->logger, "training", &data->train.inputs, &files.train);
    log_split(&request->logger, "test", &data->test.inputs, has_test ? &files.test : &files.train);
    return MGPU_OK;
}

mgpu_status mgpu_data_load(const mgpu_data_request *request, mgpu_data *data) {
    *data = (mgpu_data){0};
    const mgpu_status status = load(request, data);
    if (status != MGPU_OK)
        mgpu_data_free(data);
    return status;
}

void mgpu_data_free(mgpu_data *data) {
    mgpu_array_free(&data->train.inputs);
    mgpu_array_free(&data->train.targets);
    mgpu_array_free(&data->test.inputs);
    mgpu_array_free(&data->test.targets);
    *data = (mgpu_data){0};
}

mgpu_matrix mgpu_data_matrix(const mgpu_array *array) {
    const mgpu_dtype type = array->type == MGPU_ELEMENT_U8    ? MGPU_U8
                            : array->type == MGPU_ELEMENT_I32 ? MGPU_I32
                                                              : MGPU_F32;
    return mgpu_matrix_packed(array->data, type, array->shape[0], columns(array));
}

mgpu_status mgpu_split_dataset(const mgpu_split *split, mgpu_device *device,
                               const mgpu_dataset_options *options, mgpu_dataset **dataset) {
    MGPU_TRY(mgpu_dataset_create(device, mgpu_data_matrix(&split->inputs),
                                 mgpu_data_matrix(&split->targets), options, dataset));
    return mgpu_residence_watch(*dataset, split->inputs.mapping);
}
