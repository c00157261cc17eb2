#include "tools/mgpu_train/run_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "host/checkpoint/checkpoint.h"
#include "host/train/run_record.h"

static mgpu_status draw_random(uint32_t *bits) {
    if (getentropy(bits, sizeof *bits) != 0)
        return MGPU_FAIL(MGPU_ERROR_IO, "cannot draw random bits: %s; give --seed and --run-name",
                         strerror(errno));
    return MGPU_OK;
}

/* NULL if it is unset or empty. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static mgpu_status default_name(mgpu_path *name) {
    const char *job = variable("SLURM_JOB_ID"), *array = variable("SLURM_ARRAY_JOB_ID"),
               *task = variable("SLURM_ARRAY_TASK_ID");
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

mgpu_status run_folder_choose(run_folder *folder, train_options *options) {
    if (!options->seed.set) {
        uint32_t seed; /* short enough to type, and exact in any JSON reader */
        MGPU_TRY(draw_random(&seed));
        options->seed = (flag_value){.set = true, .integer = seed};
    }
    if (!options->run_name.set) {
        MGPU_TRY(default_name(&folder->name));
        options->run_name = (flag_value){.set = true, .text = folder->name.text};
    }
    if (!options->model_dir.set) {
        MGPU_TRY(mgpu_path_format(&folder->path, "runs/%s", options->run_name.text));
        options->model_dir = (flag_value){.set = true, .text = folder->path.text};
    }
    return MGPU_OK;
}

mgpu_status run_folder_require_unused(const char *path) {
    if (access(path, F_OK) != 0)
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_is_folder(path), "%s is not a folder; give another --model-dir", path);
    mgpu_listing listing;
    MGPU_TRY(mgpu_list_folder(path, &listing));
    mgpu_status status = MGPU_OK;
    for (int i = 0; i < listing.count && status == MGPU_OK; i++) {
        const char *name = listing.names[i];
        if (strcmp(name, MGPU_RUN_RECORD_NAME) == 0 || mgpu_is_checkpoint_name(name))
            status = MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                               "%s already holds a run (%s), which mgpu_train does not resume or "
                               "overwrite; give another --model-dir, or remove the folder",
                               path, name);
    }
    mgpu_listing_free(&listing);
    return status;
}
