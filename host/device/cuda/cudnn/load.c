/* Loading cuDNN. Linked, it would keep mgpu from starting on a machine that lacks it. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/device/cuda/cudnn/api.h"
#include "host/device/cuda/library.h"
#include "host/device/cuda/spatial.h"

#define LIBRARY_NAME "libcudnn.so.9"
#define PART_NAME "libcudnn_cnn.so.9"

static mgpu_status did_not_load(void) {
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     MGPU_NEEDS_CUDNN ", which did not load (%s); " MGPU_INSTALL_CUDNN
                                      " and put the folder of " LIBRARY_NAME " on LD_LIBRARY_PATH",
                     mgpu_last_error());
}

/* The library is a small front. It loads a part only when a call needs it, and prints if it cannot.
 * This part links the others that we call. */
static mgpu_status open_parts(void *library, void **part) {
    char folder[PATH_MAX] = "", path[sizeof folder + sizeof PART_NAME];
    dlinfo(library, RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/" PART_NAME, folder);
    *part = mgpu_library_open(path, PART_NAME);
    return *part ? MGPU_OK : did_not_load();
}

static bool opens_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL) != NULL;
}

/* In the folders that `library` itself would search, such as those of its fellow wheels. */
static bool opens_for(void *library, const char *name) {
    Dl_serinfo size;
    Dl_serinfo *list =
        dlinfo(library, RTLD_DI_SERINFOSIZE, &size) == 0 ? malloc(size.dls_size) : NULL;
    if (!list)
        return false;
    *list = size;
    bool opened = false;
    if (dlinfo(library, RTLD_DI_SERINFO, list) == 0)
        for (unsigned i = 0; i < list->dls_cnt && !opened; i++)
            opened = opens_in(list->dls_serpath[i].dls_name, name);
    free(list);
    return opened;
}

/* cuDNN opens the cuBLASLt of the CUDA that it was built for, by name, and aborts the process if
 * that fails. One that is loaded already answers to the name, wherever it came from. */
static mgpu_status open_blaslt(const mgpu_cudnn_api *api, void *part) {
    const int cuda = (int)(api->GetCudartVersion() / 1000);
    char name[40];
    snprintf(name, sizeof name, "libcublasLt.so.%d", cuda);
    if (dlopen(name, RTLD_LAZY | RTLD_LOCAL) || opens_for(part, name) ||
        opens_in(MGPU_TOOLKIT_LIBRARIES, name))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     MGPU_NEEDS_CUDNN ", but this " LIBRARY_NAME " is for CUDA %d and needs %s, "
                                      "which did not load; put its folder on LD_LIBRARY_PATH, or "
                                      "use the cuDNN for CUDA %d and that toolkit's cuBLAS",
                     cuda, name, CUDART_VERSION / 1000);
}

/* The loader's path comes first, so that a cluster's module decides. */
mgpu_status mgpu_cudnn_load(mgpu_cudnn_api *api) {
    api->library = mgpu_library_open(LIBRARY_NAME, MGPU_CUDNN_LIBRARIES "/" LIBRARY_NAME);
    if (!api->library)
        return did_not_load();
    void *part;
    MGPU_TRY(open_parts(api->library, &part));
#define ENTRY(name) {"cudnn" #name, &api->name},
    const char *lacking =
        mgpu_library_find(api->library, (mgpu_library_function[]){MGPU_CUDNN_FUNCTIONS(ENTRY){0}});
    if (lacking)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         MGPU_NEEDS_CUDNN ", but " LIBRARY_NAME " lacks %s; " MGPU_INSTALL_CUDNN,
                         lacking);
    int major = 0;
    MGPU_TRY(mgpu_cudnn_check(api, api->GetProperty(MAJOR_VERSION, &major), "reading its version"));
    if (major != CUDNN_MAJOR)
        return MGPU_FAIL(
            MGPU_ERROR_UNSUPPORTED,
            MGPU_NEEDS_CUDNN ", but " LIBRARY_NAME " has version %d; " MGPU_INSTALL_CUDNN, major);
    return open_blaslt(api, part);
}

void mgpu_cudnn_end(mgpu_cudnn_session *s) {
    mgpu_cudnn_release(&s->api, &s->descriptors);
    if (s->handle)
        s->api.Destroy(s->handle);
}

mgpu_status mgpu_cudnn_check(const mgpu_cudnn_api *api, cudnnStatus_t status, const char *what) {
    if (status == CUDNN_STATUS_SUCCESS)
        return MGPU_OK;
    char detail[160] = "";
    api->GetLastErrorString(detail, sizeof detail);
    detail[strcspn(detail, "\n")] = 0;
    const bool memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return MGPU_FAIL(memory ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE, "cuDNN failed in %s: %s (%s)",
                     what, api->GetErrorString(status),
                     *detail ? detail : "CUDNN_LOGLEVEL_DBG=2 may say more");
}
