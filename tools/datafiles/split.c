#include "tools/datafiles/split.h"

#include <stdlib.h>

#include "host/tool_api/runtime.h"

static int ascending(const void *a, const void *b) {
    const int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static mgpu_status copy_rows(const mgpu_array *all, const int64_t *rows, int64_t count,
                             mgpu_array *copy) {
    *copy = *all;
    copy->shape[0] = count;
    MGPU_TRY(mgpu_array_allocate(copy, "the held-out rows; give a test set"));
    const int64_t row_bytes = mgpu_array_bytes(copy) / count;
    for (int64_t i = 0; i < count; i++)
        mgpu_array_copy_row(all, rows[i], (char *)copy->data + i * row_bytes);
    return mgpu_mapping_check(all->mapping);
}

mgpu_status mgpu_split_copy_held_out(const mgpu_split *all, uint64_t seed, mgpu_split *held) {
    const int64_t count = all->held_out;
    int64_t *rows = malloc((size_t)count * sizeof *rows);
    if (!rows)
        return MGPU_OUT_OF_MEMORY("the held-out rows");
    for (int64_t i = 0; i < count; i++)
        rows[i] = mgpu_dataset_sampled_row(mgpu_split_rows(all) + i, all->inputs.shape[0], seed);
    qsort(rows, (size_t)count, sizeof *rows, ascending);
    mgpu_status status = copy_rows(&all->inputs, rows, count, &held->inputs);
    if (status == MGPU_OK)
        status = copy_rows(&all->targets, rows, count, &held->targets);
    free(rows);
    return status;
}

void mgpu_split_free(mgpu_split *split) {
    mgpu_array_free(&split->inputs);
    mgpu_array_free(&split->targets);
    split->held_out = 0;
}

mgpu_matrix mgpu_data_matrix(const mgpu_array *array) {
    const mgpu_dtype type = array->type == MGPU_ELEMENT_U8    ? MGPU_U8
                            : array->type == MGPU_ELEMENT_I32 ? MGPU_I32
                            : array->type == MGPU_ELEMENT_F64 ? MGPU_F64
                                                              : MGPU_F32;
    const int64_t rows = array->shape[0], columns = mgpu_array_columns(array);
    return array->by_columns
               ? mgpu_matrix_transposed(mgpu_matrix_packed(array->data, type, columns, rows))
               : mgpu_matrix_packed(array->data, type, rows, columns);
}

mgpu_status mgpu_split_dataset(const mgpu_split *split, mgpu_device *device,
                               const mgpu_dataset_options *options, mgpu_dataset **dataset) {
    mgpu_dataset_options o = *options;
    if (split->held_out > 0 && o.sample_size == 0)
        o.sample_size = mgpu_split_rows(split);
    MGPU_TRY(mgpu_dataset_create(device, mgpu_data_matrix(&split->inputs),
                                 mgpu_data_matrix(&split->targets), &o, dataset));
    return mgpu_dataset_watch_files(*dataset, split->inputs.mapping, split->targets.mapping);
}
