#include "host/executor/derivatives/job.h"

#include <inttypes.h>

#include "host/core/sizes.h"

/* Its slope jumps at 0, and a second derivative would have to be infinite there. */
static const char *piecewise_linear_name(const mgpu_node *node) {
    const mgpu_activation f = node->after.activation;
    if (f == MGPU_ACTIVATION_RELU || f == MGPU_ACTIVATION_LEAKY_RELU)
        return mgpu_activation_name(f);
    return node->op == &mgpu_prelu_op ? node->op->name : NULL;
}

static mgpu_status check_node(const mgpu_derivative_job *job, const mgpu_node *node, bool trains) {
    if (node->op->calls_back || node->window_shape.size > 0)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "derivatives by the inputs cannot go through '%s' (%s), which is %s; "
                         "mgpu_trainer_backward gives a gradient through any layer",
                         node->word, node->name,
                         node->op->calls_back ? "a layer of your own" : "on images");
    if (trains && node->after.dropout)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "a loss on derivatives cannot go through the dropout of %s; leave "
                         "dropout_keep_prob at 1",
                         node->name);
    if (trains && job->chosen > 0 && piecewise_linear_name(node))
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "a loss on second derivatives cannot go through the %s of %s, where they "
                         "are zero; use a smooth activation, such as tanh, silu or sin",
                         piecewise_linear_name(node), node->name);
    return MGPU_OK;
}

mgpu_status mgpu_derivative_job_check(const mgpu_derivative_job *job, const mgpu_network *n,
                                      bool trains) {
    enum { MOST_ENTRIES = 1 << 28 }; /* so that kernels can count them in 32 bits */
    const int64_t inputs = job->has_jacobian ? n->inputs : job->chosen;
    MGPU_REQUIRE(mgpu_size_add(mgpu_size_mul(n->outputs, inputs + 1), n->inputs) <= MOST_ENTRIES,
                 "a row has too many derivatives: %" PRId64 " outputs by %" PRId64 " inputs",
                 n->outputs, inputs);
    for (int i = 0; i < n->count; i++)
        MGPU_TRY(check_node(job, &n->nodes[i], trains));
    return MGPU_OK;
}
