/* The CPU as a device. Its work is done when a call returns, so it has no stream to wait for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "host/core/clock.h"
#include "host/core/core_share.h"
#include "host/core/cores.h"
#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "host/device/cpu/teams.h"
#include "host/device/placement.h"

static mgpu_cpu *team_of(const mgpu_device *device) {
    return device->state;
}

/* What stays in the caches from one layer to the next. It does not follow the number of threads,
 * since the bits of a sum over several passes depend on their size. */
enum { PASS_BYTES = 2 << 20 };

static void close_cpu(mgpu_device *device) {
    mgpu_team_destroy(team_of(device));
}

static mgpu_status set_stream(mgpu_device *device, void *stream) {
    (void)device, (void)stream;
    return MGPU_OK;
}

static mgpu_status is_capturing(mgpu_device *device, bool *capturing) {
    (void)device;
    *capturing = false;
    return MGPU_OK;
}

static mgpu_status synchronize(mgpu_device *device) {
    (void)device;
    return MGPU_OK;
}

/* In small pages, each shuffled row of a data set costs a walk of the page tables. Huge ones are
 * only a hint, which a system may refuse. */
static mgpu_status allocate(mgpu_device *device, int64_t bytes, void **memory) {
    (void)device;
    enum { HUGE_PAGE = 2 << 20 };
    const bool is_huge = bytes >= HUGE_PAGE;
    if (posix_memalign(memory, is_huge ? HUGE_PAGE : MGPU_ARENA_ALIGNMENT, (size_t)bytes))
        return MGPU_ERROR_MEMORY;
    if (is_huge)
        (void)madvise(*memory, (size_t)bytes, MADV_HUGEPAGE);
    return MGPU_OK;
}

static void release(mgpu_device *device, void *memory) {
    (void)device;
    free(memory);
}

static mgpu_status locate(mgpu_device *device, const void *memory, mgpu_location *location) {
    (void)device, (void)memory;
    *location = (mgpu_location){.held = true, .reached = true, .host_reads = true};
    return MGPU_OK;
}

static mgpu_status copy(mgpu_device *device, void *to, const void *from, int64_t bytes) {
    (void)device;
    memmove(to, from, (size_t)bytes);
    return MGPU_OK;
}

static mgpu_status clear(mgpu_device *device, void *memory, int64_t bytes) {
    (void)device;
    memset(memory, 0, (size_t)bytes);
    return MGPU_OK;
}

typedef struct repetition {
    const mgpu_replayable_step *replayable;
    int64_t count;
    mgpu_status status;
} repetition;

static void run_steps(void *context) {
    repetition *r = context;
    for (int64_t i = 0; i < r->count && r->status == MGPU_OK; i++)
        r->status = r->replayable->step(r->replayable->context);
}

static mgpu_status repeat(mgpu_device *device, mgpu_replayable_step *replayable, int64_t count) {
    repetition r = {replayable, count, MGPU_OK};
    mgpu_cpu_with_team(team_of(device), run_steps, &r);
    return r.status;
}

static void forget(mgpu_device *device, mgpu_replayable_step *replayable) {
    (void)device, (void)replayable;
}

static mgpu_status record_timer_event(mgpu_device *device, mgpu_timer_event *timer) {
    (void)device;
    timer->seconds = mgpu_seconds();
    return MGPU_OK;
}

static void destroy_timer_event(mgpu_device *device, mgpu_timer_event timer) {
    (void)device, (void)timer;
}

static mgpu_status time_between(mgpu_device *device, mgpu_timer_event from, mgpu_timer_event to,
                                double *seconds) {
    (void)device;
    *seconds = to.seconds - from.seconds;
    return MGPU_OK;
}

static const char *lacks_precision(mgpu_device *device, mgpu_precision precision) {
    (void)device;
    return precision == MGPU_PRECISION_TF32 ? "it needs a GPU of compute capability 8.0 or more"
                                            : NULL;
}

static mgpu_chain_fit fit_chain(mgpu_device *device, const mgpu_chain *chain, mgpu_chain_use use,
                                int64_t max_rows) {
    (void)device;
    return mgpu_cpu_fit_chain(chain, use, max_rows);
}

static mgpu_chain_fit fit_tiles(mgpu_device *device, const mgpu_tile_program *program) {
    (void)device;
    return mgpu_cpu_fit_tiles(program);
}

static int64_t dense_scratch_size(const mgpu_device *device, int64_t rows, int64_t in,
                                  int64_t out) {
    (void)device;
    return mgpu_cpu_dense_scratch_size(rows, in, out);
}

static mgpu_dense_needs dense_needs(const mgpu_device *device, mgpu_dense_job job) {
    (void)device, (void)job;
    return (mgpu_dense_needs){0};
}

static int64_t loss_scratch_size(const mgpu_device *device) {
    (void)device;
    return mgpu_cpu_loss_scratch_size();
}

static int64_t histogram_scratch_size(const mgpu_device *device) {
    (void)device;
    return 0; /* the partial sums are few enough for the stack */
}

static mgpu_status plan_conv(mgpu_device *device, const mgpu_conv *conv, bool trains,
                             int64_t *workspace_bytes) {
    (void)device;
    *workspace_bytes =
        trains ? mgpu_cpu_conv_training_size(&conv->window_shape, conv->max_rows) : 0;
    return MGPU_OK;
}

static mgpu_status plan_pool(mgpu_device *device, const mgpu_window_shape *window_shape,
                             int64_t max_rows) {
    (void)device, (void)window_shape, (void)max_rows;
    return MGPU_OK;
}

#define DEFINE(name)                                                                               \
    static mgpu_status run_##name(mgpu_device *device, const mgpu_##name##_args *args) {           \
        mgpu_cpu_##name(team_of(device), args);                                                    \
        return MGPU_OK;                                                                            \
    }
MGPU_OPERATIONS(DEFINE)
MGPU_SPATIAL_OPERATIONS(DEFINE)
DEFINE(tile_forward)
DEFINE(chain_forward)
DEFINE(chain_gradients)

typedef struct training {
    mgpu_cpu *team;
    const mgpu_chain_train_args *args;
} training;

static void train(void *context) {
    const training *t = context;
    mgpu_cpu_chain_train(t->team, t->args);
}

static mgpu_status run_chain_train(mgpu_device *device, const mgpu_chain_train_args *args) {
    training t = {team_of(device), args};
    mgpu_cpu_with_team(t.team, train, &t);
    return MGPU_OK;
}

#define ENTRY(name) .name = run_##name,
static const mgpu_spatial spatial = {
    .plan_conv = plan_conv, .plan_pool = plan_pool, MGPU_SPATIAL_OPERATIONS(ENTRY)};
static const mgpu_backend backend = {.close = close_cpu,
                                     .set_stream = set_stream,
                                     .synchronize = synchronize,
                                     .is_capturing = is_capturing,
                                     .pass_bytes = PASS_BYTES,
                                     .allocate = allocate,
                                     .release = release,
                                     .locate = locate,
                                     .copy = copy,
                                     .clear = clear,
                                     .transfers = &mgpu_cpu_transfers,
                                     .spatial = &spatial,
                                     .repeat = repeat,
                                     .forget = forget,
                                     .create_timer_event = record_timer_event,
                                     .destroy_timer_event = destroy_timer_event,
                                     .record_timer_event = record_timer_event,
                                     .time_between = time_between,
                                     .lacks_precision = lacks_precision,
                                     .fit_chain = fit_chain,
                                     .fit_tiles = fit_tiles,
                                     .tile_forward = run_tile_forward,
                                     .dense_scratch_size = dense_scratch_size,
                                     .dense_needs = dense_needs,
                                     .loss_scratch_size = loss_scratch_size,
                                     .histogram_scratch_size = histogram_scratch_size,
                                     MGPU_OPERATIONS(ENTRY) MGPU_CHAIN_OPERATIONS(ENTRY)};

/* The best one, unless MGPU_CPU_ISA names another: nodes that differ then give the same bits. */
static mgpu_status choose_instruction_set(int *index) {
    const char *wanted = getenv("MGPU_CPU_ISA"), *name;
    for (*index = 0; (name = mgpu_cpu_instruction_set(*index)); ++*index)
        if (!wanted || !*wanted || strcmp(wanted, name) == 0)
            return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "MGPU_CPU_ISA is '%s', which this processor cannot run; its best is '%s'",
                     wanted, mgpu_cpu_instruction_set(0));
}

int mgpu_cpu_default_threads(void) {
    const int asked_for = mgpu_openmp_num_threads();
    return asked_for > 0 ? asked_for : mgpu_usable_cores();
}

static mgpu_status describe(int threads, mgpu_device_info *info, int *instruction_set) {
    MGPU_TRY(choose_instruction_set(instruction_set));
    *info = (mgpu_device_info){.name = "cpu",
                               .gpu = -1,
                               .processors = threads > 0 ? threads : mgpu_cpu_default_threads(),
                               .memory_bytes = mgpu_memory_allowance().amount};
    snprintf(info->product, sizeof info->product, "%s", mgpu_cpu_instruction_set(*instruction_set));
    return MGPU_OK;
}

mgpu_status mgpu_cpu_describe(mgpu_device_info *info) {
    return describe(0, info, &(int){0});
}

static mgpu_status open_team(mgpu_device *device, int instruction_set) {
    device->state = mgpu_team_create(device->info.processors, instruction_set);
    if (!device->state)
        return MGPU_OUT_OF_MEMORY("the CPU threads");
    device->backend = &backend;
    return MGPU_OK;
}

mgpu_status mgpu_cpu_open(mgpu_device *device, int threads) {
    int instruction_set;
    MGPU_TRY(describe(threads, &device->info, &instruction_set));
    return open_team(device, instruction_set);
}

mgpu_status mgpu_cpu_open_like(mgpu_device *device, const mgpu_device_info *other) {
    int instruction_set = 0;
    while (strcmp(other->product, mgpu_cpu_instruction_set(instruction_set)) != 0)
        instruction_set++;
    device->info = *other;
    device->info.processors = 1;
    return open_team(device, instruction_set);
}
