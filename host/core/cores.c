#include "host/core/cores.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "host/core/thread.h"

/* The number that `text` starts with, or 0 if there is no positive one. */
static int leading_count(const char *text) {
    const long count = text ? strtol(text, NULL, 10) : 0;
    return count > 0 && count <= INT_MAX ? (int)count : 0;
}

/* ---- The host program's OpenMP ---- */

/* Each is NULL unless the program has a runtime. Linking one here would give some programs two, and
 * GCC's binds the main thread as it loads, which leaves the other with one core. */
extern int omp_in_parallel(void) __attribute__((weak));
extern int omp_get_num_places(void) __attribute__((weak));
extern int omp_get_place_num_procs(int place) __attribute__((weak));
extern void omp_get_place_proc_ids(int place, int *ids) __attribute__((weak));
extern int kmp_get_blocktime(void) __attribute__((weak)); /* only LLVM's and Intel's have it */

bool mgpu_in_parallel_region(void) {
    return omp_in_parallel && omp_in_parallel();
}

int mgpu_openmp_num_threads(void) {
    return leading_count(getenv("OMP_NUM_THREADS"));
}

static bool openmp_binds_threads(void) {
    const char *bind = getenv("OMP_PROC_BIND");
    return getenv("KMP_AFFINITY") || (bind ? strcasecmp(bind, "false") != 0
                                           : getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY"));
}

/* LLVM's runtime binds a thread at its first use of OpenMP, which is usually later than this. */
static cpu_set_t cores_at_load;

__attribute__((constructor)) static void note_cores_at_load(void) {
    (void)sched_getaffinity(0, sizeof cores_at_load, &cores_at_load);
}

/* GCC's may have bound it earlier. LLVM's is not asked, since it would bind the thread that asks.
 */
static void add_places(cpu_set_t *cores) {
    if (kmp_get_blocktime || !omp_get_num_places || !omp_get_place_num_procs ||
        !omp_get_place_proc_ids)
        return;
    for (int place = 0; place < omp_get_num_places(); place++) {
        int ids[CPU_SETSIZE];
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)ids[i], cores);
    }
}

/* For a runtime that was at work before this library was loaded, or whose symbols are hidden. */
static void add_cores_of_other_threads(cpu_set_t *cores) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        cpu_set_t mask;
        if (sched_getaffinity(leading_count(entry->d_name), sizeof mask, &mask) == 0)
            CPU_OR(cores, cores, &mask);
    }
    closedir(threads);
}

bool mgpu_process_cores(cpu_set_t *cores) {
    if (sched_getaffinity(0, sizeof *cores, cores) != 0)
        return false;
    if (openmp_binds_threads()) {
        CPU_OR(cores, cores, &cores_at_load);
        add_places(cores);
        add_cores_of_other_threads(cores);
    }
    return true;
}

/* ---- Other ranks ---- */

/* `list` is like "4(x2),3", for 4 tasks on each of two nodes and 3 on the next. */
static int slurm_tasks_on(long node, const char *list) {
    while (list) {
        const char *after = list + strspn(list, "0123456789");
        node -= strncmp(after, "(x", 2) == 0 ? leading_count(after + 2) : 1;
        if (node < 0)
            return leading_count(list);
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
        ranks = leading_count(getenv(names[i]));
    if (ranks == 0)
        ranks = slurm_tasks_on(leading_count(getenv("SLURM_NODEID")),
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
