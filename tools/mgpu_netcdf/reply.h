#ifndef MGPU_TOOLS_MGPU_NETCDF_REPLY_H
#define MGPU_TOOLS_MGPU_NETCDF_REPLY_H

#include "host/core/buffer.h"
#include "host/formats/json.h"

/* Takes the reference, which may be NULL for lack of memory. A failure is passed on. */
static inline mgpu_status reply_with(mgpu_buffer *reply, json_t *json, mgpu_status status) {
    const size_t bytes = json ? json_dumpb(json, NULL, 0, JSON_COMPACT) : 0;
    char *text = bytes > 0 ? mgpu_buffer_grow(reply, bytes) : NULL;
    if (text)
        json_dumpb(json, text, bytes, JSON_COMPACT);
    json_decref(json);
    return text || status != MGPU_OK ? status
                                     : MGPU_OUT_OF_MEMORY("the description of NetCDF files");
}

#endif
