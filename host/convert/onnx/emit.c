/* From terms to nodes. A view that is not a whole term becomes a gather. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "host/convert/onnx/terms.h"

/* Where a node's parameters get their numbers. */
typedef struct node_source {
    mgpu_view kernel, bias; /* empty: ones, and zeros */
    const mgpu_term *term;
} node_source;

typedef struct emitter {
    mgpu_importer *im;
    const mgpu_sharing *sharing;
    const mgpu_term *term; /* that is being made, or NULL for the outputs */
    int *values;           /* of each term */
    int next_key;
    node_source sources[MGPU_MAX_NODES];
    mgpu_view gathered[MGPU_MAX_NODES]; /* by the nodes whose result others may read too */
} emitter;

static const mgpu_value *value_of(const emitter *e, int value) {
    return &e->im->network.values[value];
}

/* Gives the node's value. */
static int add_node(emitter *e, mgpu_node_spec spec, mgpu_view kernel, mgpu_view bias) {
    mgpu_network *n = &e->im->network;
    const bool trains = (kernel.count > 0 && !spec.attributes.fixed_kernel) ||
                        (bias.count > 0 && !spec.attributes.fixed_bias);
    spec.key = trains ? e->next_key++ : MGPU_NO_KEY;
    mgpu_importer_try(e->im, mgpu_network_add(n, &spec));
    e->sources[n->count - 1] = (node_source){kernel, bias, e->term};
    return n->count;
}

static int add_plain_node(emitter *e, mgpu_node_spec spec) {
    return add_node(e, spec, (mgpu_view){0}, (mgpu_view){0});
}

static int add_constant(emitter *e, mgpu_view numbers, int64_t cols, bool is_fixed) {
    const mgpu_node_spec spec = {.word = numbers.count < cols ? "scalar" : "constant",
                                 .attributes = {.cols = cols, .fixed_kernel = is_fixed}};
    return add_node(e, spec, numbers, (mgpu_view){0});
}

/* ---- Gathers. Here the `term` of a cell is a value of the network. ---- */

/* Of the cells whose values are among the first MGPU_MAX_SOURCES that occur. With `all`, there must
 * be no others, or it gives 0. Those that it takes then name its result. */
static int gather_some(emitter *e, mgpu_cell *cells, int64_t count, mgpu_image_shape image,
                       bool all, int newest) {
    int32_t *columns = MGPU_NEW(e->im, int32_t, count);
    mgpu_node_spec spec = {.word = "gather", .attributes = {.columns = columns, .image = image}};
    int64_t starts[MGPU_MAX_SOURCES + 1] = {0};
    for (int64_t i = 0; i < count; i++) {
        int k = 0;
        while (k < spec.input_count && spec.inputs[k] != cells[i].term)
            k++;
        if (k == MGPU_MAX_SOURCES && all)
            return 0;
        if (k == MGPU_MAX_SOURCES || cells[i].term > newest)
            continue;
        if (k == spec.input_count) {
            spec.inputs[spec.input_count++] = cells[i].term;
            starts[k + 1] = starts[k] + value_of(e, cells[i].term)->cols;
        }
        columns[spec.attributes.cols] = (int32_t)(starts[k] + cells[i].column);
        if (!all)
            cells[i] = (mgpu_cell){e->im->network.count + 1, (int32_t)spec.attributes.cols};
        spec.attributes.cols++;
    }
    return spec.input_count > 0 ? add_plain_node(e, spec) : 0;
}

/* More sources than a node reads are joined in a tree. */
static int gather(emitter *e, mgpu_cell *cells, int64_t count, mgpu_image_shape image) {
    for (;;) {
        const int newest = e->im->network.count;
        const int value = gather_some(e, cells, count, image, true, newest);
        if (value > 0)
            return value;
        while (gather_some(e, cells, count, (mgpu_image_shape){0}, false, newest) > 0) {
        }
    }
}

/* The constants among the view's cells, such as padding, come from one fixed node. */
static int gather_view(emitter *e, mgpu_view view, mgpu_image_shape image) {
    mgpu_importer *im = e->im;
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, view.count);
    mgpu_cell *constants = MGPU_NEW(im, mgpu_cell, view.count);
    int32_t count = 0;
    for (int64_t i = 0; i < view.count; i++) {
        const mgpu_cell cell = mgpu_view_at(view, i);
        const bool is_constant = im->terms[cell.term]->kind == MGPU_TERM_CONSTANT;
        if (is_constant && (count == 0 || !mgpu_cells_equal(constants[count - 1], cell)))
            constants[count++] = cell;
        cells[i] = is_constant ? (mgpu_cell){im->network.count + 1, count - 1}
                               : (mgpu_cell){e->values[cell.term], cell.column};
    }
    if (count > 0)
        add_constant(e, mgpu_view_of(im, constants, count), count, true);
    return gather(e, cells, view.count, image);
}

/* ---- Operands ---- */

static int plain_operand(emitter *e, mgpu_view view) {
    if (view.varies && !view.cells)
        return e->values[view.term];
    for (int i = 0; i < e->im->network.count; i++)
        if (mgpu_views_equal(e->im, e->gathered[i], view))
            return i + 1;
    const int value = gather_view(e, view, (mgpu_image_shape){0});
    e->gathered[value - 1] = view;
    return value;
}

/* Convolution and pooling need an image that nothing else reads. */
static int image_operand(emitter *e, mgpu_view view, mgpu_image_shape image) {
    const mgpu_term *term = mgpu_view_term(e->im, view);
    if (view.varies && term && term->uses == 1 &&
        mgpu_image_equal(value_of(e, e->values[view.term])->image, image))
        return e->values[view.term];
    return gather_view(e, view, image);
}

static bool is_fixed(const emitter *e, mgpu_view constant) {
    return constant.count == 0 || !e->term->is_trained ||
           mgpu_sharing_ties(e->im, e->sharing, constant);
}

static int by_term_and_column(const void *left, const void *right) {
    const mgpu_cell *a = left, *b = right;
    return a->term != b->term ? a->term - b->term : a->column - b->column;
}

/* A parameter that is broadcast within a row, as by channel, is stored once and gathered. */
static int trained_operand(emitter *e, mgpu_view view) {
    mgpu_importer *im = e->im;
    mgpu_importer_spend(im, view.count * 64); /* for the sort */
    mgpu_cell *distinct = MGPU_NEW(im, mgpu_cell, view.count);
    for (int64_t i = 0; i < view.count; i++)
        distinct[i] = mgpu_view_at(view, i);
    qsort(distinct, (size_t)view.count, sizeof *distinct, by_term_and_column);
    int64_t count = 0;
    for (int64_t i = 0; i < view.count; i++)
        if (count == 0 || !mgpu_cells_equal(distinct[count - 1], distinct[i]))
            distinct[count++] = distinct[i];
    if (count == view.count || count == 1)
        return add_constant(e, mgpu_view_part(im, view, 0, count), view.count, false);
    const int value = add_constant(e, mgpu_view_of(im, distinct, count), count, false);
    mgpu_cell *cells = MGPU_NEW(im, mgpu_cell, view.count);
    for (int64_t i = 0; i < view.count; i++) {
        const mgpu_cell cell = mgpu_view_at(view, i);
        const mgpu_cell *found =
            bsearch(&cell, distinct, (size_t)count, sizeof cell, by_term_and_column);
        cells[i] = (mgpu_cell){value, (int32_t)(found - distinct)};
    }
    return gather(e, cells, view.count, (mgpu_image_shape){0});
}

static int map_operand(emitter *e, mgpu_view view) {
    if (view.varies)
        return plain_operand(e, view);
    if (!is_fixed(e, view))
        return trained_operand(e, view);
    double number;
    const bool is_scalar = mgpu_view_is_uniform(e->im, view, &number);
    return add_constant(e, is_scalar ? mgpu_view_part(e->im, view, 0, 1) : view, view.count, true);
}

/* ---- Terms ---- */

static int add_map(emitter *e, const mgpu_term *t) {
#define WORD(word, onnx, operands) #word,
    static const char *const words[] = {MGPU_FUNCTIONS(WORD)};
    mgpu_node_spec spec = {.word = words[t->function]};
    for (int i = 0; i < MGPU_MAX_ARGUMENTS && t->in[i].count > 0; i++)
        spec.inputs[spec.input_count++] = map_operand(e, t->in[i]);
    return add_plain_node(e, spec);
}

static void write_word(const mgpu_term *t, char word[MGPU_WORD_BYTES]) {
    static const mgpu_op *const rows[] = {[MGPU_ROW_SUM] = &mgpu_row_sum_op,
                                          [MGPU_ROW_MEAN] = &mgpu_row_mean_op,
                                          [MGPU_ROW_MAX] = &mgpu_row_max_op,
                                          [MGPU_ROW_NORM] = &mgpu_norm_op,
                                          [MGPU_ROW_RMS_NORM] = &mgpu_rms_norm_op,
                                          [MGPU_ROW_SOFTMAX] = &mgpu_softmax_op,
                                          [MGPU_ROW_LOG_SOFTMAX] = &mgpu_log_softmax_op};
    if (t->kind == MGPU_TERM_DENSE)
        snprintf(word, MGPU_WORD_BYTES, "%d", (int)t->cols);
    else if (t->kind == MGPU_TERM_CONV)
        snprintf(word, MGPU_WORD_BYTES, "conv%dk%ds%d%s", (int)mgpu_term_channels(t), t->size,
                 t->stride, t->is_padded ? "" : "v");
    else if (t->kind == MGPU_TERM_POOL)
        snprintf(word, MGPU_WORD_BYTES, "pool%ds%d", t->size, t->stride);
    else if (t->width == t->in[MGPU_X].count)
        snprintf(word, MGPU_WORD_BYTES, "%s", rows[t->function]->name);
    else
        snprintf(word, MGPU_WORD_BYTES, "%s%d", rows[t->function]->name, (int)t->width);
}

static int add_layer(emitter *e, const mgpu_term *t) {
    char word[MGPU_WORD_BYTES];
    write_word(t, word);
    const mgpu_view x = t->in[MGPU_X], kernel = t->in[MGPU_KERNEL], bias = t->in[MGPU_BIAS];
    mgpu_node_spec spec = {.word = word, .input_count = 1, .attributes.epsilon = t->epsilon};
    spec.inputs[0] =
        mgpu_image_is_given(t->image) ? image_operand(e, x, t->image) : plain_operand(e, x);
    const bool is_norm =
        t->kind == MGPU_TERM_ROW && mgpu_row_normalizes((mgpu_row_function)t->function);
    spec.attributes.fixed_kernel = (is_norm || kernel.count > 0) && is_fixed(e, kernel);
    spec.attributes.fixed_bias =
        (is_norm ? t->function == MGPU_ROW_NORM : kernel.count > 0) && is_fixed(e, bias);
    return add_node(e, spec, kernel, bias);
}

static void add_term(emitter *e, int32_t number) {
    const mgpu_term *t = e->term = e->im->terms[number];
    e->im->node = t->node;
    MGPU_ROWS_APART(e->im, t->kind != MGPU_TERM_ROW_NUMBER);
    e->values[number] = t->kind == MGPU_TERM_MAP ? add_map(e, t) : add_layer(e, t);
    if (t->activation)
        mgpu_importer_try(e->im,
                          mgpu_network_activate(&e->im->network, t->activation, t->alpha, 1));
}

/* The last node must give them, as plain rows. */
static void add_outputs(emitter *e, mgpu_view outputs) {
    const int last = e->im->network.count;
    e->term = NULL;
    e->im->node = NULL;
    if (outputs.cells || last == 0 || e->values[outputs.term] != last ||
        mgpu_image_is_given(value_of(e, last)->image))
        gather_view(e, outputs, (mgpu_image_shape){0});
}

/* ---- Parameters ---- */

/* A bound beyond fp32's range does nothing to a finite value, and nor does an infinite one. Among
 * weights, one that underflows is lost in the sum anyway. */
static float number_for(mgpu_importer *im, const mgpu_term *reader, mgpu_cell cell) {
    const double number = mgpu_cell_number(im, cell);
    const bool is_map = reader && reader->kind == MGPU_TERM_MAP;
    if (is_map && fabs(number) > FLT_MAX &&
        reader->function == (number > 0 ? MGPU_FUNCTION_min : MGPU_FUNCTION_max))
        return number > 0 ? INFINITY : -INFINITY;
    const float rounded = (float)number;
    const bool is_weight = reader && (!is_map || reader->is_trained);
    MGPU_SUPPORTED(im,
                   !isfinite(number) || rounded == number ||
                       (isfinite(rounded) && (is_weight || isnormal(rounded))),
                   "the constant %g is beyond the range of fp32, in which mgpu computes; scale "
                   "the values that it applies to",
                   number);
    return rounded;
}

static void add_parameter(mgpu_importer *im, int index, const mgpu_term *reader, mgpu_view numbers,
                          float otherwise, mgpu_tensors *contents) {
    if (index == MGPU_NO_PARAMETER)
        return;
    const mgpu_parameter *p = &im->network.parameters.list[index];
    mgpu_array shape = {.type = MGPU_ELEMENT_F32, .rank = p->info.rank};
    shape.shape[0] = p->info.rows;
    shape.shape[shape.rank - 1] = p->info.cols;
    void *data;
    mgpu_importer_spend(im, mgpu_array_bytes(&shape));
    mgpu_importer_try(im, mgpu_tensors_add(contents, p->name, &shape, &data));
    im->node = reader ? reader->node : NULL;
    for (int64_t i = 0, count = mgpu_array_count(&shape); i < count; i++)
        ((float *)data)[i] =
            numbers.count > 0 ? number_for(im, reader, mgpu_view_at(numbers, i)) : otherwise;
    im->node = NULL;
}

void mgpu_terms_emit(mgpu_importer *im, mgpu_view outputs, mgpu_tensors *contents) {
    mgpu_terms_count_uses(im, outputs);
    emitter *e = MGPU_NEW(im, emitter, 1);
    e->im = im;
    e->sharing = mgpu_sharing_find(im);
    e->values = MGPU_NEW(im, int, im->term_count);
    for (int32_t t = MGPU_INPUT_TERM + 1; t < im->term_count; t++)
        if (im->terms[t]->uses > 0 && im->terms[t]->kind != MGPU_TERM_CONSTANT)
            add_term(e, t);
    add_outputs(e, outputs);
    mgpu_importer_try(im, mgpu_network_end(&im->network));
    for (int i = 0; i < im->network.count; i++) {
        const mgpu_node *node = &im->network.nodes[i];
        const node_source *source = &e->sources[i];
        add_parameter(im, node->kernel, source->term, source->kernel, 1, contents);
        add_parameter(im, node->bias, source->term, source->bias, 0, contents);
    }
}
