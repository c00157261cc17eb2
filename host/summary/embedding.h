/* The files of TensorBoard's projector. */
#ifndef MGPU_HOST_SUMMARY_EMBEDDING_H
#define MGPU_HOST_SUMMARY_EMBEDDING_H

#include "host/formats/words.h"
#include "mgpu/statistics.h"

/* All of it is host memory. */
typedef struct mgpu_embedding {
    const char *name;
    int64_t count, dimensions;
    const float *points;
    /* Point i is labelled with word i or, if there are classes, with word classes[i] or else with
     * that number. Both are optional. */
    const mgpu_words *words;
    const int32_t *classes;
    const uint8_t *pixels; /* optional: an image a point */
    mgpu_image_shape image;
} mgpu_embedding;

enum { MGPU_MAX_SPRITE_SIDE = 8192 };

bool mgpu_sprite_fits(int64_t count, mgpu_image_shape image);

mgpu_status mgpu_embedding_write(const char *folder, const mgpu_embedding *embedding);

/* metadata.tsv alone. */
mgpu_status mgpu_embedding_write_labels(const char *folder, const mgpu_embedding *embedding);

#endif
