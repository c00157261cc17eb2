/* NVTX 3 is all in its header. With no profiler attached, a call tests one pointer. */
#include "host/core/ranges.h"

#if MGPU_HAVE_NVTX

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <string.h>

static void look_for_profiler(void) {
    nvtxInitialize(NULL);
}

/* NVTX would start itself at the first call, but with reads that race between threads. */
void mgpu_range_begin(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_profiler);
    nvtxRangePushA(name);
}

/* A long scope loses its start, since its end tells the layers apart. */
void mgpu_range_begin_layer(const char *parameter) {
    char name[64];
    const size_t scope = (size_t)(strrchr(parameter, '/') - parameter);
    const size_t length = scope < sizeof name ? scope : sizeof name - 1;
    memcpy(name, parameter + scope - length, length);
    name[length] = '\0';
    mgpu_range_begin(name);
}

mgpu_status mgpu_range_end(mgpu_status status) {
    nvtxRangePop();
    return status;
}

#endif
