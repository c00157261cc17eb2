#include "tools/ranks/world.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/program.h"

/* On the watchdog's thread, which may not call MPI. A launcher ends the other ranks when this one
 * fails, and where it does not, their own watchdogs do. */
static void on_stall(void *user, const char *message) {
    (void)user;
    fprintf(stderr, "%s: error: %s (--collective-timeout)\n", program_invocation_short_name,
            message);
    _exit(EXIT_FAILED);
}

world world_alone(double timeout) {
    world w = {0};
    mgpu_ranks_init(&w.ranks, sizeof w.ranks);
    mgpu_comm_options_init(&w.comm_options, sizeof w.comm_options);
    w.comm_options.timeout = timeout;
    w.comm_options.on_stall = on_stall;
    return w;
}

mgpu_status world_agree(world *w, mgpu_status mine) {
    /* After a failure of communication the ranks may be anywhere. */
    if (w->ranks.count == 1 || mine == MGPU_ERROR_COMM || w->failed_together)
        return mine;
    mgpu_watchdog_begin(w->watchdog, "an agreement");
    const mgpu_status status = mgpu_ranks_agree(&w->ranks, mine, NULL, 0);
    mgpu_watchdog_end(w->watchdog);
    w->failed_together = status != MGPU_OK && status != MGPU_ERROR_COMM;
    return status;
}

mgpu_status world_agree_after_reading(world *w, mgpu_status mine) {
    mgpu_watchdog *const watchdog = w->watchdog;
    if (w->one_process)
        w->watchdog = NULL;
    const mgpu_status status = world_agree(w, mine);
    w->watchdog = watchdog;
    return status;
}

static mgpu_status end_exchange(world *w, int code) {
    mgpu_watchdog_end(w->watchdog);
    return code == 0
               ? MGPU_OK
               : MGPU_FAIL(MGPU_ERROR_COMM, "cannot reach the other ranks (MPI error %d)", code);
}

mgpu_status world_broadcast(world *w, void *data, int64_t bytes) {
    if (w->ranks.count == 1)
        return MGPU_OK;
    mgpu_watchdog_begin(w->watchdog, "a broadcast");
    return end_exchange(w, w->ranks.broadcast(w->ranks.user, data, bytes));
}

mgpu_status world_gather(world *w, const void *mine, int bytes, void **all) {
    void *list = *all = malloc((size_t)w->ranks.count * (size_t)bytes);
    const mgpu_status status =
        world_agree(w, list ? MGPU_OK : MGPU_OUT_OF_MEMORY("the ranks' answers"));
    if (!list || status != MGPU_OK)
        return status;
    if (w->ranks.count == 1) {
        memcpy(list, mine, (size_t)bytes);
        return MGPU_OK;
    }
    mgpu_watchdog_begin(w->watchdog, "a gather");
    return end_exchange(w, w->ranks.gather(w->ranks.user, mine, list, bytes));
}

mgpu_status world_share(world *w, const json_t *mine, json_t **leaders) {
    char *text = world_leads(w) ? json_dumps(mine, 0) : NULL;
    int64_t bytes = text ? (int64_t)strlen(text) + 1 : 0;
    mgpu_status status = world_broadcast(w, &bytes, sizeof bytes);
    if (!world_leads(w) && bytes > 0)
        text = malloc((size_t)bytes);
    if (status == MGPU_OK)
        status = world_agree(w, text ? MGPU_OK : MGPU_OUT_OF_MEMORY("rank 0's options"));
    if (status == MGPU_OK)
        status = world_broadcast(w, text, bytes);
    *leaders = status == MGPU_OK ? json_loads(text, 0, NULL) : NULL;
    free(text);
    MGPU_TRY(status);
    return world_agree(w, *leaders ? MGPU_OK : MGPU_OUT_OF_MEMORY("rank 0's options"));
}
