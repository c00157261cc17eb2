#include "tools/ranks/threads.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/core/thread.h"

typedef struct team team;

typedef struct member {
    team *team;
    world world;
    pthread_t thread;
    const void *sent; /* between the two barriers of an exchange */
} member;

struct team {
    int (*work)(world *w, void *argument);
    void *argument;
    pthread_mutex_t gate; /* held while the threads are started */
    bool complete;        /* all of them were */
    pthread_barrier_t barrier;
    member members[];
};

/* Copies the data of the first `count` members. */
static int exchange(member *m, const void *mine, void *all, int count, size_t bytes) {
    m->sent = mine;
    pthread_barrier_wait(&m->team->barrier);
    for (int i = 0; i < count; i++)
        memcpy((char *)all + (size_t)i * bytes, m->team->members[i].sent, bytes);
    pthread_barrier_wait(&m->team->barrier);
    return 0;
}

static int broadcast(void *user, void *data, int64_t bytes) {
    member *m = user;
    return exchange(m, data, data, world_leads(&m->world) ? 0 : 1, (size_t)bytes);
}

static int gather(void *user, const void *mine, void *all, int bytes) {
    member *m = user;
    return exchange(m, mine, all, m->world.ranks.count, (size_t)bytes);
}

static void *run_member(void *user) {
    member *m = user;
    pthread_mutex_lock(&m->team->gate);
    const bool complete = m->team->complete;
    pthread_mutex_unlock(&m->team->gate);
    if (complete)
        m->team->work(&m->world, m->team->argument);
    return NULL;
}

static mgpu_status start_member(team *t, int rank, int count, double timeout) {
    member *m = &t->members[rank];
    *m = (member){.team = t, .world = world_alone(timeout)};
    m->world.ranks = (mgpu_ranks){sizeof(mgpu_ranks), rank, count, m, NULL, broadcast, gather};
    m->world.local_rank = rank;
    m->world.one_process = true;
    m->world.abort = _exit;
    MGPU_TRY(mgpu_watchdog_create(&m->world.comm_options, NULL, &m->world.watchdog));
    return rank == 0 ? MGPU_OK : mgpu_thread_start(&m->thread, run_member, m);
}

mgpu_status threads_run(int count, double timeout, int (*work)(world *w, void *argument),
                        void *argument, int *result) {
    team *t = calloc(1, sizeof *t + (size_t)count * sizeof(member));
    if (!t)
        return MGPU_OUT_OF_MEMORY("the threads");
    *t = (team){.work = work, .argument = argument, .gate = PTHREAD_MUTEX_INITIALIZER};
    pthread_barrier_init(&t->barrier, NULL, (unsigned)count);
    pthread_mutex_lock(&t->gate);
    mgpu_status status = MGPU_OK;
    int started = 0;
    while (started < count && (status = start_member(t, started, count, timeout)) == MGPU_OK)
        started++;
    t->complete = started == count;
    pthread_mutex_unlock(&t->gate);

    if (t->complete)
        *result = work(&t->members[0].world, argument);
    for (int rank = 1; rank < started; rank++)
        pthread_join(t->members[rank].thread, NULL);
    for (int rank = 0; rank < count; rank++)
        mgpu_watchdog_destroy(t->members[rank].world.watchdog);
    pthread_barrier_destroy(&t->barrier);
    free(t);
    return status;
}
