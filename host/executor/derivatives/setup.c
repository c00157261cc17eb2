#include "host/executor/derivatives/setup.h"

#include <stdlib.h>

#include "host/core/buffer.h"
#include "host/core/sizes.h"

/* The chosen inputs, and then the others. */
static mgpu_status order_directions(mgpu_derivative_setup *s, const mgpu_derivative_job *job) {
    const int inputs = (int)s->primitives.inputs;
    bool *is_chosen = calloc((size_t)inputs, sizeof *is_chosen);
    int32_t *next = s->order = is_chosen ? malloc((size_t)inputs * sizeof *s->order) : NULL;
    for (int j = 0; next && j < job->chosen; j++)
        is_chosen[ *next++ = job->along ? job->along[j] : j] = true;
    for (int input = 0; next && input < inputs; input++)
        if (!is_chosen[input])
            *next++ = input;
    free(is_chosen);
    return s->order ? MGPU_OK : MGPU_OUT_OF_MEMORY("the plan");
}

static int64_t add_parameter(mgpu_network *n, int64_t rows, int64_t cols) {
    return n->parameters
        .list[mgpu_parameters_add(&n->parameters, n->name, "derived", 2, rows, cols)]
        .offset;
}

/* A GEMM on a transposed kernel sums in an order that follows the number of rows. With a copy that
 * is row-major, a prediction's bits do not. */
static mgpu_status add_transposed_kernels(mgpu_derivative_setup *s) {
    mgpu_network *n = &s->primitives;
    if (!(s->transposed = calloc((size_t)n->count + 1, sizeof *s->transposed)))
        return MGPU_OUT_OF_MEMORY("the plan");
    for (int i = 0; i < n->count; i++)
        if (n->nodes[i].op == &mgpu_dense_op)
            s->transposed[i] = add_parameter(n, n->nodes[i].kernel_cols, n->nodes[i].kernel_rows);
    return MGPU_OK;
}

mgpu_status mgpu_derivative_setup_init(mgpu_derivative_setup *s, const mgpu_plan *plan) {
    const mgpu_derivative_job *job = plan->derivatives;
    mgpu_network *n = &s->primitives;
    *s = (mgpu_derivative_setup){.channels = mgpu_channels_for(job, plan->network),
                                 .is_reverse = mgpu_is_reverse(job, plan->network)};
    MGPU_TRY(mgpu_primitives_of(plan->network, plan->optimizer != NULL, n));
    MGPU_TRY(order_directions(s, job));
    int64_t widest = 0;
    for (int i = 0; i <= n->count; i++)
        widest = mgpu_max(widest, n->values[i].cols);
    s->zeros = add_parameter(n, 1, MGPU_TILE_GROUP + widest) + MGPU_TILE_GROUP;
    s->prepare = (mgpu_prepare_derivatives_args){
        .units = {(int32_t)n->inputs, (int32_t)n->outputs, job->chosen, NULL},
        .members = n->members,
        .member_floats = plan->network->member_floats,
        .laplacian_weights = add_parameter(n, 1, mgpu_max(1, job->chosen))};
    return s->is_reverse && !plan->optimizer ? add_transposed_kernels(s) : MGPU_OK;
}

void mgpu_derivative_setup_release(mgpu_derivative_setup *s) {
    mgpu_network_release(&s->primitives);
    free(s->order);
    free(s->transposed);
}

/* ---- Device memory ---- */

static mgpu_status write_literals(const mgpu_derivative_setup *s, const mgpu_plan *plan) {
    const mgpu_network *n = &s->primitives;
    const int64_t first = plan->network->member_floats, count = s->zeros - first;
    float *values = calloc((size_t)count, sizeof *values);
    if (!values)
        return MGPU_OUT_OF_MEMORY("the plan");
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++)
        if (mgpu_is_literal(node, plan->network))
            values[n->parameters.list[node->kernel].offset - first] = node->attributes.initial;
    values[count - 2] = 1, values[count - 1] = -1;
    mgpu_status status = MGPU_OK;
    for (int member = 0; member < n->members && status == MGPU_OK; member++)
        status = mgpu_device_copy(plan->device, mgpu_in_copy(s, member, first), values,
                                  count * (int64_t)sizeof *values);
    free(values);
    return status;
}

static void add_block(mgpu_derivative_setup *s, mgpu_buffer *blocks, mgpu_weight_block block) {
    mgpu_buffer_add(blocks, &block, sizeof block);
    s->prepare.block_count++;
    s->prepare.largest_block = mgpu_max(s->prepare.largest_block, block.rows * block.cols);
}

static mgpu_status list_blocks(mgpu_derivative_setup *s, mgpu_plan *plan, bool with_weights) {
    enum { LINE = MGPU_ARENA_ALIGNMENT / sizeof(float) }; /* which divides the weights' size */
    const mgpu_network *n = &s->primitives;
    mgpu_buffer blocks = {0};
    if (with_weights)
        add_block(
            s, &blocks,
            (mgpu_weight_block){plan->network->member_floats / LINE, LINE, 0, LINE, 0, LINE, 1});
    for (int i = 0; s->transposed && i < n->count; i++) {
        if (n->nodes[i].op != &mgpu_dense_op)
            continue;
        const mgpu_parameter *p = &n->parameters.list[n->nodes[i].kernel];
        add_block(s, &blocks,
                  (mgpu_weight_block){p->info.rows, p->info.cols, p->offset, p->ld,
                                      s->transposed[i] - s->copy_begin, 1,
                                      mgpu_padded(p->info.rows)});
    }
    void *memory = NULL;
    const mgpu_status status =
        blocks.failed ? MGPU_OUT_OF_MEMORY("the plan")
                      : mgpu_plan_upload(plan, blocks.data, (int64_t)blocks.bytes, &memory);
    s->prepare.blocks = memory;
    mgpu_buffer_free(&blocks);
    return status;
}

mgpu_status mgpu_derivative_setup_place(mgpu_derivative_setup *s, mgpu_plan *plan,
                                        bool with_weights) {
    mgpu_prepare_derivatives_args *p = &s->prepare;
    s->copy_begin = with_weights ? 0 : plan->network->member_floats;
    p->copy_floats = s->primitives.parameters.floats - s->copy_begin;
    p->laplacian_weights -= s->copy_begin;
    const int64_t bytes = mgpu_size_mul(p->copy_floats, p->members * (int64_t)sizeof(float));
    void *copy, *units, *order;
    MGPU_TRY(mgpu_plan_reserve(plan, "the weights for derivatives", bytes, &copy));
    MGPU_TRY(plan->device->backend->clear(plan->device, copy, bytes));
    MGPU_TRY(mgpu_plan_reserve(plan, "the derivatives' units",
                               (mgpu_laplacian_unit(&p->units) + 1) * (int64_t)sizeof(double),
                               &units));
    MGPU_TRY(mgpu_plan_upload(plan, s->order, p->units.inputs * (int64_t)sizeof *s->order, &order));
    p->copy = copy, p->units.entries = units, p->order = order;
    MGPU_TRY(write_literals(s, plan));
    return list_blocks(s, plan, with_weights);
}

mgpu_status mgpu_derivative_setup_refresh(const mgpu_derivative_setup *s, const mgpu_plan *plan,
                                          const mgpu_prediction *units) {
    mgpu_prepare_derivatives_args args = s->prepare;
    args.in = units->in, args.out = units->out, args.weights = plan->weights;
    if (plan->derivatives->has_same_weights)
        args.block_count = 0;
    return plan->device->backend->prepare_derivatives(plan->device, &args);
}

/* ---- The caller's arrays ---- */

mgpu_slice mgpu_slice_of(const mgpu_derivative_setup *s, const mgpu_derivative_job *job,
                         mgpu_derivative_array array) {
    const mgpu_unit_table *t = &s->prepare.units;
    if (array == MGPU_LAPLACIANS)
        return (mgpu_slice){0, 1, MGPU_OUTPUT_UNITS, mgpu_laplacian_unit(t), false};
    if (job->product != MGPU_NO_PRODUCT) {
        const bool of_inputs = (array == MGPU_VECTORS) == (job->product == MGPU_JVP);
        return (mgpu_slice){0, 1, of_inputs ? mgpu_input_units(t) : MGPU_OUTPUT_UNITS,
                            MGPU_UNIT_ONE, false};
    }
    const int64_t inputs = array == MGPU_SECONDS ? t->chosen : t->inputs;
    const int64_t output_step = job->by_input ? 1 : inputs,
                  input_step = job->by_input ? t->outputs : 1;
    if (s->is_reverse)
        return (mgpu_slice){output_step, input_step, mgpu_input_units(t), MGPU_OUTPUT_UNITS, false};
    return (mgpu_slice){input_step, output_step, MGPU_OUTPUT_UNITS,
                        array == MGPU_SECONDS ? mgpu_second_units(t) : mgpu_input_units(t),
                        array == MGPU_FIRSTS};
}
