/* Writing a checkpoint of ours from other files: `mgpu_ckpt import`. */
#ifndef MGPU_HOST_CONVERT_IMPORT_H
#define MGPU_HOST_CONVERT_IMPORT_H

#include "host/convert/import_options.h"

/* Several files become the members of an ensemble. Nothing is written unless the result loads, and
 * so passes its test rows. */
mgpu_status mgpu_import(const mgpu_import_file *files, int count,
                        const mgpu_import_options *options, const char *path);

#endif
