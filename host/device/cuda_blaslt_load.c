/* Loading cuBLASLt. Linked, it would cost every program 100 ms and 200 MB as it starts. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "host/device/cuda_blaslt_api.h"

#define QUOTED(text) #text
#define NAME_OF_VERSION(major) "libcublasLt.so." QUOTED(major)
#define LIBRARY_NAME NAME_OF_VERSION(CUBLAS_VER_MAJOR)

/* The loader's path comes first, so that a cluster's module decides. The code stays mapped after
 * dlclose, because a caller's graph may still hold its kernels. */
static mgpu_status open_library(mgpu_blaslt_api *api) {
    const int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    api->library = dlopen(LIBRARY_NAME, flags);
    if (api->library)
        return MGPU_OK;
    char why[200];
    snprintf(why, sizeof why, "%s", dlerror());
    api->library = dlopen(MGPU_TOOLKIT_LIBRARIES "/" LIBRARY_NAME, flags);
    if (api->library)
        return MGPU_OK;
    return MGPU_FAIL(
        MGPU_ERROR_NOT_FOUND,
        "cuBLASLt did not load (%s); put the folder of " LIBRARY_NAME " on LD_LIBRARY_PATH", why);
}

static mgpu_status find_functions(mgpu_blaslt_api *api) {
#define ENTRY(name) {"cublasLt" #name, &api->name},
    const struct {
        const char *name;
        void *field;
    } functions[] = {MGPU_BLASLT_FUNCTIONS(ENTRY)};
#undef ENTRY
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(api->library, functions[i].name);
        if (!address)
            return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "cuBLASLt (" LIBRARY_NAME ") lacks %s",
                             functions[i].name);
        memcpy(functions[i].field, &address, sizeof address);
    }
    return MGPU_OK;
}

mgpu_status mgpu_blaslt_load(mgpu_blaslt_api *api) {
    MGPU_TRY(open_library(api));
    MGPU_TRY(find_functions(api));
    int major = 0;
    MGPU_TRY(
        mgpu_blaslt_check(api, api->GetProperty(MAJOR_VERSION, &major), "reading its version"));
    if (major != CUBLAS_VER_MAJOR)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "cuBLASLt (" LIBRARY_NAME ") has version %d, but mgpu was built for %d",
                         major, CUBLAS_VER_MAJOR);
    return MGPU_OK;
}

void mgpu_blaslt_unload(mgpu_blaslt_api *api) {
    if (api->library)
        dlclose(api->library);
    *api = (mgpu_blaslt_api){0};
}

mgpu_status mgpu_blaslt_check(const mgpu_blaslt_api *api, cublasStatus_t status, const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return MGPU_OK;
    return MGPU_FAIL(status == CUBLAS_STATUS_ALLOC_FAILED ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE,
                     "cuBLASLt failed in %s: %s", what, api->GetStatusName(status));
}
