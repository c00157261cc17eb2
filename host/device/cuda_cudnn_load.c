/* Loading cuDNN. Linked, it would keep mgpu from starting on a machine that lacks it. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "host/device/cuda_cudnn_api.h"
#include "host/device/cuda_library.h"
#include "host/device/cuda_spatial.h"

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
static mgpu_status open_parts(void *library) {
    char folder[PATH_MAX] = "", path[sizeof folder + sizeof PART_NAME];
    dlinfo(library, RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/" PART_NAME, folder);
    return mgpu_library_open(path, PART_NAME) ? MGPU_OK : did_not_load();
}

/* The loader's path comes first, so that a cluster's module decides. */
mgpu_status mgpu_cudnn_load(mgpu_cudnn_api *api) {
    api->library = mgpu_library_open(LIBRARY_NAME, MGPU_CUDNN_LIBRARIES "/" LIBRARY_NAME);
    if (!api->library)
        return did_not_load();
    MGPU_TRY(open_parts(api->library));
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
    return MGPU_OK;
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
