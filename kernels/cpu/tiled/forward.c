/* Inference through a whole network or ensemble. Start with tile.h. */
#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/tiled/tile.h"

enum { FEW_ROWS = LANES + LANES / 2 }; /* which are faster in short tiles */

static void run_step(const row_tile *t, const mgpu_tile_step *step) {
    static void (*const of_kind[])(const row_tile *, const mgpu_tile_step *) = {
        [MGPU_TILE_LOAD] = load_step,
        [MGPU_TILE_FUNCTION] = function_step,
        [MGPU_TILE_GATHER] = gather_step,
        [MGPU_TILE_ROW] = row_step,
        [MGPU_TILE_COMBINE] = combine_step,
        [MGPU_TILE_STORE_OUTPUTS] = store_step,
        [MGPU_TILE_STORE_SPREAD] = store_step,
        [MGPU_TILE_STORE_MEMBER] = store_step,
        [MGPU_TILE_PARTIAL] = partial_step,
        [MGPU_TILE_CHAIN] = chain_step,
        [MGPU_TILE_LOAD_DERIVATIVE] = move_derivative_step,
        [MGPU_TILE_STORE_DERIVATIVE] = move_derivative_step};
    const bool is_dense = step->kind == MGPU_TILE_DENSE;
    const bool activates =
        step->activation > (is_dense ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE);
    if (is_dense)
        (t->bf16 && step->may_round ? t->bf16->run_dense_step : dense_step)(t, step);
    if (is_dense && !activates)
        return;
    row_tile part = *t;
    part.rows = t->height == 1 ? 1 : t->rows;
    for (; part.first_row < t->first_row + t->rows; part.first_row += part.rows) {
        if (!is_dense)
            of_kind[step->kind](&part, step);
        if (activates)
            activate_step(&part, step);
        part.memory += row_floats(t->program);
    }
}

static void run_steps(const row_tile *t, int begin, int end) {
    for (int i = begin; i < end; i++)
        run_step(t, &t->program->steps[i]);
}

typedef struct tiles_job {
    const mgpu_tile_forward_args *args;
    const struct mgpu_bf16_kernels *bf16;
    int64_t tasks;
} tiles_job;

static void run_tile(const tiles_job *job, int64_t first_row, int64_t rows, float *memory,
                     kept_weights *kept) {
    const mgpu_tile_program *p = &job->args->program;
    row_tile t = {p,
                  &job->args->arrays,
                  p->weights,
                  0,
                  first_row,
                  rows,
                  rows <= SHORT_ROWS ? 1 : max64(2, divide_up(rows, LANES)) * LANES,
                  memory,
                  &job->args->derivatives,
                  job->bf16,
                  kept};
    run_steps(&t, 0, p->member_begin);
    for (; t.member < p->members; t.member++, t.weights += p->member_floats)
        run_steps(&t, p->member_begin, p->member_end);
    run_steps(&t, p->member_end, p->count);
}

/* Short tiles are of even size, as one of two rows takes nearly as long as one of four. */
static int64_t rows_of_next_tile(int64_t left) {
    /* NOLINTNEXTLINE(misc-redundant-expression): always true only with 4 lanes. */
    if (left <= SHORT_ROWS || left > FEW_ROWS)
        return min64(left, TALL_ROWS);
    return left <= 8 ? 4 : SHORT_ROWS;
}

static void run_task(const void *context, int64_t task, float *memory) {
    const tiles_job *job = context;
    const int64_t all = job->args->arrays.outputs.rows;
    const mgpu_range own =
        job->tasks == 1 ? (mgpu_range){0, all} : part_of(all, TALL_ROWS, job->tasks, task);
    for (int64_t first = own.begin, rows; first < own.end; first += rows) {
        rows = rows_of_next_tile(own.end - first);
        kept_weights kept = {.are_wanted = length(own) > TALL_ROWS, .are_ready = first > own.begin};
        run_tile(job, first, rows, memory, &kept);
    }
}

KERNEL(tile_forward) {
    const mgpu_tile_program *p = &args->program;
    const int64_t rows = args->arrays.outputs.rows, tiles = divide_up(rows, TALL_ROWS);
    const int width =
        tiles > 1
            ? mgpu_team_width(cpu, rows * p->members * (p->member_floats / LANES / 2 + p->count))
            : 1;
    const tiles_job job = {args, bf16_kernels_for(cpu, p->precision),
                           width > 1 ? min64(tiles, 16 * (int64_t)width) : 1};
    mgpu_team_run(cpu, width, job.tasks, run_task, &job);
}
