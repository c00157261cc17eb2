/* Loading NCCL. Linked, it would keep mgpu from starting on a machine that lacks it. */
#include <dlfcn.h>

#include "host/comm/gpu.h"
#include "host/comm/nccl/api.h"
#include "host/device/cuda/library.h"

#define LIBRARY_NAME "libnccl.so.2"

/* The loader's path comes first, so that a cluster's module decides. */
static mgpu_status open_library(bool callers, void **library) {
    *library = callers ? dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD)
                       : mgpu_library_open(LIBRARY_NAME, MGPU_NCCL_LIBRARIES "/" LIBRARY_NAME);
    if (*library)
        return MGPU_OK;
    if (callers)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "the program has not loaded " LIBRARY_NAME
                         "; to share an NCCL communicator, link NCCL's shared library");
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "it did not load (%s); put the folder of " LIBRARY_NAME " on LD_LIBRARY_PATH",
                     mgpu_last_error());
}

mgpu_status mgpu_nccl_load(mgpu_nccl_api *api, bool callers) {
    void *library;
    MGPU_TRY(open_library(callers, &library));
#define ENTRY(name) {"nccl" #name, &api->name},
    const char *lacking =
        mgpu_library_find(library, (mgpu_library_function[]){MGPU_NCCL_FUNCTIONS(ENTRY){0}});
    if (lacking)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, LIBRARY_NAME " lacks %s; use NCCL 2.14 or later",
                         lacking);
    int version = 0;
    api->CommRevoke = NULL;
    if (api->GetVersion(&version) == ncclSuccess && version >= NCCL_VERSION(2, 28, 0))
        mgpu_library_find(library, (mgpu_library_function[]){ENTRY(CommRevoke){0}});
    return MGPU_OK;
}

mgpu_status mgpu_nccl_version(int *version) {
    mgpu_nccl_api api = {0};
    MGPU_TRY(mgpu_nccl_load(&api, false));
    return mgpu_nccl_check(&api, api.GetVersion(version), "reading its version");
}

mgpu_status mgpu_nccl_check(const mgpu_nccl_api *api, ncclResult_t result, const char *what) {
    if (result == ncclSuccess)
        return MGPU_OK;
    if (result == ncclInProgress)
        return MGPU_FAIL(MGPU_ERROR_COMM, "the NCCL communicator is non-blocking; create it with "
                                          "`blocking` set, and without NCCL_COMM_BLOCKING=0");
    const char *detail = api->GetLastError(NULL);
    const char *cure = "; the ranks of this machine cannot see each other's GPUs, as under srun "
                       "--gpus-per-task, so use --gpus-per-node, or add --gpu-bind=none or "
                       "--gres-flags=allow-task-sharing";
    return MGPU_FAIL(MGPU_ERROR_COMM, "NCCL failed in %s: %s (%s)%s", what,
                     api->GetErrorString(result),
                     detail && *detail ? detail : "NCCL_DEBUG=WARN may say more",
                     api->gpus_hidden && result != ncclRemoteError ? cure : "");
}
