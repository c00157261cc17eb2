#include "host/train/stepper.h"

#include "host/core/ranges.h"
#include "host/core/sizes.h"
#include "kernels/optimizer.h"

/* The step and the place in the data are read on the device, so every full step is the same. */
static mgpu_lesson next_lesson(const mgpu_stepper *s, int64_t rows) {
    const mgpu_batch batch =
        mgpu_dataset_batch(s->dataset, s->order, (mgpu_counter){0, &s->state->position}, rows);
    return (mgpu_lesson){.inputs = batch.inputs,
                         .targets = batch.targets,
                         .rows = rows,
                         .score = s->score,
                         .state = s->state,
                         .gradient_limit = mgpu_optimizer_gradient_limit(&s->optimizer)};
}

static mgpu_status launch_step(const mgpu_stepper *s, int64_t rows) {
    const mgpu_lesson lesson = next_lesson(s, rows);
    if (s->plan.executor->train)
        return s->plan.executor->train(&s->plan, &lesson, 1, s->dataset->rows);
    MGPU_TRY(s->plan.executor->find_gradients(&s->plan, &lesson));
    return MGPU_IN_RANGE("update", mgpu_optimizer_apply(&s->optimizer, s->state, s->dataset->rows));
}

static mgpu_status launch_full_step(void *stepper) {
    const mgpu_stepper *s = stepper;
    return launch_step(s, s->batch_size);
}

static mgpu_status launch_full_steps(mgpu_stepper *s, int64_t count) {
    if (!s->plan.executor->train)
        return s->device->backend->repeat(s->device, &s->full_step, count);
    const mgpu_lesson lesson = next_lesson(s, s->batch_size);
    return s->plan.executor->train(&s->plan, &lesson, count, s->dataset->rows);
}

/* A latched step leaves the position where it was, which here is too near the end of the data for
 * the full batches that may already be on their way. */
static mgpu_status launch_short_step(const mgpu_stepper *s) {
    MGPU_TRY(launch_step(s, s->dataset->rows % s->batch_size));
    return s->device->backend->clear(s->device, &s->state->position, sizeof s->state->position);
}

static mgpu_status order_epoch(mgpu_stepper *s, int64_t epoch) {
    if (!s->order || s->ordered_epoch == epoch)
        return MGPU_OK;
    MGPU_TRY(mgpu_dataset_shuffle(s->dataset, s->plan.seed, epoch, s->order));
    s->ordered_epoch = epoch;
    return MGPU_OK;
}

mgpu_status mgpu_stepper_launch(mgpu_stepper *s, int64_t step, int64_t end) {
    const int64_t full_steps = s->dataset->rows / s->batch_size;
    const bool epochs_alike = !s->order && full_steps == s->steps_per_epoch;
    while (step < end) {
        MGPU_TRY(order_epoch(s, step / s->steps_per_epoch));
        const int64_t full_left = epochs_alike ? INT64_MAX : full_steps - step % s->steps_per_epoch;
        const int64_t count = mgpu_min(full_left, end - step);
        MGPU_TRY(count > 0 ? launch_full_steps(s, count) : launch_short_step(s));
        step += mgpu_max(count, 1);
    }
    return MGPU_OK;
}

/* A model that stays on chip is so small that a step takes microseconds. A launch ends with its
 * epoch anyway. */
int64_t mgpu_stepper_least_stride(const mgpu_stepper *s) {
    return s->plan.executor->train ? mgpu_min(100, s->steps_per_epoch) : 1;
}

mgpu_status mgpu_stepper_look(const mgpu_stepper *s, mgpu_step_state *seen) {
    return mgpu_device_copy(s->device, seen, s->state, sizeof *seen);
}

int64_t mgpu_stepper_position(const mgpu_stepper *s, int64_t step) {
    return step % s->steps_per_epoch * s->batch_size;
}

mgpu_status mgpu_stepper_rewind(const mgpu_stepper *s, mgpu_step_state *seen) {
    seen->non_finite = 0;
    seen->position = mgpu_stepper_position(s, seen->step);
    return mgpu_device_copy(s->device, s->state, seen, sizeof *seen);
}

mgpu_status mgpu_stepper_init(mgpu_stepper *s, mgpu_model *model, const mgpu_dataset *dataset,
                              const mgpu_trainer_options *o) {
    mgpu_device *device = model->device;
    *s = (mgpu_stepper){.device = device,
                        .dataset = dataset,
                        .score = (mgpu_row_score)o->loss,
                        .batch_size = mgpu_min(o->batch_size, dataset->rows),
                        .steps_per_epoch = mgpu_ceil_div(dataset->rows, o->batch_size),
                        .full_step = {.step = launch_full_step, .context = s},
                        .ordered_epoch = -1};
    MGPU_TRY(mgpu_optimizer_init(&s->optimizer, model, o->optimizer, o->trainable_scopes));
    s->plan = (mgpu_plan){
        .model = model, .max_rows = s->batch_size, .optimizer = &s->optimizer, .seed = o->seed};
    MGPU_TRY(mgpu_plan_make(&s->plan));
    void *memory;
    MGPU_TRY(mgpu_device_reserve_zeros(device, "the trainer", sizeof *s->state, &memory));
    s->state = memory;
    if (o->shuffle) {
        MGPU_TRY(mgpu_device_reserve(device, "the order of the rows",
                                     mgpu_size_mul(dataset->rows, sizeof *s->order), &memory));
        s->order = memory;
    }
    return MGPU_OK;
}

void mgpu_stepper_release(mgpu_stepper *s) {
    mgpu_device_free(s->device, s->order);
    mgpu_device_free(s->device, s->state);
    s->device->backend->forget(s->device, &s->full_step);
    mgpu_plan_release(&s->plan);
    mgpu_optimizer_release(&s->optimizer);
}

mgpu_sizes mgpu_stepper_sizes(const mgpu_stepper *s) {
    const mgpu_parameters *parameters = &s->optimizer.model->network.parameters;
    mgpu_sizes sizes = {.activations = s->plan.bytes};
    for (int i = 0; i < parameters->count; i++) {
        const mgpu_parameter_info *info = &parameters->list[i].info;
        const int64_t bytes = info->rows * info->cols * (int64_t)sizeof(float);
        sizes.parameters += bytes;
        sizes.trainable += s->optimizer.trainable[i] ? bytes : 0;
    }
    sizes.optimizer_slots = mgpu_optimizer_slots(s->optimizer.rule.kind) * sizes.parameters;
    return sizes;
}
