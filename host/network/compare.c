#include "host/network/compare.h"

#include <inttypes.h>

#include "host/core/crc32c.h"
#include "host/ops/names.h"

enum { TEXT_BYTES = sizeof((mgpu_difference *)NULL)->texts[0] };

#define APPEND(text, ...) snprintf((text) + strlen(text), TEXT_BYTES - strlen(text), __VA_ARGS__)

static void append_attributes(const mgpu_node *node, char text[TEXT_BYTES]) {
    const mgpu_attributes *a = &node->attributes;
    if (node->out->is_constant)
        APPEND(text, " of %" PRId64, a->cols);
    if (a->columns)
        APPEND(text, " to %s (columns %08" PRIx32 ")", mgpu_value_text(node->out).text,
               mgpu_crc32c(0, a->columns, a->cols * (int64_t)sizeof *a->columns));
    if (mgpu_node_normalizes(node))
        APPEND(text, ", epsilon %.9g", (double)a->epsilon);
    if (a->fixed_kernel)
        APPEND(text, ", fixed %s", mgpu_kernel_name(node->op));
    if (a->fixed_bias && node->op->bias_name)
        APPEND(text, ", fixed %s", node->op->bias_name);
}

static void node_text(const mgpu_network *n, int i, bool with_dropout, char text[TEXT_BYTES]) {
    snprintf(text, TEXT_BYTES, "%s", i < n->count ? n->nodes[i].word : "absent");
    if (i >= n->count)
        return;
    const mgpu_node *node = &n->nodes[i];
    for (int j = 0; j < node->input_count; j++) {
        const mgpu_value *in = node->in[j];
        APPEND(text, " %s %s inputs", j ? "and" : "from", mgpu_value_text(in).text);
        if (in->number != i)
            APPEND(text, " (value %d)", in->number);
    }
    if (node->op->calls_back) /* whose word does not give its shapes */
        APPEND(text, " to %" PRId64 " by [%" PRId64 ", %" PRId64 "]", node->out->cols,
               node->kernel_rows, node->kernel_cols);
    append_attributes(node, text);
    if (n->members > 1)
        APPEND(text, ", in each of %d members", n->members);
    if (node->after.activation != MGPU_ACTIVATION_NONE)
        APPEND(text, ", %s", mgpu_activation_name(node->after.activation));
    if (mgpu_activation_has_alpha(node->after.activation))
        APPEND(text, ", %s %.9g",
               node->after.activation == MGPU_ACTIVATION_LEAKY_RELU ? "leaky slope" : "alpha",
               (double)node->after.alpha);
    if (with_dropout && node->after.dropout)
        APPEND(text, ", dropout that keeps %.9g", (double)node->after.keep_prob);
}

bool mgpu_networks_differ(const mgpu_network *a, const mgpu_network *b, bool with_dropout,
                          mgpu_difference *d) {
    for (d->node = 0; d->node < a->count || d->node < b->count; d->node++) {
        node_text(a, d->node, with_dropout, d->texts[0]);
        node_text(b, d->node, with_dropout, d->texts[1]);
        if (strcmp(d->texts[0], d->texts[1]) != 0)
            return true;
    }
    return false;
}

uint32_t mgpu_network_checksum(const mgpu_network *network, bool with_dropout) {
    uint32_t crc = 0;
    for (int i = 0; i < network->count; i++) {
        char text[TEXT_BYTES];
        node_text(network, i, with_dropout, text);
        crc = mgpu_crc32c(crc, text, (int64_t)strlen(text) + 1);
    }
    return crc;
}
