#ifndef MGPU_HOST_SUMMARY_PROJECTOR_H
#define MGPU_HOST_SUMMARY_PROJECTOR_H

#include "host/convert/source.h"
#include "mgpu/projector.h"

/* mgpu_projector_write_tensor, for a checkpoint that has been read. */
mgpu_status mgpu_projector_write_source(const char *folder, const mgpu_source *source,
                                        const char *tensor, const mgpu_projector_options *options);

#endif
