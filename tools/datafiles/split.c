#include "tools/datafiles/split.h"

#include <stdlib.h>

#include "host/core/mapping.h"
#include "host/core/matrix.h"
#include "host/tool_api/runtime.h"
#include "tools/datafiles/row_store.h"

bool mgpu_rows_are_alike(const mgpu_array *a, const mgpu_array *b) {
    bool alike = mgpu_array_columns(a) == mgpu_array_columns(b);
    for (int i = 1; i < a->rank && a->rank == b->rank; i++)
        alike = alike && a->shape[i] == b->shape[i];
    return alike;
}

static mgpu_status add_marked_rows(mgpu_row_store *store, const mgpu_array *all, const bool *marks,
                                   bool wanted) {
    const int64_t rows = all->shape[0], columns = mgpu_array_columns(all);
    for (int64_t first = 0, end = 0; first < rows; first = ++end) {
        while (end < rows && marks[end] == wanted)
            end++;
        if (end > first)
            MGPU_TRY(mgpu_row_store_add_elements(store, all, first * columns,
                                                 (end - first) * columns, all->type));
    }
    return mgpu_mapping_check(all->mapping);
}

mgpu_status mgpu_rows_copy(const mgpu_array *all, const bool *marks, bool wanted, const char *what,
                           mgpu_array *copy) {
    *copy = *all;
    copy->data = copy->mapping = NULL;
    for (int64_t row = 0; row < all->shape[0]; row++)
        copy->shape[0] -= marks[row] != wanted;
    mgpu_row_store store = mgpu_row_store_for(what, mgpu_array_bytes(copy), all->mapping);
    mgpu_mapping_expect_scan(all->mapping, true);
    mgpu_status status = add_marked_rows(&store, all, marks, wanted);
    mgpu_mapping_expect_scan(all->mapping, false);
    if (status == MGPU_OK)
        status = mgpu_row_store_finish(&store, copy);
    mgpu_row_store_free(&store);
    return status;
}

mgpu_status mgpu_split_copy_held_out(const mgpu_split *all, uint64_t seed, int64_t count,
                                     mgpu_split *held) {
    const char *what = "the held-out rows; give a test set";
    const int64_t rows = all->inputs.shape[0];
    bool *is_held = calloc((size_t)rows, sizeof *is_held);
    if (!is_held)
        return MGPU_OUT_OF_MEMORY(what);
    for (int64_t place = rows - all->held_out; count-- > 0; place++)
        is_held[all->holds_out_last ? place : mgpu_dataset_sampled_row(place, rows, seed)] = true;
    mgpu_status status = mgpu_rows_copy(&all->inputs, is_held, true, what, &held->inputs);
    if (status == MGPU_OK)
        status = mgpu_rows_copy(&all->targets, is_held, true, what, &held->targets);
    held->has_jacobians = all->has_jacobians;
    free(is_held);
    return status;
}

void mgpu_split_free(mgpu_split *split) {
    mgpu_array_free(&split->inputs);
    mgpu_array_free(&split->targets);
    mgpu_array_free(&split->jacobians);
    split->has_jacobians = false;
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

static mgpu_matrix rows_to_draw_from(const mgpu_split *split, const mgpu_array *array) {
    const mgpu_matrix all = mgpu_data_matrix(array);
    return split->holds_out_last ? mgpu_matrix_rows(all, split->first_row, mgpu_split_rows(split))
                                 : all;
}

mgpu_status mgpu_split_dataset(const mgpu_split *split, mgpu_device *device,
                               const mgpu_dataset_options *options, mgpu_dataset **dataset) {
    mgpu_dataset_options o = *options;
    if (split->held_out > 0 && !split->holds_out_last && o.sample_size == 0)
        o.sample_size = mgpu_split_rows(split);
    MGPU_TRY(mgpu_dataset_create(device, rows_to_draw_from(split, &split->inputs),
                                 rows_to_draw_from(split, &split->targets), &o, dataset));
    return mgpu_dataset_watch_files(*dataset, split->inputs.mapping, split->targets.mapping);
}
