#include "host/executor/derivatives/tile_places.h"

#include <stdlib.h>

#include "host/core/sizes.h"

/* Of one step's result. */
typedef struct result {
    int32_t last_read; /* 0 if no step reads it */
    int32_t place, cols;
    bool is_held; /* it has its places, and is to give them back */
} result;

typedef struct allocator {
    mgpu_tile_writer tile;
    result *results;
    int32_t now;    /* the step */
    int32_t spread; /* which MGPU_TILE_COMBINE finds beside a mean, and nothing reads */
} allocator;

static bool stores(const mgpu_tile_step *step) {
    return step->kind == MGPU_TILE_STORE_OUTPUTS || step->kind == MGPU_TILE_STORE_DERIVATIVE;
}

static void for_each_read(allocator *a, mgpu_tile_step *step,
                          void (*visit)(allocator *, int32_t *)) {
    const bool gathers = step->kind == MGPU_TILE_GATHER;
    int32_t *places = gathers ? (int32_t *)a->tile.code->table.data + step->first : step->from;
    for (int j = 0; j < (gathers ? step->cols : MGPU_MAX_ARGUMENTS); j++)
        if (places[j] >= 0 && (gathers || step->operands[j] == MGPU_IN_TILE))
            visit(a, &places[j]);
}

/* This and the next are visitors. */
static void note_read(allocator *a, int32_t *place) { /* NOLINT(readability-non-const-parameter) */
    result *r = &a->results[*place / MGPU_STEP_PLACES];
    r->last_read = (int32_t)mgpu_max(r->last_read, a->now);
}

/* What it frees is not taken again until the next step. */
static void resolve(allocator *a, int32_t *place) {
    result *r = &a->results[*place / MGPU_STEP_PLACES];
    *place = r->place + *place % MGPU_STEP_PLACES;
    if (r->is_held && r->last_read == a->now) {
        mgpu_tile_give_back(&a->tile, r->place, r->cols);
        r->is_held = false;
    }
}

static int32_t take(allocator *a, int32_t cols) {
    mgpu_tile_program *p = &a->tile.code->program;
    const int32_t place = mgpu_tile_take(&a->tile, cols, MGPU_NO_PLACE);
    p->places = (int32_t)mgpu_max(p->places, mgpu_round_up(place + cols, MGPU_TILE_GROUP));
    return place;
}

static void place_means(allocator *a, const mgpu_tile_step *steps, int count) {
    int32_t widest = 0;
    for (int i = 0; i < count; i++)
        if (steps[i].kind == MGPU_TILE_COMBINE) {
            a->results[i].place = take(a, steps[i].cols);
            widest = (int32_t)mgpu_max(widest, steps[i].cols);
        }
    a->spread = widest > 0 ? take(a, widest) : 0;
}

static mgpu_tile_step placed(allocator *a, mgpu_tile_step step) {
    result *r = &a->results[a->now];
    if (!stores(&step) && step.kind != MGPU_TILE_COMBINE)
        *r = (result){r->last_read, take(a, step.cols), step.cols, true};
    step.to = r->place;
    for_each_read(a, &step, resolve);
    if (step.kind == MGPU_TILE_COMBINE)
        step.from[1] = a->spread;
    return step;
}

bool mgpu_tile_assign_places(mgpu_tile_code *code) {
    mgpu_tile_program *p = &code->program;
    mgpu_tile_step *steps = (mgpu_tile_step *)code->steps.data;
    const int count = p->count, member_end = p->member_end;
    allocator a = {.tile = {.code = code, .groups = MGPU_MOST_TILE_GROUPS},
                   .results = calloc((size_t)count, sizeof *a.results)};
    if (!a.results)
        return false;
    for (a.now = count - 1; a.now >= 0; a.now--)
        if (stores(&steps[a.now]) || a.results[a.now].last_read > 0)
            for_each_read(&a, &steps[a.now], note_read);
    place_means(&a, steps, count);
    for (a.now = p->count = 0; a.now < count; a.now++) {
        if (stores(&steps[a.now]) || a.results[a.now].last_read > 0)
            steps[p->count++] = placed(&a, steps[a.now]);
        if (a.now < member_end)
            p->member_end = p->count;
    }
    code->steps.bytes = (size_t)p->count * sizeof *steps;
    free(a.results);
    return !a.tile.is_full;
}
