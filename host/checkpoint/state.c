#include "host/checkpoint/state.h"

#include <string.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/statistics.h"
#include "kernels/optimizer.h"
#include "mgpu/checkpoint.h"

/* One of the buffers that have the layout of the weights. */
typedef struct buffer {
    float *flat;
    const char *slot; /* NULL for the weights */
} buffer;

typedef struct tensor_name {
    char text[MGPU_NAME_BYTES + 16];
} tensor_name;

const char *mgpu_slot_name(mgpu_optimizer_kind kind, int slot) {
    if (slot >= mgpu_optimizer_slots(kind))
        return NULL;
    return kind == MGPU_OPTIMIZER_MOMENTUM ? "Momentum" : slot == 0 ? "Adam" : "Adam_1";
}

mgpu_array mgpu_parameter_shape(const mgpu_parameter_info *info) {
    mgpu_array shape = {.type = MGPU_ELEMENT_F32, .rank = info->rank, .shape = {info->rows}};
    shape.shape[info->rank - 1] = info->cols;
    return shape;
}

static tensor_name name_in(buffer b, const mgpu_parameter *p) {
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", p->name, b.slot ? "/" : "",
             b.slot ? b.slot : "");
    return name;
}

static buffer slot_buffer(const mgpu_optimizer *optimizer, int slot) {
    return (buffer){slot == 0 ? optimizer->m : optimizer->v,
                    mgpu_slot_name(optimizer->rule.kind, slot)};
}

/* ---- Saving ---- */

static mgpu_status add_buffer(const mgpu_model *model, buffer b, mgpu_tensors *contents) {
    const mgpu_parameters *parameters = &model->network.parameters;
    for (int i = 0; i < parameters->count; i++) {
        const mgpu_array shape = mgpu_parameter_shape(&parameters->list[i].info);
        void *values;
        MGPU_TRY(
            mgpu_tensors_add(contents, name_in(b, &parameters->list[i]).text, &shape, &values));
        MGPU_TRY(mgpu_model_read_flat(model, b.flat, i, values));
    }
    return MGPU_OK;
}

mgpu_status mgpu_state_add_model(const mgpu_model *model, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_model_check_intact(model));
    MGPU_TRY(mgpu_description_write(model, contents));
    if (model->owner->classifies)
        MGPU_TRY(mgpu_tensors_set_metadata(contents, "task", "classify"));
    MGPU_TRY(add_buffer(model, (buffer){model->weights, NULL}, contents));
    MGPU_TRY(mgpu_bounds_add(model, NULL, contents));
    return mgpu_statistics_add(model, contents);
}

mgpu_status mgpu_state_add_optimizer(const mgpu_model *model, const mgpu_optimizer *optimizer,
                                     int64_t step, mgpu_tensors *contents) {
    MGPU_TRY(mgpu_tensors_add_copy(contents, MGPU_STEP_NAME,
                                   &(mgpu_array){.type = MGPU_ELEMENT_I64, .data = &step}));
    for (int slot = 0; slot < mgpu_optimizer_slots(optimizer->rule.kind); slot++)
        MGPU_TRY(add_buffer(model, slot_buffer(optimizer, slot), contents));
    return MGPU_OK;
}

mgpu_status mgpu_model_save(mgpu_model *model, const char *path) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(path);
    MGPU_TRY(mgpu_make_folders_for(path));
    mgpu_tensors contents = {0};
    mgpu_status status = mgpu_state_add_model(model, &contents);
    if (status == MGPU_OK)
        status = mgpu_checkpoint_write(NULL, path, &contents);
    mgpu_tensors_free(&contents);
    return status == MGPU_OK ? mgpu_model_check_saved(model, path) : status;
}

/* ---- Restoring ---- */

int64_t mgpu_state_step(const mgpu_tensors *contents) {
    const mgpu_array *array = mgpu_tensors_find(contents, MGPU_STEP_NAME);
    if (!array || array->type != MGPU_ELEMENT_I64 || mgpu_array_count(array) != 1)
        return -1;
    const int64_t step = *(const int64_t *)array->data;
    return step < 0 ? -1 : step;
}

static mgpu_status check_buffer(const mgpu_parameters *parameters, buffer b,
                                const mgpu_tensors *contents, const char *path) {
    for (const mgpu_parameter *p = parameters->list; p < parameters->list + parameters->count;
         p++) {
        const tensor_name name = name_in(b, p);
        const mgpu_array *found = mgpu_tensors_find(contents, name.text);
        MGPU_REQUIRE(found, "%s has no %s; it is of another model or optimizer", path, name.text);
        const mgpu_array wanted = mgpu_parameter_shape(&p->info);
        const mgpu_shape_text has = mgpu_array_shape_text(found),
                              needs = mgpu_array_shape_text(&wanted);
        MGPU_REQUIRE(found->type == wanted.type && strcmp(has.text, needs.text) == 0,
                     "%s is %s %s in %s, but F32 %s in the model", name.text,
                     mgpu_element_name(found->type), has.text, path, needs.text);
    }
    return MGPU_OK;
}

mgpu_status mgpu_state_check(const mgpu_parameters *parameters, const mgpu_tensors *contents,
                             const char *path) {
    return check_buffer(parameters, (buffer){NULL, NULL}, contents, path);
}

static mgpu_status restore_buffer(mgpu_model *model, buffer b, const mgpu_tensors *contents) {
    const mgpu_parameters *parameters = &model->network.parameters;
    for (int i = 0; i < parameters->count; i++) {
        const mgpu_array *found =
            mgpu_tensors_find(contents, name_in(b, &parameters->list[i]).text);
        MGPU_TRY(mgpu_model_write_flat(model, b.flat, i, found->data));
    }
    return MGPU_OK;
}

/* What shapes the model's function besides its parameters. */
static mgpu_status restore_settings(mgpu_model *model, const mgpu_tensors *contents,
                                    const char *path) {
    mgpu_description d;
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_description_read(contents, path, &d));
    MGPU_TRY(mgpu_statistics_find(contents, path, saved));
    MGPU_TRY(mgpu_statistics_check(model, saved, path));
    MGPU_TRY(mgpu_bounds_restore_saved(model, contents, path));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_TRY(mgpu_statistics_restore(model, side, saved[side]));
    model->owner->classifies |= mgpu_tensors_metadata(contents, "task") != NULL;
    mgpu_model_info *info = &model->owner->info;
    if (info->input_scale == 0)
        info->input_scale = d.info.input_scale;
    return MGPU_OK;
}

mgpu_status mgpu_state_restore(mgpu_model *model, const mgpu_optimizer *optimizer,
                               const mgpu_tensors *contents, const char *path) {
    buffer buffers[3] = {{model->weights, NULL}};
    const int count = 1 + (optimizer ? mgpu_optimizer_slots(optimizer->rule.kind) : 0);
    for (int i = 1; i < count; i++)
        buffers[i] = slot_buffer(optimizer, i - 1);
    for (int i = 0; i < count; i++)
        MGPU_TRY(check_buffer(&model->network.parameters, buffers[i], contents, path));
    MGPU_TRY(restore_settings(model, contents, path));
    for (int i = 0; i < count; i++)
        MGPU_TRY(restore_buffer(model, buffers[i], contents));
    mgpu_model_set_spoilt(model, false);
    return MGPU_OK;
}
