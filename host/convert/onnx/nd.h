/* A tensor of the file, of which only one row's share is kept: along the axis that the batch's rows
 * lie on, `dims` has the size for one row. That is 1, unless a reshape has merged the rows with
 * what follows them, as in [N * 4, 8]. Whatever would cross that axis is refused. */
#ifndef MGPU_HOST_CONVERT_ONNX_ND_H
#define MGPU_HOST_CONVERT_ONNX_ND_H

#include "host/convert/onnx/terms.h"

/* ONNX's numbers. A number of the importer's own has no type, and takes that of the other operand.
 */
typedef enum mgpu_nd_type {
    MGPU_ND_UNTYPED = 0,
    MGPU_ND_FLOAT = 1,
    MGPU_ND_UINT8 = 2,
    MGPU_ND_INT8 = 3,
    MGPU_ND_UINT16 = 4,
    MGPU_ND_INT16 = 5,
    MGPU_ND_INT32 = 6,
    MGPU_ND_INT64 = 7,
    MGPU_ND_STRING = 8, /* a list of class names, each of which stands as its place in it */
    MGPU_ND_BOOL = 9,
    MGPU_ND_FLOAT16 = 10,
    MGPU_ND_DOUBLE = 11,
    MGPU_ND_UINT32 = 12,
    MGPU_ND_UINT64 = 13,
    MGPU_ND_BFLOAT16 = 16
} mgpu_nd_type;

enum { MGPU_NO_AXIS = -1 };

typedef struct mgpu_nd {
    mgpu_nd_type type;
    int rank;
    int64_t dims[MGPU_MAX_ONNX_RANK];
    int row_axis; /* MGPU_NO_AXIS for a constant, or where the file takes just one row */
    mgpu_view view;
} mgpu_nd;

typedef unsigned mgpu_axes; /* a bit for each */

static inline bool mgpu_nd_type_is_real(mgpu_nd_type type) {
    return type == MGPU_ND_FLOAT || type == MGPU_ND_DOUBLE || type == MGPU_ND_FLOAT16 ||
           type == MGPU_ND_BFLOAT16 || type == MGPU_ND_UNTYPED;
}

static inline mgpu_axes mgpu_axes_between(int first, int end) {
    return (1u << end) - (1u << first);
}

static inline mgpu_nd mgpu_nd_as(mgpu_nd x, mgpu_nd_type type) {
    x.type = type;
    return x;
}

/* ---- nd.c: shapes ---- */

/* The product of dims[first .. end). */
int64_t mgpu_nd_span(const mgpu_nd *x, int first, int end);

void mgpu_nd_check_rank(mgpu_importer *im, int64_t rank);

/* Checks the rank, and that the sizes are within the limit, and gives their product. */
int64_t mgpu_nd_check_shape(mgpu_importer *im, const int64_t *dims, int64_t rank);

/* From 0, where a negative one counts from the end. */
int mgpu_nd_axis(mgpu_importer *im, int64_t axis, int rank);

mgpu_nd mgpu_nd_number(mgpu_importer *im, double number);
mgpu_nd mgpu_nd_list(mgpu_importer *im, mgpu_nd_type type, const double *numbers, int64_t count);
mgpu_nd mgpu_nd_integers(mgpu_importer *im, const int64_t *integers, int64_t count);
mgpu_nd mgpu_nd_range(mgpu_importer *im, double first, double step, int64_t count);

mgpu_nd mgpu_nd_insert_axis(mgpu_importer *im, mgpu_nd x, int axis);
mgpu_nd mgpu_nd_drop_axes(mgpu_nd x, mgpu_axes axes); /* whose sizes are 1 */

/* Axis i of the result is order[i] of x. */
mgpu_nd mgpu_nd_transpose(mgpu_importer *im, mgpu_nd x, const int *order);

/* These places along an axis. A place of -1 takes `filler`. */
mgpu_nd mgpu_nd_take(mgpu_importer *im, mgpu_nd x, int axis, const int64_t *places, int64_t count,
                     mgpu_cell filler);
mgpu_nd mgpu_nd_slice(mgpu_importer *im, mgpu_nd x, int axis, int64_t first, int64_t step,
                      int64_t count);
mgpu_nd mgpu_nd_concat(mgpu_importer *im, const mgpu_nd *parts, int64_t count, int axis);

/* As mgpu_nd_take, for indices from the file: checked, and from the end if negative. */
mgpu_nd mgpu_nd_pick(mgpu_importer *im, mgpu_nd x, int axis, const int64_t *indices, int64_t count);

/* x, which must have so many elements for each row along that axis. A constant may have them for
 * all the rows of a fixed batch, if they are the same for each. */
mgpu_nd mgpu_nd_with_rows(mgpu_importer *im, mgpu_nd x, int axis, int64_t size);

/* Gives all the tensors one shape, by NumPy's rule. It reads only the shape of those after the
 * first `count`, up to `count + shapes`. */
void mgpu_nd_broadcast(mgpu_importer *im, mgpu_nd *tensors, int count, int shapes);

/* ---- nd_math.c ---- */

mgpu_nd mgpu_nd_apply(mgpu_importer *im, mgpu_term map, const mgpu_nd *operands, int count);
mgpu_nd mgpu_nd_unary(mgpu_importer *im, mgpu_function function, mgpu_nd x);
mgpu_nd mgpu_nd_binary(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b);
mgpu_nd mgpu_nd_where(mgpu_importer *im, mgpu_nd condition, mgpu_nd a, mgpu_nd b);
mgpu_nd mgpu_nd_activate(mgpu_importer *im, mgpu_activation activation, float alpha, mgpu_nd x);
mgpu_nd mgpu_nd_divide_unless_zero(mgpu_importer *im, mgpu_nd x, mgpu_nd by);

/* As mgpu_nd_binary, where b is a number; is trained if it is a constant; or is a constant that is
 * never trained. */
mgpu_nd mgpu_nd_with(mgpu_importer *im, mgpu_function function, mgpu_nd a, double b);
mgpu_nd mgpu_nd_trained(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b);
mgpu_nd mgpu_nd_fixed(mgpu_importer *im, mgpu_function function, mgpu_nd a, mgpu_nd b);

/* Over these axes together. A reduction leaves them with a size of 1. */
mgpu_nd mgpu_nd_along(mgpu_importer *im, mgpu_row_function function, mgpu_nd x, mgpu_axes axes);

/* The place of the first or last maximum. */
mgpu_nd mgpu_nd_argmax(mgpu_importer *im, mgpu_nd x, int axis, bool takes_last);

/* The entries of a constant table's first axis that the indices name. */
mgpu_nd mgpu_nd_look_up(mgpu_importer *im, mgpu_nd table, mgpu_nd indices, bool is_trained);

/* ---- contraction.c ---- */

/* Einstein's sum of products: each string has a letter for each axis of its tensor. */
mgpu_nd mgpu_nd_contract(mgpu_importer *im, mgpu_nd a, const char *a_axes, mgpu_nd b,
                         const char *b_axes, const char *result_axes);

/* ---- stored_tensors.c ---- */

mgpu_nd mgpu_nd_read(mgpu_importer *im, const Mgpu__Onnx__Tensor *t);
mgpu_nd_type mgpu_nd_type_of(mgpu_importer *im, int64_t number); /* or it refuses that type */

#endif
