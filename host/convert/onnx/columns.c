#include "host/convert/onnx/columns.h"

typedef Mgpu__Onnx__ValueInfo value_info;

/* The graph's inputs, with NULL for the weights that older files list among them. */
static const value_info **true_inputs(mgpu_importer *im) {
    const Mgpu__Onnx__Graph *g = im->model->graph;
    json_t *stored = mgpu_importer_table(im);
    for (size_t i = 0; i < g->n_initializer; i++)
        mgpu_importer_put(im, stored, mgpu_or_empty(g->initializer[i]->name), g);
    const value_info **inputs = MGPU_NEW(im, const value_info *, (int64_t)g->n_input);
    for (size_t i = 0; i < g->n_input; i++)
        if (!mgpu_importer_get(im, stored, mgpu_or_empty(g->input[i]->name)))
            inputs[i] = g->input[i];
    return inputs;
}

static const Mgpu__Onnx__Shape *shape_of(const value_info *v) {
    return v->type && v->type->tensor_type ? v->type->tensor_type->shape : NULL;
}

/* Some exporters write 0 or -1 for a batch size that is left open. */
static bool is_open(const Mgpu__Onnx__Dimension *d) {
    return d->dim_value < 1;
}

/* Inputs such as [10] are ten rows, or else one sample with no batch axis. */
static bool may_be_one_row(const mgpu_importer *im, const value_info **inputs) {
    for (size_t i = 0; i < im->model->graph->n_input; i++) {
        const Mgpu__Onnx__Shape *s = inputs[i] ? shape_of(inputs[i]) : NULL;
        if (s && (s->n_dim > 1 || (s->n_dim == 1 && is_open(s->dim[0]))))
            return false;
    }
    return true;
}

/* The rows lie along the axis whose size is open, or else along the first. */
static mgpu_nd declared(mgpu_importer *im, const value_info *v, bool is_one_row, int64_t *rows) {
    const char *name = mgpu_or_empty(v->name);
    const Mgpu__Onnx__Shape *s = shape_of(v);
    MGPU_SUPPORTED(im, s, "the input '%.200s' is no tensor with a shape; export it with one", name);
    mgpu_nd x = {.type = mgpu_nd_type_of(im, v->type->tensor_type->elem_type),
                 .row_axis = MGPU_NO_AXIS};
    MGPU_SUPPORTED(im, x.type != MGPU_ND_STRING, "the input '%.200s' is text, and not numbers",
                   name);
    mgpu_nd_check_rank(im, (int64_t)s->n_dim);
    for (; x.rank < (int)s->n_dim; x.rank++) {
        const bool open = is_open(s->dim[x.rank]);
        MGPU_SUPPORTED(im, !open || x.row_axis == MGPU_NO_AXIS,
                       "the input '%.200s' has several axes of open size; export it with only the "
                       "batch's left open",
                       name);
        MGPU_SUPPORTED(
            im, x.rank == 0 || !s->dim[x.rank]->has_dim_value || s->dim[x.rank]->dim_value != 0,
            "the input '%.200s' is empty", name);
        x.row_axis = open ? x.rank : x.row_axis;
        x.dims[x.rank] = open ? 1 : s->dim[x.rank]->dim_value;
    }
    *rows = x.row_axis == MGPU_NO_AXIS;
    if (x.row_axis == MGPU_NO_AXIS && !is_one_row && x.rank > 0) {
        *rows = x.dims[0];
        x.dims[x.row_axis = 0] = 1;
    }
    x.view.count = mgpu_nd_check_shape(im, x.dims, x.rank);
    return x;
}

static void name_columns(mgpu_importer *im, mgpu_side side, const char *name, int64_t count) {
    mgpu_importer_spend(im, 16 * (int64_t)strlen(mgpu_or_empty(name)));
    json_t *text = mgpu_json_text(mgpu_or_empty(name));
    const mgpu_status status =
        text ? mgpu_network_name_columns(&im->network, side, json_string_value(text), count)
             : MGPU_OUT_OF_MEMORY("a name");
    json_decref(text);
    mgpu_importer_try(im, status);
}

static void begin_network(mgpu_importer *im, int64_t columns) {
    MGPU_VALID(im, columns > 0, "the model has no inputs");
    mgpu_term_add(im, (mgpu_term){.kind = MGPU_TERM_INPUT, .cols = columns});
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    mgpu_importer_try(im, mgpu_network_begin(&im->network, columns, MGPU_MAX_NODES, &options));
}

const mgpu_nd **mgpu_columns_of_inputs(mgpu_importer *im) {
    const int64_t count = (int64_t)im->model->graph->n_input;
    const value_info **infos = true_inputs(im);
    mgpu_nd *tensors = MGPU_NEW(im, mgpu_nd, count);
    im->has_other_reading = may_be_one_row(im, infos);
    const bool is_one_row = im->has_other_reading && im->is_other_reading;
    int64_t columns = 0;
    for (int64_t i = 0, rows; i < count; i++) {
        if (!infos[i])
            continue;
        tensors[i] = declared(im, infos[i], is_one_row, &rows);
        MGPU_SUPPORTED(
            im, columns == 0 || rows == im->fixed_rows,
            "the input '%.200s' has another batch size than those before it; every input "
            "needs a row for each sample, and weights must be stored in the file",
            mgpu_or_empty(infos[i]->name));
        im->fixed_rows = rows;
        columns += tensors[i].view.count;
    }
    begin_network(im, columns);
    const mgpu_view all = {columns, NULL, MGPU_INPUT_TERM, true};
    const mgpu_nd **inputs = MGPU_NEW(im, const mgpu_nd *, count);
    for (int64_t i = 0, first = 0; i < count; first += tensors[i++].view.count) {
        if (!infos[i])
            continue;
        name_columns(im, MGPU_SIDE_INPUTS, infos[i]->name, tensors[i].view.count);
        tensors[i].view = mgpu_view_part(im, all, first, tensors[i].view.count);
        inputs[i] = &tensors[i];
    }
    return inputs;
}

static bool has_rows_first(const mgpu_nd *x) {
    return mgpu_nd_span(x, 0, x->row_axis) == 1;
}

/* For a message: the node that makes a tensor of the graph, or NULL. */
static const Mgpu__Onnx__Node *maker_of(const Mgpu__Onnx__Graph *g, const char *name) {
    for (size_t i = 0; i < g->n_node; i++)
        for (size_t j = 0; j < g->node[i]->n_output; j++)
            if (strcmp(g->node[i]->output[j], name) == 0)
                return g->node[i];
    return NULL;
}

static void check_output(mgpu_importer *im, const char *name, const mgpu_nd *y, bool rows_first) {
    const char *fault = y->view.count == 0 ? "is empty"
                        : y->row_axis == MGPU_NO_AXIS && !y->view.varies
                            ? "does not depend on the inputs' values"
                        : rows_first && !has_rows_first(y)
                            ? "does not have the batch's rows first, as the inputs do"
                            : NULL;
    if (!fault)
        return;
    im->node = maker_of(im->model->graph, name);
    mgpu_importer_fail(im, MGPU_ERROR_UNSUPPORTED,
                       "the output '%.200s' %s; export the network without that", name, fault);
}

mgpu_view mgpu_columns_of_outputs(mgpu_importer *im, const mgpu_nd **inputs,
                                  const mgpu_nd **outputs) {
    const Mgpu__Onnx__Graph *g = im->model->graph;
    MGPU_VALID(im, g->n_output > 0, "the model has no outputs");
    bool rows_first = true;
    for (size_t i = 0; i < g->n_input; i++)
        rows_first &= !inputs[i] || has_rows_first(inputs[i]);
    mgpu_nd *parts = MGPU_NEW(im, mgpu_nd, (int64_t)g->n_output);
    for (size_t i = 0; i < g->n_output; i++) {
        const mgpu_view view = outputs[i]->view;
        check_output(im, mgpu_or_empty(g->output[i]->name), outputs[i], rows_first);
        name_columns(im, MGPU_SIDE_TARGETS, g->output[i]->name, view.count);
        parts[i] = (mgpu_nd){MGPU_ND_FLOAT, 1, {view.count}, MGPU_NO_AXIS, view};
    }
    const mgpu_view all = mgpu_nd_concat(im, parts, (int64_t)g->n_output, 0).view;
    if (!all.varies)
        check_output(im, mgpu_or_empty(g->output[0]->name), parts, false);
    return all;
}
