/* A replay buffer's two operations. */
#include "kernels/cpu/common/kernels.h"
#include "kernels/reservoir.h"

static int64_t cycles_for(const mgpu_weighted_rows *rows) {
    return rows->inputs.rows * (20 + 3 * (rows->inputs.cols + rows->targets.cols));
}

static void check_rows(const void *job, mgpu_range rows) {
    const mgpu_remember_rows_args a = *(const mgpu_remember_rows_args *)job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        a.scratch[row] = mgpu_can_learn_from(&a, row);
}

KERNEL(remember_rows) {
    const mgpu_reservoir *r = &args->reservoir;
    mgpu_team_for(cpu, args->given.inputs.rows, cycles_for(&args->given), check_rows, args);
    uint64_t number = mgpu_rows_seen(r);
    for (int64_t row = 0; row < args->given.inputs.rows; row++) {
        const int64_t slot = args->scratch[row] ? mgpu_slot_for(r, ++number) : -1;
        if (slot < 0)
            continue;
        r->numbers[slot] = number;
        mgpu_copy_weighted_row(&r->slots, slot, &args->given, row, 0, 1);
    }
    *r->seen = number;
}

static void draw(const void *job, mgpu_range rows) {
    const mgpu_draw_rows_args a = *(const mgpu_draw_rows_args *)job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        mgpu_copy_weighted_row(&a.drawn, row, &a.reservoir.slots, mgpu_slot_drawn(&a, row), 0, 1);
}

KERNEL(draw_rows) {
    mgpu_team_for(cpu, args->drawn.inputs.rows, cycles_for(&args->drawn), draw, args);
}
