/* A slab is a run of rows that is a box in the row dimensions, so that one call of libnetcdf reads
 * or writes a variable's part of it. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_SLAB_H
#define MGPU_TOOLS_MGPU_NETCDF_SLAB_H

#include "tools/mgpu_netcdf/dimensions.h"

typedef struct slab {
    const dimensions *dims; /* of the rows */
    int64_t start[MGPU_MAX_RANK], count[MGPU_MAX_RANK];
    int64_t first_row, rows; /* no rows: it is past the end */
    int cut;                 /* the dimensions before this have a count of 1, and those after all */
    int64_t step;            /* along it */
} slab;

/* No later one is larger. */
slab slab_first(const dimensions *dims, int64_t most_rows);
void slab_next(slab *s);

/* A variable's part of a slab, packed in the order of its own dimensions. */
typedef struct slab_part {
    size_t start[MGPU_MAX_RANK + 1], count[MGPU_MAX_RANK + 1]; /* as libnetcdf takes them */
    int64_t elements;
    int64_t strides[MGPU_MAX_RANK]; /* for each of its dimensions */
} slab_part;

slab_part slab_part_of(const slab *s, const dimensions *dims);

/* Element (row, column) lies at the sum of two offsets. These give them for rows of the slab, and
 * for all the columns that the `features` make. */
void slab_row_offsets(const slab *s, const dimensions *dims, const slab_part *part, int64_t first,
                      int64_t count, int64_t *offsets);
void slab_column_offsets(const dimensions *features, const dimensions *dims, const slab_part *part,
                         int64_t *offsets);

/* The offsets of `count` elements of a box, from the `first` on in row-major order. */
void box_offsets(int rank, const int64_t *sizes, const int64_t *strides, int64_t first,
                 int64_t count, int64_t *offsets);

#endif
