/* Moving parameters in and out of a model's flat buffers, whose rows are padded. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/model/model.h"

static mgpu_status copy_floats(const mgpu_model *model, float *to, const float *from, int64_t n) {
    return mgpu_device_copy(model->device, to, from, n * (int64_t)sizeof(float));
}

static mgpu_status read_padded(const mgpu_model *model, const mgpu_parameter *p, const float *from,
                               float *values) {
    const int64_t rows = p->info.rows, cols = p->info.cols;
    float *staged = calloc((size_t)p->floats, sizeof(float));
    if (!staged)
        return MGPU_OUT_OF_MEMORY(p->name);
    mgpu_status status = copy_floats(model, staged, from, p->floats);
    for (int64_t row = 0; row < rows; row++)
        memmove(staged + row * cols, staged + row * p->ld, (size_t)cols * sizeof(float));
    if (status == MGPU_OK)
        status = copy_floats(model, values, staged, rows * cols);
    free(staged);
    return status;
}

static mgpu_status write_padded(const mgpu_model *model, const mgpu_parameter *p, float *to,
                                const float *values) {
    const int64_t rows = p->info.rows, cols = p->info.cols;
    float *staged = calloc((size_t)p->floats, sizeof(float));
    if (!staged)
        return MGPU_OUT_OF_MEMORY(p->name);
    mgpu_status status = copy_floats(model, staged, values, rows * cols);
    for (int64_t row = rows - 1; row >= 0; row--) {
        memmove(staged + row * p->ld, staged + row * cols, (size_t)cols * sizeof(float));
        memset(staged + row * p->ld + cols, 0, (size_t)(p->ld - cols) * sizeof(float));
    }
    if (status == MGPU_OK)
        status = copy_floats(model, to, staged, p->floats);
    free(staged);
    return status;
}

mgpu_status mgpu_model_read_flat(const mgpu_model *model, const float *flat, int index,
                                 float *values) {
    const mgpu_parameter *p = &model->network.parameters.list[index];
    if (p->ld == p->info.cols)
        return copy_floats(model, values, flat + p->offset, p->info.rows * p->ld);
    return read_padded(model, p, flat + p->offset, values);
}

mgpu_status mgpu_model_write_flat(mgpu_model *model, float *flat, int index, const float *values) {
    mgpu_parameter *p = &model->network.parameters.list[index];
    model->owner->writes++;
    if (p->ld == p->info.cols)
        MGPU_TRY(copy_floats(model, flat + p->offset, values, p->info.rows * p->ld));
    else
        MGPU_TRY(write_padded(model, p, flat + p->offset, values));
    if (flat != model->weights)
        return MGPU_OK;
    p->info.filled = true;
    return mgpu_model_round_weights(model, p->offset, p->floats);
}

static mgpu_status find(const mgpu_model *model, const char *name, int64_t count, int *index) {
    const mgpu_parameter *p;
    MGPU_TRY(mgpu_parameters_find(&model->network.parameters, name, &p));
    const mgpu_parameter_info *info = &p->info;
    MGPU_REQUIRE(count == info->rows * info->cols,
                 "%s is [%" PRId64 ", %" PRId64 "], which is %" PRId64 " values, not %" PRId64
                 "; give that as count",
                 name, info->rows, info->cols, info->rows * info->cols, count);
    *index = (int)(p - model->network.parameters.list);
    return MGPU_OK;
}

mgpu_status mgpu_model_read_parameter(mgpu_model *model, const char *name, float *values,
                                      int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(name);
    MGPU_REQUIRE_POINTER(values);
    int index;
    MGPU_TRY(find(model, name, count, &index));
    MGPU_TRY(mgpu_model_check_intact(model));
    return mgpu_model_read_flat(model, model->weights, index, values);
}

mgpu_status mgpu_model_write_parameter(mgpu_model *model, const char *name, const float *values,
                                       int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(name);
    MGPU_REQUIRE_POINTER(values);
    int index;
    MGPU_TRY(find(model, name, count, &index));
    return mgpu_model_write_flat(model, model->weights, index, values);
}
