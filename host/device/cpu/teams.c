#include "host/device/cpu/teams.h"

#include <stdlib.h>

#include "host/core/cores.h"
#include "host/core/thread.h"
#include "host/device/arena.h"

/* Workers start when a job first needs them, and its thread may by then be bound to one core. So
 * they get the cores that there were when the team was made, and its threads were counted. */
typedef struct team_host {
    _Alignas(MGPU_ARENA_ALIGNMENT) mgpu_cpu_host calls; /* the team follows this struct */
    bool knows_cores;
    cpu_set_t cores;
} team_host;

static bool start_worker(const mgpu_cpu_host *calls, pthread_t *thread, void *(*work)(void *),
                         void *argument) {
    const team_host *host = (const team_host *)calls;
    return mgpu_thread_try_start_on(host->knows_cores ? &host->cores : NULL, thread, work,
                                    argument);
}

/* In small pages, since most jobs touch little of the team's memory. */
mgpu_cpu *mgpu_team_create(int threads, int instruction_set) {
    void *memory;
    if (posix_memalign(&memory, MGPU_ARENA_ALIGNMENT,
                       sizeof(team_host) + (size_t)mgpu_cpu_size(threads)))
        return NULL;
    team_host *host = memory;
    host->calls = (mgpu_cpu_host){start_worker, mgpu_in_parallel_region};
    host->knows_cores = threads > 1 && mgpu_process_cores(&host->cores);
    return mgpu_cpu_init(host + 1, threads, instruction_set, &host->calls);
}

void mgpu_team_destroy(mgpu_cpu *team) {
    if (!team)
        return;
    mgpu_cpu_join(team);
    free((team_host *)team - 1);
}
