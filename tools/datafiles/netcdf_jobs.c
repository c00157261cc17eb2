#include "tools/datafiles/netcdf_jobs.h"

#include <dlfcn.h>

#include "tools/common/program.h"

typedef struct call {
    netcdf_job job;
    const void *argument;
    const char *path;
} call;

static mgpu_status load_and_call(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    const call *c = argument;
    mgpu_path path;
    MGPU_TRY(program_module_path("libmgpu_netcdf.so", &path));
    void *module = dlopen(path.text, RTLD_LAZY);
    const netcdf_plugin *plugin = module ? dlsym(module, NETCDF_PLUGIN_SYMBOL) : NULL;
    if (!plugin)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s is NetCDF or HDF5, and this mgpu lacks the NetCDF library (%s); "
                         "install libnetcdf-dev and build mgpu again",
                         c->path, dlerror());
    const mgpu_status status = plugin->jobs[c->job](child, c->argument, reply);
    return status == MGPU_OK ? MGPU_OK : MGPU_FAIL(status, "%s", plugin->last_error());
}

mgpu_status mgpu_netcdf_run(netcdf_job job, const void *argument, const char *path,
                            mgpu_buffer *reply) {
    return isolated_run(load_and_call, &(call){job, argument, path}, path, reply);
}

mgpu_status mgpu_netcdf_ask_each(netcdf_job job, const void *argument, const char *path, int count,
                                 json_t **replies) {
    mgpu_buffer texts[ISOLATED_MOST_CHILDREN] = {0};
    mgpu_status status =
        isolated_run_each(load_and_call, &(call){job, argument, path}, path, count, texts);
    for (int i = 0; i < count; i++) {
        replies[i] = status == MGPU_OK ? json_loadb(texts[i].data, texts[i].bytes, 0, NULL) : NULL;
        if (status == MGPU_OK && !replies[i])
            status = MGPU_OUT_OF_MEMORY(path);
        mgpu_buffer_free(&texts[i]);
    }
    return status;
}

mgpu_status mgpu_netcdf_ask(netcdf_job job, const void *argument, const char *path,
                            json_t **reply) {
    return mgpu_netcdf_ask_each(job, argument, path, 1, reply);
}
