/* Sums of products over named axes: MatMul, Gemm and Einsum. With a constant they are dense layers,
 * and otherwise an elementwise product and a sum. */
#include "host/convert/onnx/nd.h"

typedef struct letters {
    char text[3 * MGPU_MAX_ONNX_RANK + 1];
} letters;

typedef struct operand {
    mgpu_nd x;
    letters axes;
} operand;

static bool has(const char *axes, char letter) {
    return strchr(axes, letter) != NULL;
}

static void append(letters *list, char letter) {
    list->text[strlen(list->text)] = letter;
}

static letters join(const char *a, const char *b, const char *c) {
    letters all = {{0}};
    for (const char *const *part = (const char *[]){a, b, c, NULL}; *part; part++)
        for (const char *letter = *part; *letter; letter++)
            if (!has(all.text, *letter))
                append(&all, *letter);
    return all;
}

static operand operand_of(mgpu_importer *im, mgpu_nd x, const char *axes) {
    MGPU_VALID(im, (int)strlen(axes) == x.rank, "an input has %d dimensions, and not %zu", x.rank,
               strlen(axes));
    const operand o = {x, join(axes, "", "")};
    MGPU_SUPPORTED(im, strcmp(o.axes.text, axes) == 0, "mgpu does not take diagonals");
    return o;
}

static int64_t size_of(const operand *o, char letter) {
    return has(o->axes.text, letter) ? o->x.dims[strchr(o->axes.text, letter) - o->axes.text] : 1;
}

static int64_t span_of(const operand *o, letters axes) {
    int64_t product = 1;
    for (const char *letter = axes.text; *letter; letter++)
        product *= size_of(o, *letter);
    return product;
}

static bool is_rows(const operand *o, char letter) {
    return o->x.row_axis != MGPU_NO_AXIS && o->axes.text[o->x.row_axis] == letter;
}

/* With just these axes, in this order. Those that it lacks, and those that it loses, are of 1. */
static mgpu_nd arrange(mgpu_importer *im, operand o, const char *axes) {
    mgpu_axes lost = 0;
    letters kept = {{0}};
    for (int i = 0; i < o.x.rank; i++) {
        if (has(axes, o.axes.text[i]))
            append(&kept, o.axes.text[i]);
        else
            lost |= 1u << i;
    }
    mgpu_nd x = mgpu_nd_drop_axes(o.x, lost);
    int order[3 * MGPU_MAX_ONNX_RANK] = {0};
    for (int i = 0; axes[i]; i++) {
        if (!has(kept.text, axes[i])) {
            x = mgpu_nd_insert_axis(im, x, x.rank);
            append(&kept, axes[i]);
        }
        order[i] = (int)(strchr(kept.text, axes[i]) - kept.text);
    }
    return mgpu_nd_transpose(im, x, order);
}

static mgpu_nd multiply_and_sum(mgpu_importer *im, operand a, operand b, const char *result) {
    operand y = {.axes = join(result, a.axes.text, b.axes.text)};
    y.x = mgpu_nd_binary(im, MGPU_FUNCTION_mul, arrange(im, a, y.axes.text),
                         arrange(im, b, y.axes.text));
    y.x = mgpu_nd_along(im, MGPU_ROW_SUM, y.x, mgpu_axes_between((int)strlen(result), y.x.rank));
    return arrange(im, y, result);
}

/* x is [stacked, shared, summed], the weights are [stacked, summed, made], and the result is
 * [stacked, shared, made]. */
typedef struct roles {
    letters stacked, shared, summed, made;
} roles;

/* False if it is no product with a matrix, or with a stack of them. */
static bool find_roles(const operand *x, const operand *w, const char *result, roles *r) {
    const letters all = join(x->axes.text, w->axes.text, "");
    *r = (roles){0};
    bool sums = false;
    for (const char *letter = all.text; *letter; letter++) {
        const int64_t in_x = size_of(x, *letter), in_w = size_of(w, *letter);
        const bool stays = has(result, *letter);
        if (stays && in_w == 1)
            append(&r->shared, *letter);
        else if (is_rows(x, *letter) || (in_x != in_w && !(stays && in_x == 1)))
            return false;
        else
            append(!stays ? &r->summed : in_x == 1 ? &r->made : &r->stacked, *letter);
        sums |= !stays;
    }
    return sums;
}

static mgpu_nd multiply_by_weights(mgpu_importer *im, operand x, operand w, const roles *r,
                                   const char *result) {
    const mgpu_view rows =
        arrange(im, x, join(r->stacked.text, r->shared.text, r->summed.text).text).view;
    const mgpu_view kernels =
        arrange(im, w, join(r->stacked.text, r->summed.text, r->made.text).text).view;
    const int64_t stack = span_of(&w, r->stacked);
    MGPU_SUPPORTED(im, rows.count > 0 && kernels.count > 0, "its input is empty");
    mgpu_nd *parts = MGPU_NEW(im, mgpu_nd, stack);
    for (int64_t i = 0, each = rows.count / stack, size = kernels.count / stack; i < stack; i++) {
        const mgpu_view part =
            mgpu_term_product(im, mgpu_view_part(im, rows, i * each, each), span_of(&w, r->summed),
                              mgpu_view_part(im, kernels, i * size, size), true);
        parts[i] = (mgpu_nd){x.x.type, 1, {part.count}, MGPU_NO_AXIS, part};
    }
    operand y = {mgpu_nd_concat(im, parts, stack, 0),
                 join(r->stacked.text, r->shared.text, r->made.text)};
    y.x.rank = (int)strlen(y.axes.text);
    for (int i = 0; i < y.x.rank; i++) {
        const char letter = y.axes.text[i];
        y.x.dims[i] = size_of(has(r->made.text, letter) ? &w : &x, letter);
        y.x.row_axis = is_rows(&x, letter) ? i : y.x.row_axis;
    }
    return arrange(im, y, result);
}

mgpu_nd mgpu_nd_contract(mgpu_importer *im, mgpu_nd a, const char *a_axes, mgpu_nd b,
                         const char *b_axes, const char *result) {
    MGPU_SUPPORTED(im, mgpu_nd_type_is_real(a.type) && mgpu_nd_type_is_real(b.type),
                   "mgpu multiplies only matrices of floating-point numbers");
    const bool swaps = b.view.varies || b.row_axis != MGPU_NO_AXIS;
    const operand x = operand_of(im, swaps ? b : a, swaps ? b_axes : a_axes);
    const operand w = operand_of(im, swaps ? a : b, swaps ? a_axes : b_axes);
    MGPU_VALID(im, strlen(result) <= MGPU_MAX_ONNX_RANK,
               "its result passes the limit of %d dimensions", MGPU_MAX_ONNX_RANK);
    for (const char *letter = result; *letter; letter++)
        MGPU_VALID(im, !has(letter + 1, *letter) && (has(a_axes, *letter) || has(b_axes, *letter)),
                   "its result cannot have the axes '%s'", result);
    roles r;
    if (!w.x.view.varies && w.x.row_axis == MGPU_NO_AXIS && find_roles(&x, &w, result, &r))
        return multiply_by_weights(im, x, w, &r, result);
    return multiply_and_sum(im, x, w, result);
}
