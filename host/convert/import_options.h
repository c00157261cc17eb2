/* What an import is given. */
#ifndef MGPU_HOST_CONVERT_IMPORT_OPTIONS_H
#define MGPU_HOST_CONVERT_IMPORT_OPTIONS_H

#include "host/convert/source.h"
#include "host/convert/test_rows.h"

/* What the network of a file expects on one side, though the file does not say so. Each array has
 * a number for each column, or one for all; without data, the mean is 0 and the deviation 1. */
typedef struct mgpu_given_scaling {
    mgpu_array mean, deviation;
} mgpu_given_scaling;

typedef struct mgpu_import_file {
    mgpu_source source;
    mgpu_given_scaling scalings[MGPU_SIDES];
} mgpu_import_file;

typedef struct mgpu_import_options {
    const mgpu_model_options *model; /* whole; as for mgpu_model_load */
    /* NULL, or for bare weights one for each hidden layer, as in "tanh,sin=30". */
    const char *activations;
    bool classifies;
    mgpu_test_rows test_rows;
} mgpu_import_options;

#endif
