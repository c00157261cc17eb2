/* LayerNorm, RMSNorm, softmax and reductions along a row. A number after the word of one that has
 * no parameters, as in "row_sum8", applies it to each group of so many neighbouring columns. */
#include <float.h>

#include "host/network/ops/column_sums.h"

static mgpu_row_function function_of(const mgpu_node *node) {
    return (mgpu_row_function)node->op->function;
}

static mgpu_status infer_norm(mgpu_node *node) {
    const float epsilon = node->attributes.epsilon;
    MGPU_REQUIRE(epsilon >= 0 && epsilon <= FLT_MAX, "the epsilon of '%s' cannot be %g", node->word,
                 (double)epsilon);
    node->kernel_rows = 1;
    node->kernel_cols = node->group_width;
    return MGPU_OK;
}

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    (void)network;
    if (!mgpu_starts_with(node->word, node->op->name))
        return MGPU_ERROR_NOT_FOUND;
    const char *rest = node->word + strlen(node->op->name);
    const bool is_norm = mgpu_row_normalizes(function_of(node));
    const int64_t cols = node->in[0]->cols, width = *rest ? mgpu_parse_integer(rest) : cols;
    if (width < 1 || (is_norm && *rest))
        return MGPU_ERROR_NOT_FOUND;
    MGPU_REQUIRE(cols % width == 0, "'%s' cannot divide %" PRId64 " columns into groups",
                 node->word, cols);
    node->group_width = width;
    node->out->cols = mgpu_row_reduces(function_of(node)) ? cols / width : cols;
    return is_norm ? infer_norm(node) : MGPU_OK;
}

/* The terms of gamma's gradient follow what their sums need. */
static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    const int64_t cols = node->out->cols, row_bytes = mgpu_padded(cols) * (int64_t)sizeof(float);
    if (job->trains && mgpu_row_normalizes(function_of(node)))
        found->scratch_bytes =
            mgpu_size_add(mgpu_column_sums_bytes(job->device, job->max_rows, cols),
                          mgpu_size_mul(job->max_rows, row_bytes));
    return MGPU_OK;
}

static mgpu_row_forward_args args_of(const mgpu_op_call *p) {
    return (mgpu_row_forward_args){.function = function_of(p->node),
                                   .width = p->node->group_width,
                                   .epsilon = p->training ? mgpu_training_epsilon(p->node)
                                                          : p->node->attributes.epsilon,
                                   .gamma = p->w.data,
                                   .beta = p->bias,
                                   .x = p->x[0].source,
                                   .y = p->y};
}

static mgpu_status forward(const mgpu_op_call *p) {
    const mgpu_row_forward_args args = args_of(p);
    return p->device->backend->row_forward(p->device, &args);
}

static mgpu_status backward_gamma(const mgpu_op_call *p) {
    void *terms = (char *)p->scratch + mgpu_column_sums_bytes(p->device, p->max_rows, p->dy.cols);
    const mgpu_row_backward_args args = {
        .forward = args_of(p),
        .dy = p->dy,
        .dx = mgpu_value_in(p->node->out, terms, MGPU_F32, p->dy.rows),
        .by_gamma = true};
    MGPU_TRY(p->device->backend->row_backward(p->device, &args));
    return mgpu_column_sums(p, args.dx, p->dw.data);
}

static mgpu_status backward_weights(const mgpu_op_call *p) {
    if (p->dw.rows > 0)
        MGPU_TRY(backward_gamma(p));
    return p->dbias ? mgpu_column_sums(p, p->dy, p->dbias) : MGPU_OK;
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    const mgpu_row_backward_args args = {
        .forward = args_of(p), .dy = p->dy, .dx = p->dx, .accumulate = p->accumulate};
    return p->device->backend->row_backward(p->device, &args);
}

#define DEFINE(word, in_graph, row_function, ...)                                                  \
    const mgpu_op mgpu_##word##_op = {.name = #word,                                               \
                                      .tensorboard_op = (in_graph),                                \
                                      .input_count = 1,                                            \
                                      .accumulates_dx = true,                                      \
                                      .function = (row_function),                                  \
                                      .infer = infer,                                              \
                                      .needs = needs,                                              \
                                      .forward = forward,                                          \
                                      .backward_weights = backward_weights,                        \
                                      .backward_input = backward_input,                            \
                                      __VA_ARGS__};
DEFINE(norm, "LayerNorm", MGPU_ROW_NORM, .vector_name = "gamma", .bias_name = "beta")
DEFINE(rms_norm, "RMSNorm", MGPU_ROW_RMS_NORM, .vector_name = "gamma")
DEFINE(softmax, "Softmax", MGPU_ROW_SOFTMAX, )
DEFINE(log_softmax, "LogSoftmax", MGPU_ROW_LOG_SOFTMAX, )
DEFINE(row_sum, "Sum", MGPU_ROW_SUM, )
DEFINE(row_mean, "Mean", MGPU_ROW_MEAN, )
DEFINE(row_max, "Max", MGPU_ROW_MAX, )
