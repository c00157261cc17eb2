/* Any columns of its inputs, in any order and as often as wanted. So it is also a slice, a
 * concatenation, a transpose within a row, and a broadcast along one.
 *
 * Its table is the kernel's list for the forward pass. In training there follow, for the backward
 * pass, the outputs in the order of the columns that they read, and where each column's start. */
#include "host/network/network.h"

static int64_t columns_before(const mgpu_node *node, int input) {
    int64_t cols = 0;
    for (int i = 0; i < input; i++)
        cols += node->in[i]->cols;
    return cols;
}

static int64_t input_columns(const mgpu_node *node) {
    return columns_before(node, node->input_count);
}

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    if (strcmp(node->word, node->op->name) != 0)
        return MGPU_ERROR_NOT_FOUND;
    const mgpu_attributes *a = &node->attributes;
    const int64_t available = input_columns(node);
    MGPU_REQUIRE(a->columns && a->cols >= 1, "'gather' needs a list of columns");
    network->gathered += a->cols + available;
    MGPU_REQUIRE(network->gathered <= MGPU_MAX_GATHERED,
                 "the network's slices, concatenations and broadcasts read and write more than %d "
                 "columns in all, which is the limit",
                 MGPU_MAX_GATHERED);
    for (int64_t j = 0; j < a->cols; j++)
        MGPU_REQUIRE(a->columns[j] >= 0 && a->columns[j] < available,
                     "%s takes column %" PRId32 " of %" PRId64, node->name, a->columns[j],
                     available);
    MGPU_REQUIRE(!mgpu_image_is_given(a->image) || mgpu_image_values(a->image) == a->cols,
                 "%s has %" PRId64 " columns, which are no image of %s", node->name, a->cols,
                 mgpu_image_text_of(a->image).text);
    node->out->cols = a->cols;
    node->out->image = a->image;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    const int64_t cols = node->out->cols;
    found->table_entries = job->trains ? 2 * cols + input_columns(node) + 2 : cols;
    return MGPU_OK;
}

static int32_t entry_for(const mgpu_node *node, int64_t column) {
    int32_t input = 0;
    for (; column >= node->in[input]->cols; input++)
        column -= node->in[input]->cols;
    return input << MGPU_SOURCE_SHIFT | (int32_t)column;
}

/* A counting sort, in which starts[c + 1] is the next place for column c until all are filled. */
static void invert(const mgpu_node *node, int32_t *readers, int32_t *starts) {
    const int32_t *columns = node->attributes.columns;
    for (int64_t j = 0; j < node->out->cols; j++)
        starts[columns[j] + 2]++;
    for (int64_t c = 0, count = input_columns(node); c < count; c++)
        starts[c + 2] += starts[c + 1];
    for (int32_t j = 0; j < node->out->cols; j++)
        readers[starts[columns[j] + 1]++] = j;
}

static void fill_table(const mgpu_node *node, const mgpu_op_job *job, int32_t *table) {
    const int64_t cols = node->out->cols;
    for (int64_t j = 0; j < cols; j++)
        table[j] = entry_for(node, node->attributes.columns[j]);
    if (job->trains)
        invert(node, table + cols, table + 2 * cols);
}

static mgpu_status forward(const mgpu_op_call *p) {
    mgpu_gather_columns_args args = {.list = p->table, .to = p->y};
    for (int i = 0; i < p->node->input_count; i++)
        args.from[i] = p->x[i].source;
    return p->device->backend->gather_columns(p->device, &args);
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    const int32_t *readers = p->table + p->dy.cols;
    const mgpu_gather_columns_args args = {.from = {p->dy},
                                           .list = readers,
                                           .starts = readers + p->dy.cols +
                                                     columns_before(p->node, p->input),
                                           .to = p->dx,
                                           .accumulate = p->accumulate};
    return p->device->backend->gather_columns(p->device, &args);
}

const mgpu_op mgpu_gather_op = {.name = "gather",
                                .tensorboard_op = "Gather",
                                .input_count = MGPU_ANY_INPUTS,
                                .accumulates_dx = true,
                                .reads_constants = true,
                                .infer = infer,
                                .needs = needs,
                                .fill_table = fill_table,
                                .forward = forward,
                                .backward_input = backward_input};
