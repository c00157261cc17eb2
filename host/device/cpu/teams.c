#include "host/device/cpu/teams.h"

#include <stdlib.h>

#include "host/core/cores.h"
#include "host/core/thread.h"
#include "host/device/arena.h"

static const mgpu_cpu_host host = {.start_thread = mgpu_thread_try_start,
                                   .in_parallel_region = mgpu_in_parallel_region};

/* In small pages, since most jobs touch little of the team's memory. */
mgpu_cpu *mgpu_team_create(int threads, int instruction_set) {
    void *memory;
    if (posix_memalign(&memory, MGPU_ARENA_ALIGNMENT, (size_t)mgpu_cpu_size(threads)))
        return NULL;
    return mgpu_cpu_init(memory, threads, instruction_set, &host);
}

void mgpu_team_destroy(mgpu_cpu *team) {
    if (team)
        mgpu_cpu_join(team);
    free(team);
}
