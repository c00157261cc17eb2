#include "tools/mgpu_eval/scored_rows.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/tool_api/runtime.h"

enum { VALUES_AT_ONCE = 1 << 20 };

typedef struct pass {
    mgpu_array inputs, outputs;
    double *targets; /* of one row */
} pass;

static int64_t row_at(const scored_rows *r, int64_t place) {
    const int64_t all = r->set->inputs.shape[0];
    return r->scores.rows < all ? mgpu_dataset_sampled_row(place, all, r->seed) : place;
}

static void copy_row(const mgpu_array *array, int64_t row, char *to) {
    const mgpu_matrix m = mgpu_data_matrix(array);
    const int64_t bytes = mgpu_element_bytes(array->type);
    for (int64_t col = 0; col < m.cols; col++)
        memcpy(to + col * bytes,
               (const char *)m.data + (row * m.row_stride + col * m.col_stride) * bytes,
               (size_t)bytes);
}

static mgpu_status visit_pass(const scored_rows *r, const pass *p, int64_t first,
                              scored_row_fn visit, void *context) {
    const int64_t count = mgpu_min(p->inputs.shape[0], r->scores.rows - first);
    const int64_t row_bytes = p->inputs.shape[1] * mgpu_element_bytes(p->inputs.type);
    for (int64_t i = 0; i < count; i++)
        copy_row(&r->set->inputs, row_at(r, first + i), (char *)p->inputs.data + i * row_bytes);
    MGPU_TRY(mgpu_model_predict(r->model, mgpu_matrix_rows(mgpu_data_matrix(&p->inputs), 0, count),
                                mgpu_matrix_rows(mgpu_data_matrix(&p->outputs), 0, count)));
    const int64_t targets = mgpu_array_columns(&r->set->targets);
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = row_at(r, first + i);
        for (int64_t j = 0; j < mgpu_min(targets, p->outputs.shape[1]); j++) /* not a Jacobian */
            p->targets[j] = mgpu_array_get(&r->set->targets, row * targets + j);
        visit(context, (const double *)p->outputs.data + i * p->outputs.shape[1], p->targets);
    }
    MGPU_TRY(mgpu_mapping_check(r->set->inputs.mapping));
    return mgpu_mapping_check(r->set->targets.mapping);
}

static mgpu_status allocate(const scored_rows *r, pass *p) {
    const mgpu_model_info *info = mgpu_model_describe(r->model);
    const int64_t rows =
        mgpu_min(r->scores.rows, mgpu_ceil_div(VALUES_AT_ONCE, info->inputs + info->outputs));
    p->inputs = (mgpu_array){.type = r->set->inputs.type, .rank = 2, .shape = {rows, info->inputs}};
    p->outputs = (mgpu_array){.type = MGPU_ELEMENT_F64, .rank = 2, .shape = {rows, info->outputs}};
    MGPU_TRY(mgpu_array_allocate(&p->inputs, "the report"));
    MGPU_TRY(mgpu_array_allocate(&p->outputs, "the report"));
    p->targets = calloc((size_t)info->outputs, sizeof *p->targets);
    return p->targets ? MGPU_OK : MGPU_OUT_OF_MEMORY("the report");
}

mgpu_status scored_rows_visit(const scored_rows *rows, scored_row_fn visit, void *context) {
    pass p = {0};
    mgpu_status status = allocate(rows, &p);
    for (int64_t first = 0; status == MGPU_OK && first < rows->scores.rows;
         first += p.inputs.shape[0])
        status = visit_pass(rows, &p, first, visit, context);
    mgpu_array_free(&p.inputs);
    mgpu_array_free(&p.outputs);
    free(p.targets);
    return status;
}
