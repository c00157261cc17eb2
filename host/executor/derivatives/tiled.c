/* The fused executor of derivatives. One launch brings the copy of the weights up to date, and the
 * tile kernel does all the rest, on the caller's own arrays. */
#include <stdlib.h>

#include "host/core/ranges.h"
#include "host/executor/derivatives/tile_program.h"
#include "host/executor/tile_program.h"

typedef struct tiled_state {
    mgpu_derivative_setup setup;
    mgpu_tile_program program;
} tiled_state;

static bool serves(const mgpu_plan *plan) {
    return !plan->optimizer;
}

static mgpu_chain_fit fit(const mgpu_plan *plan) {
    mgpu_derivative_setup setup;
    mgpu_tile_code code = {0};
    const char *why_not = mgpu_derivative_setup_init(&setup, plan) == MGPU_OK
                              ? mgpu_tile_derivatives_write(&setup, plan->derivatives, &code)
                              : "it has too many nodes";
    mgpu_derivative_setup_release(&setup);
    mgpu_tile_code_release(&code);
    return why_not ? (mgpu_chain_fit){.why_not = why_not}
                   : plan->device->backend->fit_tiles(plan->device, &code.program);
}

static mgpu_status keep(mgpu_plan *plan, tiled_state *s, mgpu_tile_code *code) {
    if (mgpu_tile_derivatives_write(&s->setup, plan->derivatives, code))
        return MGPU_OUT_OF_MEMORY("the plan");
    void *steps, *table;
    MGPU_TRY(mgpu_plan_upload(plan, code->steps.data, (int64_t)code->steps.bytes, &steps));
    MGPU_TRY(mgpu_plan_upload(plan, code->table.data, (int64_t)code->table.bytes, &table));
    MGPU_TRY(mgpu_derivative_setup_place(&s->setup, plan, true));
    s->program = code->program;
    s->program.steps = steps, s->program.table = table, s->program.weights = s->setup.prepare.copy;
    return MGPU_OK;
}

static mgpu_status prepare(mgpu_plan *plan, mgpu_chain_fit unused) {
    (void)unused;
    tiled_state *s = plan->state = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("the plan");
    MGPU_TRY(mgpu_derivative_setup_init(&s->setup, plan));
    mgpu_tile_code code;
    const mgpu_status status = keep(plan, s, &code);
    mgpu_tile_code_release(&code);
    return status;
}

static void release(void *state) {
    mgpu_derivative_setup_release(&((tiled_state *)state)->setup);
}

static mgpu_status differentiate(const mgpu_plan *plan, const mgpu_train_batch *unused,
                                 const mgpu_prediction *values,
                                 const mgpu_derivative_arrays *derivatives) {
    (void)unused;
    const tiled_state *s = plan->state;
    mgpu_tile_forward_args args = {s->program, *values, *derivatives};
    args.derivatives.units = s->setup.prepare.units.entries;
    MGPU_TRY(mgpu_derivative_setup_refresh(&s->setup, plan, values));
    return MGPU_IN_RANGE("fused derivatives",
                         plan->device->backend->tile_forward(plan->device, &args));
}

const mgpu_executor_table mgpu_tiled_derivatives = {.id = MGPU_EXECUTOR_FUSED,
                                                    .has_derivatives = true,
                                                    .serves = serves,
                                                    .fit = fit,
                                                    .prepare = prepare,
                                                    .release = release,
                                                    .differentiate = differentiate};
