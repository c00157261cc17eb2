#include "host/model/overlap.h"

#include "host/core/error.h"

/* All in bytes. */
typedef struct layouts {
    int64_t rows, row_stride;
    int64_t input_bytes, output_bytes; /* of an element */
} layouts;

/* Whether an output that lies `distance` after an input of its own row meets that column's input
 * in another row. Only the rows on either side of it can. */
static bool meets_another_row(const layouts *l, int64_t distance) {
    const int64_t nearest = distance / l->row_stride;
    for (int64_t apart = nearest - 1; apart <= nearest + 1; apart++) {
        const int64_t offset = distance - apart * l->row_stride;
        if (apart != 0 && apart > -l->rows && apart < l->rows && offset > -l->output_bytes &&
            offset < l->input_bytes)
            return true;
    }
    return false;
}

static bool crosses_rows(mgpu_matrix in, mgpu_matrix out) {
    const int64_t input_bytes = mgpu_dtype_size(in.type), output_bytes = mgpu_dtype_size(out.type);
    const layouts l = {in.rows, in.row_stride * input_bytes, input_bytes, output_bytes};
    const int64_t start = (int64_t)((uintptr_t)out.data - (uintptr_t)in.data);
    const int64_t in_step = in.col_stride * input_bytes, out_step = out.col_stride * output_bytes;
    for (int64_t o = 0; o < out.cols; o++) {
        /* With equal steps, only the difference between the two columns matters. */
        const int64_t columns = o > 0 && in_step == out_step ? 1 : in.cols;
        for (int64_t i = 0; i < columns; i++)
            if (meets_another_row(&l, start + o * out_step - i * in_step))
                return true;
    }
    return false;
}

static mgpu_matrix by_larger_stride(mgpu_matrix m) {
    return m.cols > 1 && m.col_stride > m.row_stride ? mgpu_matrix_transposed(m) : m;
}

/* Whether their rows alternate in memory, with no row inside the span of the other's. */
static bool interleave(mgpu_matrix a, mgpu_matrix b) {
    for (int64_t i = 0, j = 0; i < a.rows && j < b.rows;) {
        const mgpu_matrix of_a = mgpu_matrix_rows(a, i, 1), of_b = mgpu_matrix_rows(b, j, 1);
        if (mgpu_spans_meet(of_a, of_b))
            return false;
        if ((uintptr_t)of_a.data < (uintptr_t)of_b.data)
            i++;
        else
            j++;
    }
    return true;
}

mgpu_status mgpu_check_outputs_among_inputs(mgpu_matrix inputs, mgpu_matrix outputs) {
    if (inputs.rows <= 1 || !mgpu_spans_meet(inputs, outputs))
        return MGPU_OK;
    const bool same_distance = inputs.row_stride * mgpu_dtype_size(inputs.type) ==
                               outputs.row_stride * mgpu_dtype_size(outputs.type);
    MGPU_REQUIRE(same_distance || interleave(by_larger_stride(inputs), by_larger_stride(outputs)),
                 "the outputs lie among the inputs, but their rows are another distance apart; "
                 "give them the same layout, or an array of their own");
    MGPU_REQUIRE(!same_distance || !crosses_rows(inputs, outputs),
                 "one row's outputs lie on another row's inputs; give the outputs an array of "
                 "their own");
    return MGPU_OK;
}

bool mgpu_arrays_are_apart(mgpu_matrix a, mgpu_matrix b) {
    return !a.data || !b.data || !mgpu_spans_meet(a, b) ||
           interleave(by_larger_stride(a), by_larger_stride(b));
}
