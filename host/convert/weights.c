#include "host/convert/weights.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "host/core/error.h"
#include "host/formats/tensorflow/bundle.h"

/* ---- What a name says ---- */

mgpu_text mgpu_variable_name(mgpu_text name) {
    static const char *const endings[] = {"/.ATTRIBUTES/VARIABLE_VALUE", ":0"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (mgpu_text_ends_with(name, mgpu_text_of(endings[i])))
            name.length -= strlen(endings[i]);
    return name;
}

/* Takes the last part off a name. TensorFlow joins parts with '/', and PyTorch with '.'. */
static mgpu_text take_last_part(mgpu_text *name) {
    size_t start = name->length;
    while (start > 0 && !strchr("/.", name->start[start - 1]))
        start--;
    const mgpu_text part = {name->start + start, name->length - start};
    name->length = start > 0 ? start - 1 : 0;
    return part;
}

static mgpu_weight_role role_of(mgpu_text part) {
    if (mgpu_is_one_of(part, "kernel,_kernel,weight,weights,w,W"))
        return MGPU_WEIGHT_KERNEL;
    return mgpu_is_one_of(part, "bias,_bias,biases,b") ? MGPU_WEIGHT_BIAS : MGPU_WEIGHT_UNKNOWN;
}

/* TensorFlow 1 names a slot "<variable>/<Optimizer>[_<n>]", and Keras ends one in "kernel/m". */
static bool is_slot(mgpu_text name) {
    mgpu_text last = take_last_part(&name);
    if (last.length > 2 && last.start[last.length - 2] == '_' &&
        strchr("0123456789", last.start[last.length - 1]))
        last.length -= 2;
    if (mgpu_is_one_of(last, "Adam,AdamW,Momentum,RMSProp,Adagrad,Adadelta,Ftrl,"
                             "ExponentialMovingAverage,exp_avg,exp_avg_sq,momentum_buffer"))
        return true;
    const bool is_class = last.length > 1 && mgpu_lower(*last.start) != *last.start &&
                          !mgpu_is_one_of(last, "Variable");
    return mgpu_is_one_of(take_last_part(&name), "kernel,bias") &&
           (is_class || mgpu_is_one_of(last, "m,v,vhat,adam_m,adam_v,momentum,velocity,rms,mg,"
                                             "accumulator,accum_grad,accum_var,linear"));
}

static bool is_optimizers(mgpu_text name) {
    if (is_slot(name))
        return true;
    while (name.length > 0) {
        const mgpu_text part = take_last_part(&name);
        /* Keras 3 may store the weights themselves as those that the optimizer updates. */
        if (mgpu_is_one_of(part, "_trainable_variables"))
            return false;
        if (mgpu_is_one_of(part, "OPTIMIZER_SLOT,optimizer,keras_api"))
            return true;
    }
    return false;
}

/* Any other scalar may be a scale, or an activation's slope. */
static bool is_training_scalar(mgpu_text name) {
    mgpu_text last = take_last_part(&name);
    if (last.length > 2 && last.start[last.length - 2] == '_')
        last.length -= 2;
    return mgpu_is_one_of(last, "global_step,step,epoch,iter,iterations,num_batches_tracked,"
                                "beta1_power,beta2_power,learning_rate,lr,total,count") ||
           mgpu_is_one_of(take_last_part(&name), "Adam,Adamax,Nadam,SGD,RMSprop,Adagrad,Adadelta");
}

/* PyTorch keeps masks, indices and scales as integer buffers. TensorFlow's integer variables are
 * counters, and 32 unsigned bits are a random generator's state in any framework. */
static bool has_type_of_weight(const mgpu_tensors *contents, mgpu_element type) {
    if (mgpu_element_is_float(type) || type == MGPU_ELEMENT_OTHER)
        return true;
    return !mgpu_is_from_tensorflow(contents) && type != MGPU_ELEMENT_U32;
}

static bool are_equal(const mgpu_array *a, const mgpu_array *b) {
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0 &&
           mgpu_array_bytes(a) > 0 && memcmp(a->data, b->data, (size_t)mgpu_array_bytes(a)) == 0;
}

/* Some versions of Keras 3 export each variable again, in no order. A file with more tensors than
 * this searches is no chain of layers anyway. */
static bool is_second_copy(const mgpu_tensors *contents, const mgpu_tensor *tensor) {
    if (!mgpu_starts_with(tensor->name, "_all_variables/") || contents->count > 8 * MGPU_MAX_LAYERS)
        return false;
    for (const mgpu_tensor *t = contents->tensors; t < contents->tensors + contents->count; t++)
        if (mgpu_starts_with(t->name, "variables/") && are_equal(&t->array, &tensor->array))
            return true;
    return false;
}

bool mgpu_weight_describe(const mgpu_tensors *contents, const mgpu_tensor *tensor, bool described,
                          mgpu_weight *w) {
    *w = (mgpu_weight){.tensor = tensor, .name = mgpu_variable_name(mgpu_text_of(tensor->name))};
    w->layer = w->name;
    const mgpu_text last = take_last_part(&w->layer);
    const bool has_role = (w->role = role_of(last)) != MGPU_WEIGHT_UNKNOWN;
    w->is_torchs = !mgpu_is_from_tensorflow(contents) && mgpu_is_one_of(last, "weight") &&
                   !strchr(tensor->name, '/');
    const bool is_matrix = tensor->array.rank == 2;
    w->transposed = is_matrix && w->is_torchs;
    w->layout_open = is_matrix && !w->is_torchs && !mgpu_is_one_of(last, "kernel,_kernel");
    if (mgpu_checkpoint_is_ours(contents) || (described && has_role)) /* whatever its scopes are */
        return has_role || mgpu_is_one_of(last, "gamma,beta,value");
    if (is_optimizers(w->name) || (tensor->array.rank == 0 && is_training_scalar(w->name)))
        return false;
    if (is_second_copy(contents, tensor))
        return false;
    /* A quantised kernel counts, so that using it fails for the right reason. */
    return has_role || has_type_of_weight(contents, tensor->array.type);
}

mgpu_text mgpu_weight_label(const mgpu_weight *w) {
    return w->role != MGPU_WEIGHT_UNKNOWN && w->layer.length > 0 ? w->layer : w->name;
}

static size_t digits_at(mgpu_text text, size_t at) {
    size_t end = at;
    while (end < text.length && text.start[end] >= '0' && text.start[end] <= '9')
        end++;
    return end - at;
}

/* The length of "_<number>" there, or 0. */
static size_t counter_at(mgpu_text text, size_t at) {
    const size_t digits = at < text.length && text.start[at] == '_' ? digits_at(text, at + 1) : 0;
    return digits ? digits + 1 : 0;
}

/* TensorFlow counts "dense", "dense_1", "dense_2". In PyTorch, "fc" may as well follow "fc_1". */
bool mgpu_weights_in_series(const mgpu_weight *first, const mgpu_weight *second) {
    const mgpu_text a = mgpu_weight_label(first), b = mgpu_weight_label(second);
    for (size_t i = 0, j = 0; i < a.length || j < b.length;) {
        size_t in_a = digits_at(a, i), in_b = digits_at(b, j);
        if (!in_a || !in_b)
            in_a = in_b = i < a.length && j < b.length && a.start[i] == b.start[j];
        if (!in_a && !first->is_torchs) {
            in_a = counter_at(a, i);
            in_b = counter_at(b, j);
        }
        if (!in_a && !in_b)
            return false;
        i += in_a;
        j += in_b;
    }
    return true;
}

bool mgpu_name_is_under(mgpu_text name, mgpu_text scope) {
    return name.length >= scope.length && memcmp(name.start, scope.start, scope.length) == 0 &&
           (name.length == scope.length || strchr("/.", name.start[scope.length]));
}

/* ---- Values ---- */

mgpu_status mgpu_tensor_require_floats(const mgpu_tensor *tensor, const char *path) {
    if (mgpu_element_is_float(tensor->array.type))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s has the type %s; save it as F32, F16, BF16 or F64",
                     tensor->name, path, mgpu_element_name(tensor->array.type));
}

mgpu_status mgpu_tensor_floats(const mgpu_tensor *tensor, bool transposed, const char *path,
                               float *values) {
    const mgpu_array *array = &tensor->array;
    MGPU_TRY(mgpu_tensor_require_floats(tensor, path));
    const int64_t count = mgpu_array_count(array), rows = transposed ? array->shape[0] : 1;
    for (int64_t i = 0, row = 0, col = 0; i < count; i++) {
        const double value = mgpu_array_get(array, i);
        if (!(fabs(value) <= FLT_MAX))
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s of %s holds %g at index %" PRId64
                             ", which is not finite in fp32; use an earlier checkpoint",
                             tensor->name, path, value, i);
        values[col * rows + row] = (float)value;
        if (++col * rows == count) {
            col = 0;
            row++;
        }
    }
    return MGPU_OK;
}
