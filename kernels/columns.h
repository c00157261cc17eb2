/* The arguments of the operations on a caller's columns. */
#ifndef MGPU_KERNELS_COLUMNS_H
#define MGPU_KERNELS_COLUMNS_H

#include "kernels/batch.h"
#include "mgpu/section.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_COLUMN_OPERATIONS(X) X(convert) X(copy_section) X(moments)

/* to[r][c] = (scale * from[r][c] - subtract[c]) * multiply[c] + add[c], in double. Each array is
 * optional device memory. */
typedef struct mgpu_column_transform {
    float scale;
    const double *subtract, *multiply, *add;
    const float *row_weights; /* a row of weight 0 becomes zeros, whatever it holds */
    bool weigh;               /* and the others are multiplied by theirs */
} mgpu_column_transform;

/* Both matrices have any strides and any type, but only labels may go to MGPU_I32, and nothing to
 * MGPU_U8. They do not overlap. Every back end gives the same bits, denormals apart. */
typedef struct mgpu_convert_args {
    mgpu_matrix from;
    const int64_t *index;      /* optional: row r of `to` is made from row index[r] */
    mgpu_column_transform how; /* its row weights go by the rows of `to` */
    mgpu_matrix to;
} mgpu_convert_args;

/* Between a section and its packed form. No axis is empty. */
typedef struct mgpu_copy_section_args {
    mgpu_section section; /* with its strides in bytes */
    char *packed;
    int64_t element_bytes; /* 4 or 8 */
    bool unpack;           /* into the section */
} mgpu_copy_section_args;

/* Of a column's values. All zeros is none. */
typedef struct mgpu_moments {
    double weight, mean;
    double squares; /* the weighted sum of the squared distances from the mean */
} mgpu_moments;

enum { MGPU_MOMENT_ROWS = 64 };

/* Adds rows to each column's moments, a part of MGPU_MOMENT_ROWS after another. So the bits depend
 * neither on the back end nor on how rows are divided into calls, if that is between parts. */
typedef struct mgpu_moments_args {
    mgpu_rows x; /* any type */
    int64_t rows;
    mgpu_matrix less; /* optional: is taken from x first */
    /* Optional; [rows, 1] of any type. 0 hides its row, and one below 0 makes the moments NaN. */
    mgpu_matrix weights;
    mgpu_moments *moments; /* [cols] */
    mgpu_moments *parts;   /* scratch: [parts of the rows, cols] */
} mgpu_moments_args;

#endif
