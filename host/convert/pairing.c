#include "host/convert/pairing.h"

/* Whether a word of the name is "b", or starts with "bias". */
static bool says_bias(mgpu_text name) {
    for (size_t start = 0, end = 0; start < name.length; start = ++end) {
        while (end < name.length && mgpu_lower(name.start[end]) >= 'a' &&
               mgpu_lower(name.start[end]) <= 'z')
            end++;
        const mgpu_text word = {name.start + start, end - start < 4 ? end - start : 4};
        if (mgpu_text_alike(word, mgpu_text_of("b")) || mgpu_text_alike(word, mgpu_text_of("bias")))
            return true;
    }
    return false;
}

/* A vector called "gamma1" or "mean" is no bias, though it has the size of one. */
static bool may_be_bias(const mgpu_weight *vector, const mgpu_weight *kernel) {
    const int64_t size = vector->tensor->array.shape[0], *shape = kernel->tensor->array.shape;
    return (size == shape[0] || size == shape[1]) &&
           (says_bias(vector->name) || mgpu_weights_in_series(kernel, vector));
}

/* What tells a kernel's name from its bias's, such as "W" and "b". */
typedef struct difference {
    mgpu_text kernel, bias;
} difference;

static difference difference_in(const mgpu_found_layer *layer) {
    mgpu_text k = layer->kernel->name, b = layer->bias->name;
    while (k.length && b.length && *k.start == *b.start) {
        k = (mgpu_text){k.start + 1, k.length - 1};
        b = (mgpu_text){b.start + 1, b.length - 1};
    }
    while (k.length && b.length && k.start[k.length - 1] == b.start[b.length - 1]) {
        k.length--;
        b.length--;
    }
    return (difference){k, b};
}

static bool could_swap_biases(const mgpu_found_layer *a, const mgpu_found_layer *b) {
    if (a->bias->tensor->array.shape[0] != b->bias->tensor->array.shape[0] ||
        (mgpu_weights_in_series(a->kernel, b->kernel) && mgpu_weights_in_series(a->bias, b->bias)))
        return false;
    const difference in_a = difference_in(a), in_b = difference_in(b);
    return !mgpu_text_equal(in_a.kernel, in_b.kernel) || !mgpu_text_equal(in_a.bias, in_b.bias);
}

static bool pair_all(mgpu_layers *l) {
    int paired = 0;
    for (const mgpu_weight *w = l->weights; w < l->weights + l->weight_count; w++) {
        if (w->tensor->array.rank != 1 || paired == l->count ||
            !may_be_bias(w, l->list[paired].kernel))
            continue;
        l->list[paired].bias = w;
        for (int i = 0; i < paired; i++)
            if (could_swap_biases(&l->list[i], &l->list[paired]))
                return false;
        paired++;
    }
    return paired == l->count;
}

void mgpu_pair_biases(mgpu_layers *l) {
    if (!pair_all(l))
        for (int i = 0; i < l->count; i++)
            l->list[i].bias = NULL;
}
