#include "host/device/placement.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/core/text.h"

typedef struct request {
    enum { ANY, CPU, GPU } kind;
    int gpu;
} request;

static bool skip(const char **text, const char *word) {
    const bool found = strncasecmp(*text, word, strlen(word)) == 0;
    if (found)
        *text += strlen(word);
    return found;
}

/* The end of a name: nothing, which leaves `number` alone, or ":<digits>". */
static bool parse_number(const char *text, int *number) {
    if (!*text)
        return true;
    if (!skip(&text, ":") || strlen(text) > 9)
        return false;
    *number = (int)mgpu_parse_integer(text);
    return *number >= 0;
}

static mgpu_status parse_name(const char *name, request *wanted) {
    *wanted = (request){ANY, MGPU_CURRENT_GPU};
    if (strcasecmp(name, "auto") == 0)
        return MGPU_OK;
    const char *rest = name;
    skip(&rest, "/");
    skip(&rest, "device:");
    wanted->kind = skip(&rest, "cpu") ? CPU : skip(&rest, "gpu") ? GPU : ANY;
    MGPU_REQUIRE(wanted->kind != ANY && parse_number(rest, &wanted->gpu) &&
                     (wanted->kind == GPU || wanted->gpu <= 0),
                 "unknown device '%s': use auto, cpu, gpu or gpu:<number>", name);
    return MGPU_OK;
}

static mgpu_status open_gpu(mgpu_device *device, int gpu, const mgpu_gpu_inventory *inventory) {
    if (inventory->count == 0)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "no GPU is available (%s)", inventory->why_none);
    if (gpu >= inventory->count)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "there is no gpu:%d (%d GPU%s visible, from gpu:0)",
                         gpu, inventory->count, inventory->count == 1 ? " is" : "s are");
    return mgpu_gpu_open(device, gpu);
}

/* The first GPU that opens, else the CPU. mgpu_last_error() has the first failure. */
static mgpu_status fall_back(mgpu_device *device, const mgpu_gpu_inventory *inventory,
                             int threads) {
    mgpu_log(&device->logger, MGPU_LOG_WARNING, "%s; falling back to another device",
             mgpu_last_error());
    for (int gpu = 0; gpu < inventory->count; gpu++) {
        const mgpu_status status = mgpu_gpu_open(device, gpu);
        if (status != MGPU_ERROR_NOT_FOUND)
            return status;
    }
    return mgpu_cpu_open(device, threads);
}

mgpu_status mgpu_place(mgpu_device *device, const mgpu_device_options *options) {
    request wanted;
    MGPU_TRY(parse_name(options->name ? options->name : "auto", &wanted));
    if (wanted.kind == CPU)
        return mgpu_cpu_open(device, options->threads);

    mgpu_gpu_inventory inventory;
    MGPU_TRY(mgpu_gpu_count(&inventory));
    if (wanted.kind == ANY && inventory.count == 0 && !inventory.fixable)
        return mgpu_cpu_open(device, options->threads);

    const mgpu_status status = open_gpu(device, wanted.gpu, &inventory);
    if (status != MGPU_ERROR_NOT_FOUND)
        return status;
    if (wanted.kind == ANY || options->allow_soft_placement)
        return fall_back(device, &inventory, options->threads);
    return MGPU_FAIL(status, "%s: choose another device, such as cpu, or allow soft placement",
                     mgpu_last_error());
}

/* A caller with older headers has a shorter struct. */
static mgpu_status check_info_size(size_t size) {
    const size_t oldest = offsetof(mgpu_device_info, memory_bytes) + sizeof(int64_t);
    MGPU_REQUIRE(size >= oldest && size <= sizeof(mgpu_device_info),
                 "the size of mgpu_device_info is given as %zu, and this library's is %zu: give "
                 "its sizeof, and use headers no newer than the library",
                 size, sizeof(mgpu_device_info));
    return MGPU_OK;
}

mgpu_status mgpu_device_list(mgpu_device_info *infos, size_t size, int capacity, int *count) {
    MGPU_REQUIRE_POINTER(count);
    MGPU_REQUIRE(capacity == 0 || (capacity > 0 && infos),
                 "mgpu_device_list: the capacity is %d, and infos is %sNULL", capacity,
                 infos ? "not " : "");
    mgpu_gpu_inventory inventory;
    MGPU_TRY(mgpu_gpu_count(&inventory));
    for (int i = 0; i <= inventory.count && i < capacity; i++) {
        mgpu_device_info info;
        MGPU_TRY(check_info_size(size));
        MGPU_TRY(i == 0 ? mgpu_cpu_describe(&info) : mgpu_gpu_describe(i - 1, &info));
        memcpy((char *)infos + (size_t)i * size, &info, size);
    }
    *count = inventory.count + 1;
    return MGPU_OK;
}

const mgpu_device_info *mgpu_device_describe(const mgpu_device *device) {
    return device ? &device->info : NULL;
}
