#include "host/core/core_share.h"

#include <string.h>
#include <unistd.h>

#include "host/core/cores.h"
#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "host/core/thread.h"

/* `list` is like "4(x2),3", for 4 tasks on each of two nodes and 3 on the next. */
static int slurm_tasks_on(long node, const char *list) {
    while (list) {
        const char *after = list + strspn(list, "0123456789");
        node -= strncmp(after, "(x", 2) == 0 ? mgpu_leading_count(after + 2) : 1;
        if (node < 0)
            return mgpu_leading_count(list);
        list = strchr(after, ',');
        list = list ? list + 1 : NULL;
    }
    return 0;
}

/* A device is made without a communicator, so only the launcher's variables can tell. Slurm's come
 * last, as under mpirun they count its daemons. */
static int ranks_on_this_node(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                        "MV2_COMM_WORLD_LOCAL_SIZE", "PALS_LOCAL_SIZE"};
    int ranks = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names && ranks == 0; i++)
        ranks = mgpu_leading_count(getenv(names[i]));
    if (ranks == 0)
        ranks = slurm_tasks_on(mgpu_leading_count(getenv("SLURM_NODEID")),
                               getenv("SLURM_STEP_TASKS_PER_NODE"));
    return ranks > 0 ? ranks : 1;
}

/* A thread that asks for every core is given those of its cpuset. */
static void *count_cpuset(void *count) {
    cpu_set_t cores;
    memset(&cores, 0xff, sizeof cores);
    if (sched_setaffinity(0, sizeof cores, &cores) == 0 &&
        sched_getaffinity(0, sizeof cores, &cores) == 0)
        *(int64_t *)count = CPU_COUNT(&cores);
    return NULL;
}

/* What the ranks of this node have between them, however they are bound. */
static int64_t cores_of_the_job(void) {
    int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t thread;
    if (mgpu_thread_try_start(&thread, count_cpuset, &count))
        pthread_join(thread, NULL);
    return count;
}

int mgpu_usable_cores(void) {
    cpu_set_t cores;
    const int64_t own =
        mgpu_process_cores(&cores) ? CPU_COUNT(&cores) : sysconf(_SC_NPROCESSORS_ONLN);
    const int ranks = ranks_on_this_node();
    const int64_t shared =
        mgpu_min(mgpu_core_allowance().amount, ranks > 1 ? cores_of_the_job() : own);
    return (int)mgpu_max(1, mgpu_min(own, shared / ranks));
}
