/* --jacobian: the derivatives of each row's outputs by its inputs. */
#ifndef MGPU_TOOLS_PREDICT_JACOBIAN_H
#define MGPU_TOOLS_PREDICT_JACOBIAN_H

#include "tools/mgpu_predict/options.h"
#include "tools/mgpu_predict/output.h"

/* Zeroed, it holds nothing. */
typedef struct jacobian_file {
    /* The caller's to set. */
    const predict_options *options;
    const mgpu_data *data;
    mgpu_model *model;
    bool doubles;
    bool of_sigmoid; /* of the network's outputs, which the tool applies to give probabilities */

    mgpu_array outputs, jacobians; /* of the rows in hand */
    output output;
} jacobian_file;

/* Writes every row. The file takes its name at output_finish. */
mgpu_status jacobian_write(jacobian_file *f);

void jacobian_release(jacobian_file *f);

#endif
