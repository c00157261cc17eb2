/* Loading cuBLASLt. Linked, it would cost every program 100 ms and 200 MB as it starts. */
#include "host/device/cuda/cublaslt/api.h"
#include "host/device/cuda/library.h"

#define QUOTED(text) #text
#define NAME_OF_VERSION(major) "libcublasLt.so." QUOTED(major)
#define LIBRARY_NAME NAME_OF_VERSION(CUBLAS_VER_MAJOR)

/* The loader's path comes first, so that a cluster's module decides. */
mgpu_status mgpu_blaslt_load(mgpu_blaslt_api *api) {
    api->library = mgpu_library_open(LIBRARY_NAME, MGPU_TOOLKIT_LIBRARIES "/" LIBRARY_NAME);
    if (!api->library)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "cuBLASLt did not load (%s); put the folder of " LIBRARY_NAME
                         " on LD_LIBRARY_PATH",
                         mgpu_last_error());
#define ENTRY(name) {"cublasLt" #name, &api->name},
    const char *lacking =
        mgpu_library_find(api->library, (mgpu_library_function[]){MGPU_BLASLT_FUNCTIONS(ENTRY){0}});
    if (lacking)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "cuBLASLt (" LIBRARY_NAME ") lacks %s", lacking);
    int major = 0;
    MGPU_TRY(
        mgpu_blaslt_check(api, api->GetProperty(MAJOR_VERSION, &major), "reading its version"));
    if (major != CUBLAS_VER_MAJOR)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "cuBLASLt (" LIBRARY_NAME ") has version %d, but mgpu was built for %d",
                         major, CUBLAS_VER_MAJOR);
    return MGPU_OK;
}

mgpu_status mgpu_blaslt_check(const mgpu_blaslt_api *api, cublasStatus_t status, const char *what) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return MGPU_OK;
    return MGPU_FAIL(status == CUBLAS_STATUS_ALLOC_FAILED ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE,
                     "cuBLASLt failed in %s: %s", what, api->GetStatusName(status));
}
