/* Rows of inputs with their expected outputs, which a checkpoint of format 2 may hold. They
 * describe that file's weights, so a model does not keep them, and what it saves has none. */
#ifndef MGPU_HOST_CONVERT_TEST_ROWS_H
#define MGPU_HOST_CONVERT_TEST_ROWS_H

#include "host/formats/tensors.h"
#include "mgpu/model.h"

/* Arrays of numbers in the user's units, with a row for each sample. It borrows them. */
typedef struct mgpu_test_rows {
    const mgpu_array *inputs, *outputs; /* both NULL if there are none */
    double tolerance;                   /* in fp32, of the largest output; 0: the usual */
} mgpu_test_rows;

mgpu_test_rows mgpu_test_rows_in(const mgpu_tensors *contents);

/* For a network of these widths. */
mgpu_status mgpu_test_rows_add(mgpu_test_rows rows, int64_t inputs, int64_t outputs,
                               mgpu_tensors *contents);

/* MGPU_ERROR_DATA unless the model, which has just been loaded from these contents and has their
 * input scale, gives the expected outputs. Waits. */
mgpu_status mgpu_test_rows_check(mgpu_model *model, const mgpu_tensors *contents, const char *path);

#endif
