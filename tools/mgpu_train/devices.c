#include "tools/mgpu_train/devices.h"

#include <stdlib.h>
#include <strings.h>

#include "host/core/error.h"
#include "host/core/text.h"

static mgpu_status count_gpus(int *gpus) {
    MGPU_TRY(mgpu_device_list(NULL, 0, 0, gpus));
    --*gpus; /* the CPU */
    return MGPU_OK;
}

static int count_items(const char *list) {
    int count = 0;
    for (mgpu_text item; mgpu_next_item(&list, &item);)
        count++;
    return count;
}

mgpu_status devices_count(const char *devices, int *count) {
    *count = count_items(devices);
    MGPU_REQUIRE(*count == 1 || !strcasestr(devices, "cpu"),
                 "--devices %.200s: one process takes several GPUs, or the CPU; for CPU ranks, use "
                 "mpirun -n N mgpu_train --devices cpu",
                 devices);
    const bool all = strcasecmp(devices, "all") == 0;
    /* Loading a kernel at its first launch may wait for a peer's sum, which waits for this thread.
     * CUDA reads this at its first call. */
    if (all || *count > 1)
        setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    return all ? count_gpus(count) : MGPU_OK;
}

static mgpu_status pick_from_list(const char *devices, int index, phrase *name) {
    mgpu_text item = {"", 0};
    const char *rest = devices;
    for (int i = 0; i <= index; i++)
        MGPU_REQUIRE(
            mgpu_next_item(&rest, &item),
            "--devices %.200s names %d, but this machine has more ranks; name one for each",
            devices, i);
    snprintf(name->text, sizeof name->text, "%.*s", (int)item.length, item.start);
    return MGPU_OK;
}

/* With one GPU in sight, the launcher has either given each rank its own or meant them to share. */
static mgpu_status pick_own_gpu(int local_rank, phrase *name) {
    int gpus;
    MGPU_TRY(count_gpus(&gpus));
    MGPU_REQUIRE(gpus <= 1 || local_rank < gpus,
                 "this machine has %d GPUs, and more ranks than that; start fewer, or name each "
                 "one's GPU, as in --devices gpu:0,gpu:0,gpu:1,gpu:1",
                 gpus);
    if (gpus > 0)
        snprintf(name->text, sizeof name->text, "gpu:%d", gpus == 1 ? 0 : local_rank);
    return MGPU_OK;
}

mgpu_status devices_pick(const char *devices, const world *w, phrase *name) {
    if (count_items(devices) > 1)
        return pick_from_list(devices, w->local_rank, name);
    const bool all = strcasecmp(devices, "all") == 0;
    snprintf(name->text, sizeof name->text, "%s", all ? "gpu" : devices);
    const bool any = strcasecmp(name->text, "gpu") == 0 || strcasecmp(name->text, "auto") == 0;
    return any && w->ranks.count > 1 ? pick_own_gpu(w->local_rank, name) : MGPU_OK;
}
