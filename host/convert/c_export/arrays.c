#include "host/convert/c_export/arrays.h"

/* Two arrays of this width and a block of sums fit a thread's 255 registers. The second limit is on
 * unrolled statements, since nvcc's time grows faster than their number: 21,000 take minutes. A
 * rolled layer loads one value from local memory for each block of sums, which costs little. */
enum { NARROW = 64, MOST_UNROLLED = 4096 };

static int64_t unrolled_statements(const mgpu_network *n) {
    int64_t total = 0;
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++) {
        const bool multiplies = node->op == &mgpu_dense_op && node->kernel_rows <= NARROW;
        total += mgpu_min(node->out->cols, NARROW) * (multiplies ? node->kernel_rows : 1);
    }
    return total;
}

/* It reads each column for the last time before it writes that column. */
static bool works_in_place(const mgpu_node *node) {
    return node->op->is_elementwise ||
           (node->group_width > 0 && !mgpu_row_reduces((mgpu_row_function)node->op->function));
}

/* The smallest that is large enough, or else the largest, which then grows the least. */
static bool fits_better(int64_t floats, int64_t best, int64_t cols) {
    return best < cols ? floats > best : floats >= cols && floats < best;
}

/* `last_use` is of the value that each array holds. */
static int choose_array(const mgpu_c_arrays *a, const int *last_use, int free_before,
                        int64_t cols) {
    int best = a->count;
    for (int i = 0; i < a->count; i++)
        if (last_use[i] < free_before && (a->floats[i] <= a->narrow) == (cols <= a->narrow) &&
            (best == a->count || fits_better(a->floats[i], a->floats[best], cols)))
            best = i;
    return best;
}

void mgpu_c_arrays_plan(const mgpu_network *n, mgpu_c_arrays *a) {
    int last_use[MGPU_MAX_NODES + 1] = {n->values[0].last_use};
    *a = (mgpu_c_arrays){.narrow = unrolled_statements(n) <= MOST_UNROLLED ? NARROW : 0,
                         .count = 1,
                         .floats = {n->inputs}};
    for (int i = 0; i < n->count; i++) {
        const mgpu_value *out = n->nodes[i].out;
        if (out->is_constant)
            continue;
        const int array = choose_array(a, last_use, i + works_in_place(&n->nodes[i]), out->cols);
        a->count += array == a->count;
        a->floats[array] = mgpu_max(a->floats[array], out->cols);
        a->of_value[out->number] = array;
        last_use[array] = out->last_use;
    }
}
