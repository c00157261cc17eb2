/* A parameter as a value, which is the same in every row: "constant" has a number for each column,
 * and "scalar" one for all. It takes no launch, since its readers broadcast it. */
#include "host/network/ops/column_sums.h"

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    (void)network;
    if (strcmp(node->word, node->op->name) != 0)
        return MGPU_ERROR_NOT_FOUND;
    const int64_t cols = node->attributes.cols;
    MGPU_REQUIRE(cols >= 1 && cols <= MGPU_MAX_GATHERED,
                 "a constant cannot have %" PRId64 " columns", cols);
    node->out->cols = cols;
    node->out->is_constant = true;
    node->kernel_rows = 1;
    node->kernel_cols = node->op == &mgpu_scalar_op ? 1 : cols;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    const int64_t cols = node->out->cols;
    if (job->trains_kernel)
        found->scratch_bytes = mgpu_column_sums_bytes(job->device, job->max_rows, cols) +
                               cols * (int64_t)sizeof(float);
    return MGPU_OK;
}

/* A scalar's gradient is the sum of the columns' sums. */
static mgpu_status backward_weights(const mgpu_op_call *p) {
    const int64_t cols = p->dy.cols;
    if (p->dw.cols == cols)
        return mgpu_column_sums(p, p->dy, p->dw.data);
    void *sums = (char *)p->scratch + mgpu_column_sums_bytes(p->device, p->max_rows, cols);
    MGPU_TRY(
        mgpu_column_sums(&(mgpu_op_call){.device = p->device, .scratch = p->scratch}, p->dy, sums));
    mgpu_op_call total = *p;
    total.scratch = NULL;
    return mgpu_column_sums(&total, mgpu_matrix_packed(sums, MGPU_F32, cols, 1), p->dw.data);
}

#define DEFINE(word)                                                                               \
    const mgpu_op mgpu_##word##_op = {.name = #word,                                               \
                                      .tensorboard_op = "Broadcast",                               \
                                      .vector_name = "value",                                      \
                                      .infer = infer,                                              \
                                      .needs = needs,                                              \
                                      .backward_weights = backward_weights};
DEFINE(constant)
DEFINE(scalar)
