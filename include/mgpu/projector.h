/* Points for TensorBoard's embedding projector.
 *
 *     mgpu_projector_write_activations("runs/first", model, test_set, 0, NULL);
 *     mgpu_projector_write_tensor("runs/first", "words.safetensors", "embeddings", NULL);
 *
 * A call writes its files under "<folder>/projector/", and lists them in the folder's
 * projector_config.pbtxt. Points of the same name are replaced, and others are kept. A folder with
 * no event log gets an empty one, without which TensorBoard would not look there. */
#ifndef MGPU_PROJECTOR_H
#define MGPU_PROJECTOR_H

#include "mgpu/model.h"
#include "mgpu/statistics.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_projector_options {
    size_t size;
    const char *name; /* NULL: the tensor's, or "<layer>/activation" */
    /* NULL: none. Else a file with a word a line, or a pickled dictionary whose keys are the words,
     * which is read as data and never run. There must be a word for each point of a tensor, each
     * class of a data set, or else each of its rows. */
    const char *labels;
    int64_t max_points; /* 0: all; else the first so many */
    bool transpose;     /* false: a tensor's rows are its points; true: its columns */
    /* Zeros: no pictures. Else each point of a tensor, or each input of a data set, is an image of
     * this shape. A square of them all must be at most 8,192 pixels a side. */
    mgpu_image_shape image;
} mgpu_projector_options;

MGPU_API void mgpu_projector_options_init(mgpu_projector_options *options, size_t size);

/* `checkpoint` is any that mgpu/load.h takes. Dimensions after the first are taken together. */
MGPU_API mgpu_status mgpu_projector_write_tensor(const char *folder, const char *checkpoint,
                                                 const char *tensor,
                                                 const mgpu_projector_options *options);

/* A point for each row of the data set: the output of a layer, without dropout. `layer` is the
 * number in its name, as 2 is in "mlp_l2". It is labelled with the row's class, if it has one.
 * Waits. */
MGPU_API mgpu_status mgpu_projector_write_activations(const char *folder, mgpu_model *model,
                                                      const mgpu_dataset *dataset, int layer,
                                                      const mgpu_projector_options *options);

/* Only "<folder>/metadata.tsv", for a configuration of your own. */
MGPU_API mgpu_status mgpu_projector_write_labels(const char *folder, const char *labels);

#ifdef __cplusplus
}
#endif
#endif
