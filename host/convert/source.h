/* A checkpoint of any kind that a user may name: see mgpu/load.h. */
#ifndef MGPU_HOST_CONVERT_SOURCE_H
#define MGPU_HOST_CONVERT_SOURCE_H

#include "host/checkpoint/description.h"
#include "host/convert/provenance.h"
#include "host/core/files.h"
#include "host/core/log.h"
#include "host/data/schema.h"
#include "mgpu/load.h"

/* `layers` points into the struct, so it must not be copied. */
typedef struct mgpu_source {
    mgpu_path path; /* the file or prefix that was read */
    mgpu_tensors contents;
    mgpu_layers layers;
    json_t *provenance; /* NULL for bare weights */
    int64_t step;       /* -1 if it records none */
    /* Whether it was picked from a folder as the best by validation, and that folder's newest. */
    bool is_best;
    int64_t newest_step;
    bool is_graph; /* the contents were imported from ONNX */
} mgpu_source;

/* MGPU_ERROR_NOT_FOUND if there is nothing at the path, or a folder has no checkpoint. A folder
 * whose newest is damaged is MGPU_ERROR_DATA. After a failure too, the source must be freed. */
mgpu_status mgpu_source_read(const char *path, mgpu_layer_hints hints, mgpu_source *source);

/* The same, but takes a folder's newest checkpoint and not its best, and passes over damaged ones
 * with a warning. */
mgpu_status mgpu_source_read_whole(const char *path, mgpu_layer_hints hints,
                                   const mgpu_logger *logger, mgpu_source *source);

/* The same for the bytes of an ONNX model that stand for the file at `path`. */
mgpu_status mgpu_source_from_onnx(mgpu_bytes onnx, const char *path, mgpu_layer_hints hints,
                                  mgpu_source *source);

/* Tells the logger if the source is a folder's best, since one might expect its newest. */
void mgpu_source_log_choice(const mgpu_source *source, const mgpu_logger *logger);

void mgpu_source_free(mgpu_source *source);

static inline mgpu_layer_hints mgpu_layer_hints_in(const mgpu_model_options *options) {
    return (mgpu_layer_hints){options->layer_order, options->ignore_weights,
                              options->kernel_layout};
}

/* What a source that has a provenance says of its network. */
mgpu_status mgpu_source_recorded(const mgpu_source *source, mgpu_description *description);

/* 1 unless it is an ensemble. */
int mgpu_source_members(const mgpu_source *source);

/* The columns and classes that it was trained on, or else its own names for single columns. After a
 * failure too, the schema must be freed. */
mgpu_status mgpu_source_schema(const mgpu_source *source, const mgpu_description *description,
                               mgpu_schema *schema);

/* A name for each column of a side: "flux", or "wind_0" and "wind_1" for a range of two. The result
 * is the caller's, and NULL if the network has no names. */
json_t *mgpu_source_column_names(const mgpu_source *source, mgpu_side side);

/* Refuses activations in `options` that contradict a description. */
mgpu_status mgpu_description_check_options(json_t *json, const mgpu_model_options *options,
                                           const char *path);

/* Refuses bare layers whose activation is not named, or whose names leave it no place. */
mgpu_status mgpu_layers_check_activation(const mgpu_layers *layers, mgpu_activation activation);

/* What it records, unless `options` contradicts it. For bare weights, their chain with the
 * activations of `options`, which must name them. `options` is whole. */
mgpu_status mgpu_source_describe(const mgpu_source *source, const mgpu_model_options *options,
                                 mgpu_description *description);

/* mgpu_model_warm_start, for a source that has been read with the hints of `options`, which is
 * whole. With `names`, those of the model's data, it reorders the source's outer layers to match.
 */
mgpu_status mgpu_source_warm_start(mgpu_source *source, mgpu_model *model,
                                   const mgpu_warm_start_options *options,
                                   const mgpu_schema *names);

/* A description's network, with initial weights. `options` is whole, and gives the rest. */
mgpu_status mgpu_description_make_model(json_t *description, const char *path, mgpu_device *device,
                                        const mgpu_model_options *options, mgpu_model **model);

/* mgpu_model_load, for a source that has been read. */
mgpu_status mgpu_source_make_model(const mgpu_source *source, mgpu_device *device,
                                   const mgpu_model_options *options, mgpu_model **model);

#endif
