#include "tools/ranks/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/core/sizes.h"
#include "host/device/device.h"
#include "tools/common/program.h"
#include "tools/mgpu_mpi/plugin.h"

/* ---- Finding the launcher ---- */

/* -1 unless the variable holds a number that an int can. */
static int number_in(const char *name) {
    const char *text = getenv(name);
    const long long number = text && *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
    return number <= INT_MAX ? (int)number : -1;
}

static bool has_pmi(void) {
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "PMI_", 4) == 0 || strncmp(*variable, "PMIX_RANK=", 10) == 0)
            return true;
    return false;
}

/* A batch script inherits the job's task count too, but is no step of it. */
static int slurm_tasks(void) {
    if (number_in("SLURM_STEP_NUM_TASKS") > 0)
        return number_in("SLURM_STEP_NUM_TASKS");
    return number_in("SLURM_STEP_ID") >= 0 || number_in("SLURM_PROCID") > 0
               ? number_in("SLURM_NTASKS")
               : -1;
}

launcher launcher_find(void) {
    const char *same_mpi = "use the launcher of the MPI that mgpu was built with";
    /* Slurm comes last, since the others pass its variables on. */
    const launcher known[] = {
        {"mpirun", number_in("OMPI_COMM_WORLD_SIZE"), true, same_mpi},
        {"torchrun",
         number_in("LOCAL_RANK") >= 0 || number_in("RANK") >= 0 ? number_in("WORLD_SIZE") : -1,
         false, "use mpirun or srun"},
        {"the launcher", number_in("PMI_SIZE"), true, same_mpi},
        {"srun", slurm_tasks(), has_pmi(), "use srun --mpi=pmix, or what srun --mpi=list offers"},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known && !mgpu_switch_is_on("MGPU_ALONE"); i++)
        if (known[i].tasks > 0)
            return known[i];
    return (launcher){.tasks = 1};
}

/* ---- Joining ---- */

static mgpu_status refuse(launcher l, const char *reason, const char *remedy) {
    return MGPU_FAIL(
        MGPU_ERROR_ARGUMENT,
        "%s started %d tasks, which cannot join: %s; %s, or set MGPU_ALONE=1 for separate runs",
        l.name, l.tasks, reason, remedy);
}

/* The module stays loaded, as MPI leaves threads and handlers behind. */
static mgpu_status load_plugin(launcher l, const mpi_plugin **plugin) {
    mgpu_path path;
    const char *named = getenv("MGPU_MPI_PLUGIN");
    MGPU_TRY(program_path(&path));
    MGPU_TRY(mgpu_path_folder(path.text, &path));
    MGPU_TRY(mgpu_path_format(&path, "%s/../lib/libmgpu_mpi.so", path.text));
    /* Globally, for the sake of MPI's own modules. */
    void *module = dlopen(named && *named ? named : path.text, RTLD_NOW | RTLD_GLOBAL);
    *plugin = module ? dlsym(module, MPI_PLUGIN_SYMBOL) : NULL;
    return *plugin ? MGPU_OK : refuse(l, dlerror(), "build mgpu with MPI");
}

typedef struct seat {
    int node;
    cpu_set_t cores;
} seat;

/* A launcher may bind each rank to cores of its own, or leave several on the same ones. */
static mgpu_status share_cores(world *w, int node) {
    seat mine = {.node = node};
    sched_getaffinity(0, sizeof mine.cores, &mine.cores);
    void *all;
    const mgpu_status status = world_gather(w, &mine, sizeof mine, &all);
    int sharers = 0;
    for (int rank = 0; status == MGPU_OK && rank < w->ranks.count; rank++) {
        seat *other = (seat *)all + rank;
        CPU_AND(&other->cores, &other->cores, &mine.cores);
        sharers += other->node == node && CPU_COUNT(&other->cores) > 0;
    }
    free(all);
    w->cores = (int)mgpu_max(1, CPU_COUNT(&mine.cores) / mgpu_max(1, sharers));
    return status;
}

static mgpu_status join(launcher l, const mpi_plugin *plugin, world *w) {
    MGPU_TRY(mgpu_watchdog_create(&w->patience, NULL, &w->watchdog));
    int node;
    mgpu_watchdog_begin(w->watchdog, "MPI_Init");
    const int code = plugin->start(&w->ranks, &w->local_rank, &node);
    mgpu_watchdog_end(w->watchdog);
    if (code != 0)
        return refuse(l, "MPI does not start", l.remedy);
    if (w->ranks.count != l.tasks) {
        plugin->finish();
        return refuse(l, "MPI does not see the others", l.remedy);
    }
    w->abort = plugin->abort;
    return share_cores(w, node);
}

mgpu_status launcher_run(launcher l, double timeout, int (*work)(world *w, void *argument),
                         void *argument, int *result) {
    if (!l.joinable)
        return refuse(l, "it has not set up MPI", l.remedy);
    const mpi_plugin *plugin;
    MGPU_TRY(load_plugin(l, &plugin));
    world w = world_alone(timeout);
    const mgpu_status status = join(l, plugin, &w);
    if (status == MGPU_OK) {
        *result = work(&w, argument);
        mgpu_watchdog_begin(w.watchdog, "MPI_Finalize");
        plugin->finish();
        mgpu_watchdog_end(w.watchdog);
    }
    mgpu_watchdog_destroy(w.watchdog);
    return status;
}
