/* NVTX 3 is all in its header. With no profiler attached, a call tests one pointer. */
#include "host/core/ranges.h"

#if MGPU_HAVE_NVTX

#include <nvtx3/nvToolsExt.h>
#include <string.h>

void mgpu_range_begin(const char *name) {
    nvtxRangePushA(name);
}

/* A long scope loses its start, since its end tells the layers apart. */
void mgpu_range_begin_layer(const char *parameter) {
    char name[64];
    const size_t scope = (size_t)(strrchr(parameter, '/') - parameter);
    const size_t length = scope < sizeof name ? scope : sizeof name - 1;
    memcpy(name, parameter + scope - length, length);
    name[length] = '\0';
    nvtxRangePushA(name);
}

mgpu_status mgpu_range_end(mgpu_status status) {
    nvtxRangePop();
    return status;
}

#endif
