/* The ranks of a run as one of them sees them: none but itself, threads, or MPI's processes. */
#ifndef MGPU_TOOLS_RANKS_WORLD_H
#define MGPU_TOOLS_RANKS_WORLD_H

#include "host/formats/json.h"
#include "host/tool_api/runtime.h"

typedef struct world {
    mgpu_ranks ranks;
    int local_rank;            /* among those of this machine */
    int cores;                 /* this rank's share of the machine's; 0: all that it may use */
    int64_t memory;            /* the same, in bytes of the host's memory */
    bool one_process;          /* so a pointer means the same to every rank */
    void (*abort)(int status); /* ends every rank; NULL for one alone */

    mgpu_comm_options comm_options;
    mgpu_watchdog *watchdog;
    bool failed_together; /* every rank knows of the failure, and ends in good order */
} world;

/* One rank alone, for a launcher to fill in. Once there is a watchdog, a wait of more than
 * `timeout` seconds ends the process. */
world world_alone(double timeout);

static inline bool world_leads(const world *w) {
    return w->ranks.rank == 0;
}

/* These are collective. A failure of any rank becomes that of all. */
mgpu_status world_agree(world *w, mgpu_status mine);
mgpu_status world_broadcast(world *w, void *data, int64_t bytes);

/* As world_agree. But threads wait with no timeout, since one reads the data for them all. */
mgpu_status world_agree_after_reading(world *w, mgpu_status mine);

/* `all` is from malloc, and has each rank's bytes in turn. */
mgpu_status world_gather(world *w, const void *mine, int bytes, void **all);

/* Every rank gets its own copy of rank 0's JSON. */
mgpu_status world_share(world *w, const json_t *mine, json_t **leaders);

#endif
