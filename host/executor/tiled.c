/* The fused executor's inference: a whole network, or an ensemble, in one launch on the caller's
 * own arrays. The plan's state is the tile program. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/executor/plan.h"
#include "host/executor/tile_program.h"

static mgpu_tile_program program_of(const mgpu_plan *plan, const mgpu_tile_code *code) {
    mgpu_tile_program program = code->program;
    program.precision = plan->precision;
    program.weights = plan->weights;
    program.weights_bf16 = plan->weights_bf16;
    return program;
}

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    const mgpu_backend *backend = plan->device->backend;
    if (plan->optimizer || !backend->fit_tiles)
        return (mgpu_chain_fit){.why_not = "it does not serve that job"};
    mgpu_tile_code code;
    const char *why_not = mgpu_tile_code_write(plan->network, &code);
    const mgpu_tile_program program = program_of(plan, &code);
    mgpu_tile_code_release(&code);
    return why_not ? (mgpu_chain_fit){.why_not = why_not}
                   : backend->fit_tiles(plan->device, &program);
}

static mgpu_status upload(mgpu_plan *plan, const mgpu_buffer *from, void **to) {
    *to = NULL;
    if (from->bytes == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_plan_reserve(plan, "the fused kernel's steps", (int64_t)from->bytes, to));
    return mgpu_device_copy(plan->device, *to, from->data, (int64_t)from->bytes);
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
    const mgpu_tile_forward_args args = {*(const mgpu_tile_program *)plan->state, *arrays};
    return MGPU_IN_RANGE("fused forward", plan->device->backend->tile_forward(plan->device, &args));
}

const mgpu_executor_table mgpu_tiled = {.id = MGPU_EXECUTOR_FUSED,
                                        .predicts_any_rows = true,
                                        .fit = fit,
                                        .prepare = prepare,
                                        .predict_all = predict_all};
