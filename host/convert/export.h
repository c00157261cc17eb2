/* Writing a checkpoint for another framework. Missing folders are made. */
#ifndef MGPU_HOST_CONVERT_EXPORT_H
#define MGPU_HOST_CONVERT_EXPORT_H

#include "host/convert/source.h"

typedef struct mgpu_export_options {
    const mgpu_model_options *model; /* as for mgpu_model_load; the export records the result */
    bool allow_rounding;             /* of statistics that layers of fp32 resolve coarsely */
} mgpu_export_options;

/* A bundle for tf.compat.v1.train.Saver, which its folder's state file then names as the newest. */
mgpu_status mgpu_export_tf(const mgpu_source *source, const mgpu_export_options *options,
                           const char *prefix, const mgpu_logger *logger);

/* The state_dict of an nn.Sequential whose even places hold the layers. Logs that module. */
mgpu_status mgpu_export_torch(const mgpu_source *source, const mgpu_export_options *options,
                              const char *path, const mgpu_logger *logger);

/* Any network of built-in operations, with its input scale and standardising. Logs its inputs and
 * outputs. */
mgpu_status mgpu_export_onnx(const mgpu_source *source, const mgpu_export_options *options,
                             const char *path, const mgpu_logger *logger);

typedef struct mgpu_c_export_options {
    const mgpu_model_options *model; /* as above */
    const char *prefix;              /* of the names; NULL: from the header's file name */
    const char *fortran;             /* optional: the path of a Fortran module for the header */
} mgpu_c_export_options;

/* The same networks, as a header whose functions predict one row. It replaces only files that it
 * wrote. */
mgpu_status mgpu_export_c(const mgpu_source *source, const mgpu_c_export_options *options,
                          const char *path, const mgpu_logger *logger);

#endif
