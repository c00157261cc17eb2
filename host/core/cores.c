#include "host/core/cores.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
    return mgpu_leading_count(getenv("OMP_NUM_THREADS"));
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
        if (sched_getaffinity(mgpu_leading_count(entry->d_name), sizeof mask, &mask) == 0)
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
