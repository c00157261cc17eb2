/* Users' layers, whose word is the name of a type that came with the model's options. */
#include <inttypes.h>
#include <string.h>

#include "host/core/options.h"
#include "host/network/network.h"

enum { MAX_TYPES = 256 }; /* so that a list which loops is an error */

static const mgpu_layer_type defaults = {.size = sizeof defaults};

void mgpu_layer_type_init(mgpu_layer_type *type, size_t size) {
    mgpu_options_init(type, size, &defaults);
}

static mgpu_status find_type(mgpu_node *node, const mgpu_layer_type *type) {
    for (int i = 0; type; i++, type = node->custom.next) {
        MGPU_REQUIRE(i < MAX_TYPES, "a model takes at most %d layer types", MAX_TYPES);
        node->custom = defaults;
        MGPU_TRY(mgpu_options_read(&node->custom, type, "mgpu_layer_type"));
        MGPU_REQUIRE(node->custom.name, "a layer type has no name");
        if (strcmp(node->custom.name, node->word) == 0)
            return MGPU_OK;
    }
    return MGPU_ERROR_NOT_FOUND;
}

static void add_if_new(mgpu_layer_type *type, const mgpu_layer_type **list) {
    type->next = *list;
    for (const mgpu_layer_type *known = *list; known; known = known->next)
        if (strcmp(known->name, type->name) == 0)
            return;
    *list = type;
}

static bool is_size(int64_t size) {
    return size >= 0 && size <= INT32_MAX;
}

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const char *word = node->word;
    if (word[strspn(word, allowed)] != '\0' || strchr("0123456789_", *word))
        return MGPU_ERROR_NOT_FOUND;
    MGPU_TRY(find_type(node, network->given_types));
    mgpu_layer_type *own = &node->custom;
    own->name = word; /* the caller's list is not kept */
    add_if_new(own, &network->types);
    MGPU_REQUIRE(own->forward, "the layer type '%s' has no forward function", word);
    MGPU_REQUIRE(is_size(own->outputs) && is_size(own->kernel_rows) && is_size(own->kernel_cols) &&
                     (own->kernel_rows == 0) == (own->kernel_cols == 0),
                 "the layer type '%s' has %" PRId64 " outputs, %" PRId64 " kernel_rows and %" PRId64
                 " kernel_cols; each must be from 0 to %d, and the last two both 0 or neither",
                 word, own->outputs, own->kernel_rows, own->kernel_cols, INT32_MAX);
    node->out->cols = own->outputs > 0 ? own->outputs : node->in[0]->cols;
    node->kernel_rows = own->kernel_rows;
    node->kernel_cols = own->kernel_cols;
    return MGPU_OK;
}

static mgpu_status needs(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found) {
    (void)found;
    if (job->precision == MGPU_PRECISION_BF16 && job->device->backend->stores_bf16)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "your layer '%s' cannot run in bf16 on a GPU; use fp32 or tf32",
                         node->word);
    return MGPU_OK;
}

static mgpu_status call(const mgpu_op_call *p, mgpu_layer_fn function, const char *what) {
    MGPU_REQUIRE(function, "the layer type '%s' has no %s function, which this call needs",
                 p->node->word, what);
    const mgpu_layer_call arrays = {.stream = mgpu_device_stream(p->device),
                                    .training = p->training,
                                    .x = p->x[0].source,
                                    .y = p->y,
                                    .kernel = p->w,
                                    .dy = p->dy,
                                    .dx = p->dx,
                                    .dkernel = p->dw};
    const mgpu_status status = function(p->node->custom.user, &arrays);
    /* Any other failure comes from a call that it made, which has left its own message. */
    if (status == MGPU_ERROR_CALLBACK)
        return MGPU_FAIL(status, "the %s function of %s ('%s') failed", what, p->node->name,
                         p->node->word);
    return status;
}

static mgpu_status forward(const mgpu_op_call *p) {
    return call(p, p->node->custom.forward, "forward");
}

static mgpu_status backward_weights(const mgpu_op_call *p) {
    if (!p->accumulate)
        MGPU_TRY(p->device->backend->clear(p->device, p->dw.data,
                                           p->dw.rows * p->dw.row_stride * (int64_t)sizeof(float)));
    return call(p, p->node->custom.backward_weights, "backward_weights");
}

static mgpu_status backward_input(const mgpu_op_call *p) {
    return call(p, p->node->custom.backward_input, "backward_input");
}

const mgpu_op mgpu_custom_op = {.name = "own",
                                .tensorboard_op = "Callback",
                                .input_count = 1,
                                .calls_back = true,
                                .is_in_format_1 = true,
                                .infer = infer,
                                .needs = needs,
                                .forward = forward,
                                .backward_weights = backward_weights,
                                .backward_input = backward_input};
