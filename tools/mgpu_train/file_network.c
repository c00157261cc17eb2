#include "tools/mgpu_train/file_network.h"

#include <inttypes.h>

#include "tools/common/data.h"
#include "tools/common/inference.h"

/* ---- Finding ---- */

static mgpu_status take(file_network *n, const mgpu_tensors *contents, const mgpu_path *path) {
    if (!mgpu_checkpoint_has_nodes(contents))
        return MGPU_OK;
    n->path = *path;
    n->description = mgpu_checkpoint_json(contents, "model");
    return mgpu_description_from_json(n->description, path->text, &(mgpu_description){0});
}

mgpu_status file_network_find(file_network *n, const start_point *start) {
    const train_options *o = start->options;
    if (o->layers.given || start->tf_run.found)
        return MGPU_OK;
    if (start->newest.step >= 0) {
        n->resumes =
            json_is_null(json_object_get(json_object_get(start->note, "config"), "layers"));
        return n->resumes ? take(n, &start->newest.contents, &start->newest.path) : MGPU_OK;
    }
    return o->warm_start_from.set ? take(n, &start->warm.contents, &start->warm.path) : MGPU_OK;
}

mgpu_status file_network_share(file_network *n, world *w) {
    if (w->ranks.count == 1)
        return MGPU_OK;
    json_t *mine = json_pack("[O*]", n->description), *leaders;
    MGPU_TRY(world_broadcast(w, &n->path, sizeof n->path));
    MGPU_TRY(world_broadcast(w, &n->resumes, sizeof n->resumes));
    const mgpu_status status = world_share(w, mine, &leaders);
    if (!world_leads(w))
        n->description = json_incref(json_array_get(leaders, 0));
    json_decref(leaders);
    json_decref(mine);
    return status;
}

/* ---- The options ---- */

static mgpu_status check_options(const file_network *n, const mgpu_description *d,
                                 const train_options *o) {
    const foreign_options named = {.activation = o->activation,
                                   .output_activation = o->output_activation,
                                   .leaky_slope = o->leaky_slope};
    const mgpu_model_options options = foreign_model_options(&named);
    MGPU_TRY(mgpu_description_check_options(n->description, &options, n->path.text));
    MGPU_REQUIRE(!o->dropout_keep_prob.given ||
                     (float)o->dropout_keep_prob.real == d->options.dropout_keep_prob,
                 "--dropout-keep-prob %s contradicts %s, which has %g; drop the option, or "
                 "describe the network with --layers",
                 o->dropout_keep_prob.text, n->path.text, (double)d->options.dropout_keep_prob);
    const mgpu_standardizing sides = d->options.standardize_inputs    ? MGPU_STANDARDIZE_ALL
                                     : d->options.standardize_targets ? MGPU_STANDARDIZE_TARGETS
                                                                      : MGPU_STANDARDIZE_NONE;
    MGPU_REQUIRE(n->resumes || o->standardize.integer == sides,
                 "--standardize contradicts %s, which standardises %s; drop the option",
                 n->path.text,
                 d->options.standardize_inputs    ? "its inputs"
                 : d->options.standardize_targets ? "only its targets"
                                                  : "nothing");
    return MGPU_OK;
}

/* A warm start may make an ensemble of a single network. */
static mgpu_status choose_members(const file_network *n, int members, flag_value *option) {
    option->set = false;
    if (!option->given || option->integer == members)
        return MGPU_OK;
    MGPU_REQUIRE(members == 1 && !n->resumes,
                 "--members %s contradicts %s, which has %d; drop the option", option->text,
                 n->path.text, members);
    return json_object_set_new(n->description, "members", json_integer(option->integer))
               ? MGPU_OUT_OF_MEMORY("the network")
               : MGPU_OK;
}

mgpu_status file_network_apply(const file_network *n, train_options *o) {
    if (!n->description)
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_description_from_json(n->description, n->path.text, &d));
    MGPU_TRY(check_options(n, &d, o));
    MGPU_TRY(choose_members(n, d.info.members, &o->members));
    o->layers.set = o->activation.set = o->output_activation.set = false;
    o->leaky_slope.set = o->dropout_keep_prob.set = false;
    if (*o->scope.text && json_object_set_new(n->description, "scope", json_string(o->scope.text)))
        return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "--scope cannot be '%.200s'", o->scope.text);
    return MGPU_OK;
}

/* ---- The data ---- */

/* Counted from the end, which is 0. */
static json_t *node_from_end(const file_network *n, size_t place) {
    const json_t *nodes = json_object_get(n->description, "nodes");
    return json_array_get(nodes, json_array_size(nodes) - 1 - place);
}

bool file_network_is_binary(const file_network *n, const mgpu_data *data) {
    const json_t *last = node_from_end(n, 0);
    return data->task == MGPU_TASK_CLASSIFY && data->schema.outputs == 2 &&
           json_integer_value(json_object_get(last, "width")) == 1 &&
           strcmp(mgpu_json_string_at(last, "activation"), "sigmoid") == 0;
}

/* The dense layer that ends the network, before any softmax; else NULL. */
static json_t *head_of(const file_network *n) {
    const char *last = mgpu_json_string_at(node_from_end(n, 0), "word");
    json_t *node = node_from_end(n, mgpu_is_one_of(mgpu_text_of(last), "softmax,log_softmax"));
    return mgpu_parse_integer(mgpu_json_string_at(node, "word")) > 0 ? node : NULL;
}

/* The warm start then refuses the old weights, unless it is this layer that is excluded. */
static mgpu_status resize_head(const file_network *n, int64_t from, int64_t to,
                               const train_options *o) {
    json_t *head = n->resumes ? NULL : head_of(n);
    char remedy[MGPU_MAX_SCOPE + 96] = "";
    if (head)
        snprintf(remedy, sizeof remedy,
                 ", or start its last layer afresh with --warm-start-exclude %.*s_l%d",
                 MGPU_MAX_SCOPE, mgpu_json_string_at(n->description, "name"),
                 (int)json_integer_value(json_object_get(head, "key")));
    MGPU_REQUIRE(
        head && o->warm_start_exclude.set && *o->warm_start_exclude.text,
        "the data has %" PRId64 " targets or classes, but %s has %" PRId64 " output%s; give %s%s",
        to, n->path.text, from, from == 1 ? "" : "s",
        from == 1 && to == 2 ? "--loss sigmoid_cross_ent if that is a logit, or --task regress"
                             : "data that fits it (--label-column, --task)",
        remedy);
    json_object_del(n->description, "output_names");
    const bool failed =
        json_object_set_new(head, "word", json_sprintf("%" PRId64, to)) ||
        json_object_set_new(head, "width", json_integer(to)) ||
        json_object_set_new(node_from_end(n, 0), "width", json_integer(to)) ||
        json_array_set_new(json_object_get(n->description, "widths"), 1, json_integer(to));
    return failed ? MGPU_OUT_OF_MEMORY("the network") : MGPU_OK;
}

mgpu_status file_network_fit(const file_network *n, const mgpu_data *data, train_options *o) {
    if (!n->description)
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_description_from_json(n->description, n->path.text, &d));
    MGPU_REQUIRE(data->schema.inputs == d.info.inputs,
                 "the data has %" PRId64 " inputs, but %s takes %" PRId64
                 "; choose its columns with --label-column and --ignore-columns",
                 data->schema.inputs, n->path.text, d.info.inputs);
    MGPU_TRY(require_image_shape(&data->train.inputs, d.info.image));
    if (data->schema.outputs != d.info.outputs)
        MGPU_TRY(resize_head(n, d.info.outputs, data->schema.outputs, o));
    float scale;
    MGPU_TRY(input_scale_choose(&o->input_scale, d.info.input_scale, &data->train.inputs,
                                n->resumes, &scale));
    if (!o->input_scale.set && scale != 0)
        o->input_scale = (flag_value){.set = true, .real = scale};
    return MGPU_OK;
}

mgpu_status file_network_make_model(const file_network *n, mgpu_device *device,
                                    mgpu_model_options options, mgpu_model **model) {
    mgpu_description d;
    MGPU_TRY(mgpu_description_from_json(n->description, n->path.text, &d));
    options.standardize_inputs = d.options.standardize_inputs;
    options.standardize_targets &= d.options.standardize_targets;
    return mgpu_description_make_model(n->description, n->path.text, device, &options, model);
}
