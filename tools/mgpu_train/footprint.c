#include "tools/mgpu_train/footprint.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/tool_api/runtime.h"
#include "tools/mgpu_train/device_objects.h"

static bool fits(const job *j) {
    return j->footprint <= mgpu_device_memory(j->device)->cap;
}

static mgpu_status measure(job *j, int64_t *bytes) {
    mgpu_status status = world_agree(j->world, mgpu_dry_run_begin(j->device));
    if (status == MGPU_OK)
        status = objects_make(j);
    *bytes = mgpu_device_memory(j->device)->peak;
    objects_destroy(j);
    mgpu_dry_run_end(j->device);
    return status;
}

static mgpu_status all_ranks_fit(job *j, bool *all) {
    const bool mine = fits(j);
    void *answers;
    const mgpu_status status = world_gather(j->world, &mine, sizeof mine, &answers);
    *all = true;
    for (int rank = 0; status == MGPU_OK && rank < j->world->ranks.count; rank++)
        *all = *all && ((const bool *)answers)[rank];
    free(answers);
    return status;
}

/* Making the objects is collective, so a rank that fits goes on trying with those that do not. */
mgpu_status footprint_plan(job *j) {
    if (j->device_info->gpu < 0 && j->world->memory > 0) /* each CPU rank holds the whole model */
        mgpu_device_lower_cap(j->device, j->world->memory);
    streaming best = STREAM_NOTHING;
    j->footprint = INT64_MAX;
    bool all_fit = false;
    for (j->streaming = STREAM_NOTHING; !all_fit && j->streaming <= STREAM_BOTH; j->streaming++) {
        int64_t bytes;
        MGPU_TRY(measure(j, &bytes));
        if (!fits(j) && bytes < j->footprint) {
            j->footprint = bytes;
            best = j->streaming;
        }
        MGPU_TRY(all_ranks_fit(j, &all_fit));
    }
    j->streaming = best;
    return MGPU_OK;
}

static const char *remedy_for_memory(const job *j) {
    if (j->device_info->gpu >= 0)
        return "raise --memory-limit or --memory-fraction";
    if (j->options.memory_limit.integer == mgpu_device_memory(j->device)->cap)
        return "raise --memory-limit";
    return j->world->ranks.count > 1 ? "give the job more memory or fewer ranks a machine"
                                     : "give the job more memory";
}

mgpu_status footprint_check(const job *j) {
    if (fits(j))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_MEMORY,
                     "the job needs %s of memory on %s, but the cap is %s; %s, or use a smaller "
                     "model or batch (--dry-run lists what takes it)",
                     mgpu_describe_size(j->footprint).text, j->device_info->name,
                     mgpu_describe_size(mgpu_device_memory(j->device)->cap).text,
                     remedy_for_memory(j));
}

static void print_row(const job *j, int64_t bytes, const char *what) {
    console_line(j->console, "%12.3f %15" PRId64 "  %s", (double)bytes / (1 << 20), bytes, what);
}

mgpu_status footprint_print(const job *j) {
    static const char *const streamed[] = {[STREAM_NOTHING] = "no data is",
                                           [STREAM_TEST_SET] = "the test set is",
                                           [STREAM_BOTH] = "both data sets are"};
    mgpu_collection *list;
    int count;
    MGPU_TRY(mgpu_device_collections(j->device, &list, &count));
    console_line(j->console, "%s streamed", streamed[j->streaming]);
    console_line(j->console, "%12s %15s  on %s, for", "MiB", "bytes", j->device_info->name);
    for (int i = 0; i < count; i++)
        print_row(j, list[i].bytes, list[i].what);
    free(list);
    print_row(j, j->footprint, "the peak");
    print_row(j, mgpu_device_memory(j->device)->cap, "the cap");
    return MGPU_OK;
}
