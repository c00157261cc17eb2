/* Images as the matrix that a convolution multiplies. It has a row for each output pixel, which
 * holds the lines of that pixel's window one after another. It exists only a block at a time. */
#ifndef MGPU_KERNELS_CPU_SPATIAL_PATCHES_H
#define MGPU_KERNELS_CPU_SPATIAL_PATCHES_H

#include "kernels/cpu/common/kernels.h"

/* Copies a block of the matrix. It may write up to LANES - 1 floats past the end of each row. */
#define gather_patches SIMD_NAME(gather_patches)
void gather_patches(const mgpu_window_shape *window_shape, const float *images, mgpu_range rows,
                    mgpu_range cols, float *to, int64_t ld);

/* The reverse: adds each element of a block to the place in the images that it stands for. */
#define scatter_patches SIMD_NAME(scatter_patches)
void scatter_patches(const mgpu_window_shape *window_shape, const float *from, int64_t ld,
                     mgpu_range rows, mgpu_range cols, float *images);

#endif
