/* A run that TensorFlow 1 began, to be carried on with its step and its optimizer's slots. */
#ifndef MGPU_HOST_CONVERT_TF_RUN_H
#define MGPU_HOST_CONVERT_TF_RUN_H

#include "host/convert/source.h"
#include "mgpu/optimizer.h"

typedef struct mgpu_optimizer mgpu_optimizer;

/* Zeroed, it is no run. It must not be copied. */
typedef struct mgpu_tf_run {
    bool found;
    mgpu_source source;
    mgpu_name_index by_variable; /* its tensors, by what precedes the last '/' of their names */
    mgpu_widths widths;
    mgpu_optimizer_kind optimizer; /* whose slots it has; MGPU_OPTIMIZER_SGD if none that we know */
    const char *strange_slot;      /* NULL, or a slot of an optimizer that mgpu lacks */
    bool allow_zero_slots;         /* the caller's to set: slots that it lacks start at zero */
} mgpu_tf_run;

/* The folder's newest TensorFlow checkpoint, if it has one. After a failure too, free the run. */
mgpu_status mgpu_tf_run_read(const char *folder, mgpu_layer_hints hints, mgpu_tf_run *run);
void mgpu_tf_run_free(mgpu_tf_run *run);

/* Copies the weights and slots to the device. A refusal changes nothing: of another network, one
 * whose activation nothing names, and slots that are another optimizer's or missing. */
mgpu_status mgpu_tf_run_restore(const mgpu_tf_run *run, mgpu_model *model,
                                const mgpu_optimizer *optimizer);

#endif
