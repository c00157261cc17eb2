#include "tools/mgpu_train/run_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static mgpu_status draw_random(uint32_t *bits) {
    if (getentropy(bits, sizeof *bits) != 0)
        return MGPU_FAIL(MGPU_ERROR_IO, "cannot draw random bits: %s; give --seed and --run-name",
                         strerror(errno));
    return MGPU_OK;
}

static mgpu_status default_name(mgpu_path *name) {
    const char *job = slurm_job(), *array = slurm_variable("SLURM_ARRAY_JOB_ID"),
               *task = slurm_variable("SLURM_ARRAY_TASK_ID");
    if (job && task)
        return mgpu_path_format(name, "slurm-%s_%s", array ? array : job, task);
    if (job)
        return mgpu_path_format(name, "slurm-%s", job);

    /* The time sorts the runs. The random part, unlike a process id, tells apart jobs that start in
     * the same second on several machines or in containers. */
    const time_t now = time(NULL);
    struct tm local;
    char stamp[32] = "";
    if (localtime_r(&now, &local))
        strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);
    uint32_t bits;
    MGPU_TRY(draw_random(&bits));
    return mgpu_path_format(name, "%s-%08" PRIx32, stamp, bits);
}

mgpu_status run_folder_choose(run_folder *folder, train_options *options, const world *w) {
    if (!options->run_name.set) {
        MGPU_TRY(default_name(&folder->name));
        if (slurm_job() && !options->model_dir.set && world_leads(w))
            MGPU_TRY(slurm_run_choose(&folder->in_job, options, w->ranks.count, &folder->name));
        options->run_name = (flag_value){.set = true, .text = folder->name.text};
    }
    if (!options->model_dir.set) {
        MGPU_TRY(mgpu_path_format(&folder->path, RUNS_FOLDER "/%s", options->run_name.text));
        options->model_dir = (flag_value){.set = true, .text = folder->path.text};
    }
    if (!options->seed.set) {
        uint32_t seed; /* short enough to type, and exact in any JSON reader */
        MGPU_TRY(draw_random(&seed));
        options->seed = (flag_value){.set = true, .integer = seed};
    }
    return MGPU_OK;
}
