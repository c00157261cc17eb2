/* The fused executor's tile kernels: a whole network's outputs, or its gradients, on the caller's
 * own arrays. The plan's state is the program. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/executor/optimizer.h"
#include "host/executor/tile_training.h"

static mgpu_status upload(mgpu_plan *plan, const mgpu_buffer *from, void **to) {
    return mgpu_plan_upload(plan, from->data, (int64_t)from->bytes, to);
}

/* ---- Inference ---- */

static mgpu_tile_program program_of(const mgpu_plan *plan, const mgpu_tile_code *code) {
    mgpu_tile_program program = code->program;
    program.precision = plan->precision;
    program.weights = plan->weights;
    program.weights_bf16 = plan->weights_bf16;
    return program;
}

static bool serves(const mgpu_plan *plan) {
    return !plan->optimizer;
}

/* A chain kernel reads rows of floats where they lie, while a tile must transpose them. With many
 * inputs, as images have, that costs more than the tile gains. */
static bool suits_chain_better(const mgpu_plan *plan) {
    if (plan->network->inputs <= MGPU_MAX_TILE_WIDTH || !mgpu_fused.serves(plan))
        return false;
    const mgpu_chain_fit chain = mgpu_fused.fit(plan);
    return !chain.why_not && chain.preferred;
}

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    const mgpu_backend *backend = plan->device->backend;
    mgpu_tile_code code;
    const char *why_not = mgpu_tile_code_write(plan->network, &code);
    const mgpu_tile_program program = program_of(plan, &code);
    mgpu_tile_code_release(&code);
    if (why_not)
        return (mgpu_chain_fit){.why_not = why_not};
    mgpu_chain_fit found = backend->fit_tiles(plan->device, &program);
    found.preferred &= !suits_chain_better(plan);
    return found;
}

static mgpu_status keep(mgpu_plan *plan, const mgpu_tile_code *code) {
    mgpu_tile_program *program = plan->state = malloc(sizeof *program);
    if (!program)
        return MGPU_OUT_OF_MEMORY("the plan");
    void *steps, *table;
    MGPU_TRY(upload(plan, &code->steps, &steps));
    MGPU_TRY(upload(plan, &code->table, &table));
    *program = program_of(plan, code);
    program->steps = steps;
    program->table = table;
    return MGPU_OK;
}

static mgpu_status prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    mgpu_tile_code code;
    const mgpu_status status = mgpu_tile_code_write(plan->network, &code)
                                   ? MGPU_OUT_OF_MEMORY("the plan")
                                   : keep(plan, &code);
    mgpu_tile_code_release(&code);
    return status;
}

static mgpu_status predict_all(const mgpu_plan *plan, const mgpu_prediction *arrays) {
    const mgpu_tile_forward_args args = {.program = *(const mgpu_tile_program *)plan->state,
                                         .arrays = *arrays};
    return MGPU_IN_RANGE("fused forward", plan->device->backend->tile_forward(plan->device, &args));
}

const mgpu_executor_table mgpu_tiled = {.id = MGPU_EXECUTOR_FUSED,
                                        .predicts_any_rows = true,
                                        .serves = serves,
                                        .fit = fit,
                                        .prepare = prepare,
                                        .predict_all = predict_all};

/* ---- Training ---- */

/* It computes in fp32, which tf32 allows. In bf16 the other executors have tensor cores. */
static bool serves_training(const mgpu_plan *plan) {
    return plan->optimizer && plan->device->backend->fit_tile_training &&
           plan->precision != MGPU_PRECISION_BF16;
}

static mgpu_chain_fit fit_training(const mgpu_plan *plan) {
    mgpu_tile_code code;
    mgpu_tile_training program;
    const char *why_not = mgpu_tile_training_write(plan, &code, &program);
    mgpu_tile_code_release(&code);
    return why_not
               ? (mgpu_chain_fit){.why_not = why_not}
               : plan->device->backend->fit_tile_training(plan->device, &program, plan->max_rows);
}

static mgpu_status keep_training(mgpu_plan *plan, mgpu_tile_code *code) {
    mgpu_tile_training *program = plan->state = malloc(sizeof *program);
    if (!program || mgpu_tile_training_write(plan, code, program))
        return MGPU_OUT_OF_MEMORY("the plan");
    void *steps, *table;
    MGPU_TRY(upload(plan, &code->steps, &steps));
    MGPU_TRY(upload(plan, &code->table, &table));
    program->steps = steps;
    program->tile.table = table;
    plan->batches_members = true;
    return MGPU_OK;
}

static mgpu_status prepare_training(mgpu_plan *plan, mgpu_chain_fit found) {
    mgpu_tile_code code = {0};
    const mgpu_status status = keep_training(plan, &code);
    mgpu_tile_code_release(&code);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_plan_reserve(plan, "the partial weight gradients", found.scratch_bytes,
                               &plan->scratch));
    return plan->device->backend->clear(plan->device, plan->scratch, found.scratch_bytes);
}

static mgpu_status find_gradients_of_any(const mgpu_plan *plan, const mgpu_train_batch *batch,
                                         const mgpu_batch_transforms *transforms) {
    const mgpu_tile_gradients_args args = {.program = *(const mgpu_tile_training *)plan->state,
                                           .batch = *batch,
                                           .transforms = *transforms,
                                           .seed = plan->seed,
                                           .step = {plan->step_offset, &batch->state->step},
                                           .gradients = plan->optimizer->gradients,
                                           .scratch = plan->scratch};
    return MGPU_IN_RANGE("fused gradients",
                         plan->device->backend->tile_gradients(plan->device, &args));
}

static mgpu_status find_gradients(const mgpu_plan *plan, const mgpu_train_batch *batch) {
    const mgpu_batch_transforms none = {.inputs.scale = batch->inputs.scale, .targets.scale = 1};
    return find_gradients_of_any(plan, batch, &none);
}

const mgpu_executor_table mgpu_tiled_training = {.id = MGPU_EXECUTOR_FUSED,
                                                 .serves = serves_training,
                                                 .fit = fit_training,
                                                 .prepare = prepare_training,
                                                 .find_gradients = find_gradients,
                                                 .find_gradients_of_any = find_gradients_of_any};
