#include "host/convert/onnx/call.h"

typedef Mgpu__Onnx__Attribute attribute;

enum { FLOAT = 1, INT = 2, STRING = 3, FLOATS = 6, INTS = 7 }; /* AttributeProto's types */

mgpu_nd mgpu_call_input(const mgpu_call *c, int64_t input) {
    MGPU_VALID(c->im, input < c->input_count && c->in[input], "it lacks its input %" PRId64, input);
    return *c->in[input];
}

mgpu_nd mgpu_call_constant(const mgpu_call *c, int input) {
    const mgpu_nd x = mgpu_call_input(c, input);
    MGPU_SUPPORTED(c->im, !x.view.varies && x.row_axis == MGPU_NO_AXIS,
                   "its input '%.200s' must be a constant of the file, but depends on the model's "
                   "inputs",
                   c->im->node->input[input]);
    return x;
}

void mgpu_call_set_output(mgpu_call *c, int64_t output, mgpu_nd x) {
    if (output >= c->output_count)
        return;
    mgpu_nd *copy = MGPU_NEW(c->im, mgpu_nd, 1);
    *copy = x;
    c->out[output] = copy;
}

const attribute *mgpu_call_attribute(mgpu_call *c, const char *name) {
    for (int i = 0; i < c->attribute_count; i++) {
        if (strcmp(mgpu_or_empty(c->attributes[i]->name), name) == 0) {
            c->read |= (uint64_t)1 << i;
            return c->attributes[i];
        }
    }
    return NULL;
}

/* The oldest files give no type. */
static const attribute *typed(mgpu_call *c, const char *name, int type) {
    const attribute *a = mgpu_call_attribute(c, name);
    MGPU_VALID(c->im, !a || a->type == type || a->type == 0,
               "its attribute '%s' is of the wrong type", name);
    return a;
}

int64_t mgpu_call_int(mgpu_call *c, const char *name, int64_t otherwise) {
    const attribute *a = typed(c, name, INT);
    return a ? a->i : otherwise;
}

float mgpu_call_float(mgpu_call *c, const char *name, float otherwise) {
    const attribute *a = typed(c, name, FLOAT);
    return a ? a->f : otherwise;
}

const char *mgpu_call_text(mgpu_call *c, const char *name, const char *otherwise) {
    const attribute *a = typed(c, name, STRING);
    if (!a)
        return otherwise;
    char *text = MGPU_NEW(c->im, char, (int64_t)a->s.len + 1);
    return a->s.len > 0 ? memcpy(text, a->s.data, a->s.len) : text;
}

mgpu_nd mgpu_call_floats(mgpu_call *c, const char *name) {
    const attribute *a = typed(c, name, FLOATS);
    const int64_t count = a ? (int64_t)a->n_floats : 0;
    double *numbers = MGPU_NEW(c->im, double, count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = a->floats[i];
    return mgpu_nd_list(c->im, MGPU_ND_FLOAT, numbers, count);
}

int mgpu_call_axis(mgpu_call *c, int64_t otherwise, int rank) {
    return mgpu_nd_axis(c->im, mgpu_call_int(c, "axis", otherwise), rank);
}

int64_t mgpu_integer_of(double number) {
    return number >= 0x1p63 ? INT64_MAX : number > -0x1p63 ? (int64_t)number : INT64_MIN;
}

mgpu_ints mgpu_call_ints(mgpu_call *c, const char *name, int input) {
    const attribute *a = name && !mgpu_call_has(c, input) ? typed(c, name, INTS) : NULL;
    if (!a && !mgpu_call_has(c, input))
        return (mgpu_ints){0};
    const mgpu_view view =
        a ? (mgpu_view){.count = (int64_t)a->n_ints} : mgpu_call_constant(c, input).view;
    int64_t *list = MGPU_NEW(c->im, int64_t, view.count);
    for (int64_t i = 0; i < view.count; i++)
        list[i] = a ? a->ints[i] : mgpu_integer_of(mgpu_cell_number(c->im, mgpu_view_at(view, i)));
    return (mgpu_ints){list, view.count};
}

mgpu_axes mgpu_call_axes(const mgpu_call *c, mgpu_ints list, int rank) {
    mgpu_axes axes = 0;
    for (int64_t i = 0; i < list.count; i++)
        axes |= 1u << mgpu_nd_axis(c->im, list.at[i], rank);
    MGPU_VALID(c->im, __builtin_popcount(axes) == list.count, "it names an axis twice");
    return axes;
}

double mgpu_call_number(const mgpu_call *c, int input, double otherwise) {
    if (!mgpu_call_has(c, input))
        return otherwise;
    const mgpu_view view = mgpu_call_constant(c, input).view;
    MGPU_VALID(c->im, view.count == 1, "its input %d must be one number", input);
    return mgpu_cell_number(c->im, mgpu_view_at(view, 0));
}
