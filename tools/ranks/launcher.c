#include "tools/ranks/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "host/core/text.h"
#include "host/tool_api/runtime.h"
#include "tools/common/program.h"
#include "tools/mgpu_mpi/plugin.h"

/* ---- Finding the launcher ---- */

/* -1 unless the variable holds a number that an int can. */
static int number_in(const char *name) {
    const int64_t number = mgpu_parse_integer(getenv(name));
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

/* Cray's PALS, and others that speak only PMIx, tell a task its number but not the count. Slurm's
 * own PMIx does tell the count, but a launcher within one of its steps inherits a wrong one. */
static launcher uncounted_launcher(const char *remedy) {
    const char *space = getenv("PMIX_NAMESPACE");
    const bool is_slurms = slurm_tasks() > 0 && (!space || mgpu_starts_with(space, "slurm."));
    const int rank =
        (int)mgpu_max(number_in("PALS_RANKID"), is_slurms ? -1 : number_in("PMIX_RANK"));
    const int64_t at_least = rank < 0 ? 0 : mgpu_max(rank + 1LL, number_in("PALS_LOCAL_SIZE"));
    return (launcher){"the launcher", remedy, (int)mgpu_min(at_least, INT_MAX), true, true};
}

launcher launcher_find(void) {
    const char *same_mpi = "use the launcher of the MPI that mgpu was built with";
    /* Slurm comes last, since the others pass its variables on. */
    const launcher known[] = {
        {"mpirun", same_mpi, number_in("OMPI_COMM_WORLD_SIZE"), true, false},
        {"torchrun", "use mpirun or srun",
         number_in("LOCAL_RANK") >= 0 || number_in("RANK") >= 0 ? number_in("WORLD_SIZE") : -1,
         false, false},
        {"the launcher", same_mpi, number_in("PMI_SIZE"), true, false},
        uncounted_launcher(same_mpi),
        {"srun", "use srun --mpi=pmix, or what srun --mpi=list offers", slurm_tasks(), has_pmi(),
         false},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known && !mgpu_switch_is_on("MGPU_ALONE"); i++)
        if (known[i].tasks > 0)
            return known[i];
    return (launcher){.tasks = 1};
}

/* ---- Joining ---- */

static mgpu_status refuse(launcher l, const char *reason, const char *remedy) {
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "%s started %d%s tasks, which cannot join: %s; %s, or set MGPU_ALONE=1 for "
                     "separate runs",
                     l.name, l.tasks, l.may_be_more ? " or more" : "", reason, remedy);
}

/* The module stays loaded, as MPI leaves threads and handlers behind. */
static mgpu_status load_plugin(launcher l, const mpi_plugin **plugin) {
    mgpu_path path;
    const char *named = getenv("MGPU_MPI_PLUGIN");
    MGPU_TRY(program_module_path("libmgpu_mpi.so", &path));
    /* Globally, for the sake of MPI's own modules. */
    void *module = dlopen(named && *named ? named : path.text, RTLD_NOW | RTLD_GLOBAL);
    *plugin = module ? dlsym(module, MPI_PLUGIN_SYMBOL) : NULL;
    return *plugin ? MGPU_OK : refuse(l, dlerror(), "build mgpu with MPI");
}

typedef struct rank_resources {
    int node;
    cpu_set_t cores;
    mgpu_allowance quota, memory;
} rank_resources;

/* A launcher may bind each rank to cores of its own, or leave several on the same ones. So too with
 * the cgroups that limit their processor time and memory. */
static mgpu_status share_machine(world *w, int node) {
    rank_resources mine;
    memset(&mine, 0, sizeof mine); /* its padding is sent too */
    mine.node = node;
    mine.quota = mgpu_core_allowance();
    mine.memory = mgpu_memory_allowance();
    sched_getaffinity(0, sizeof mine.cores, &mine.cores);
    void *all;
    const mgpu_status status = world_gather(w, &mine, sizeof mine, &all);
    int on_cores = 1, on_quota = 1, on_memory = 1;
    for (int rank = 0; status == MGPU_OK && rank < w->ranks.count; rank++) {
        rank_resources *other = (rank_resources *)all + rank;
        if (rank == w->ranks.rank || other->node != node)
            continue;
        CPU_AND(&other->cores, &other->cores, &mine.cores);
        on_cores += CPU_COUNT(&other->cores) > 0;
        on_quota += other->quota.cgroup == mine.quota.cgroup;
        on_memory += other->memory.cgroup == mine.memory.cgroup;
    }
    free(all);
    w->cores =
        (int)mgpu_max(1, mgpu_min(CPU_COUNT(&mine.cores) / on_cores, mine.quota.amount / on_quota));
    w->memory = mine.memory.amount / on_memory;
    return status;
}

static mgpu_status join(launcher l, const mpi_plugin *plugin, world *w) {
    MGPU_TRY(mgpu_watchdog_create(&w->comm_options, NULL, &w->watchdog));
    int node;
    mgpu_watchdog_begin(w->watchdog, "MPI_Init");
    const int code = plugin->start(&w->ranks, &w->local_rank, &node);
    mgpu_watchdog_end(w->watchdog);
    if (code != 0)
        return refuse(l, "MPI does not start", l.remedy);
    if (l.may_be_more ? w->ranks.count < l.tasks : w->ranks.count != l.tasks) {
        plugin->finish();
        return refuse(l, "MPI does not see the others", l.remedy);
    }
    w->abort = plugin->abort;
    return share_machine(w, node);
}

mgpu_status launcher_run(launcher l, double timeout, int (*work)(world *w, void *argument),
                         void *argument, int *result, bool *alone) {
    *alone = l.tasks == 1 && !l.may_be_more;
    if (*alone)
        return MGPU_OK;
    if (!l.joinable)
        return refuse(l, "it has not set up MPI", l.remedy);
    const mpi_plugin *plugin;
    MGPU_TRY(load_plugin(l, &plugin));
    world w = world_alone(timeout);
    const mgpu_status status = join(l, plugin, &w);
    if (status == MGPU_OK) {
        *alone = w.ranks.count == 1;
        if (!*alone)
            *result = work(&w, argument);
        mgpu_watchdog_begin(w.watchdog, "MPI_Finalize");
        plugin->finish();
        mgpu_watchdog_end(w.watchdog);
    }
    mgpu_watchdog_destroy(w.watchdog);
    return status;
}
