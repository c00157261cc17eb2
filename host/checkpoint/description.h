/* A checkpoint's metadata "model": all that is needed to make its network again. Format 1 has the
 * options that made a plain chain. Any other network is written as format 2, which lists its nodes.
 */
#ifndef MGPU_HOST_CHECKPOINT_DESCRIPTION_H
#define MGPU_HOST_CHECKPOINT_DESCRIPTION_H

#include "host/formats/tensors.h"
#include "host/ops/names.h"
#include "mgpu/callbacks.h"
#include "mgpu/model.h"

typedef struct mgpu_network mgpu_network;

/* `options` points into the struct, so it must not be copied. */
typedef struct mgpu_description {
    mgpu_model_info info;
    mgpu_model_options options; /* those that describe the network; the rest are the defaults */
    bool is_dense;              /* it is a plain chain of dense layers */
    bool has_nodes;             /* so the layers and activations of `options` do not describe it */
    char layers[MGPU_WORD_BYTES * MGPU_MAX_LAYERS], scope[MGPU_MAX_SCOPE + 1],
        name[MGPU_MAX_SCOPE + 1];
} mgpu_description;

/* Both also set the format's version. The second is for a network that has no model: `info` gives
 * its input scale and loss, and `standardizes` which sides have statistics. */
mgpu_status mgpu_description_write(const mgpu_model *model, mgpu_tensors *contents);
mgpu_status mgpu_description_write_network(const mgpu_network *network, const mgpu_model_info *info,
                                           const bool standardizes[MGPU_SIDES],
                                           mgpu_tensors *contents);

/* `path` is for messages. */
mgpu_status mgpu_description_read(const mgpu_tensors *contents, const char *path,
                                  mgpu_description *description);

/* The same from that metadata's JSON, which may be NULL. */
mgpu_status mgpu_description_from_json(struct json_t *json, const char *path,
                                       mgpu_description *description);

/* The network that a checkpoint describes, which must be released after a failure too. */
mgpu_status mgpu_description_network(const mgpu_tensors *contents, const char *path,
                                     const mgpu_layer_type *types, mgpu_network *network);

/* The same from that metadata's JSON, or from an export's. */
mgpu_status mgpu_description_json_network(struct json_t *json, const char *path,
                                          const mgpu_layer_type *types, mgpu_network *network);

/* For dense layers of these widths, whose reference it takes, and what `options` says of them. NULL
 * if there is no memory. */
struct json_t *mgpu_description_of_chain(struct json_t *widths, const mgpu_model_options *options);

#endif
