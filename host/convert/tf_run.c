#include "host/convert/tf_run.h"

#include <stdlib.h>

#include "host/checkpoint/description.h"
#include "host/checkpoint/state.h"
#include "host/checkpoint/statistics.h"
#include "host/convert/match.h"
#include "host/formats/tensorflow/state.h"
#include "kernels/optimizer.h"

static mgpu_status index_slots(mgpu_tf_run *run) {
    const mgpu_tensors *contents = &run->source.contents;
    mgpu_name_index *index = &run->by_variable;
    index->begin = index->end = calloc((size_t)contents->count + 1, sizeof *index->begin);
    if (!index->begin)
        return MGPU_OUT_OF_MEMORY(run->source.path.text);
    for (int64_t i = 0; i < contents->count; i++) {
        const char *name = contents->tensors[i].name, *slash = strrchr(name, '/');
        if (slash)
            *index->end++ = (mgpu_indexed_name){{name, (size_t)(slash - name)}, i};
    }
    mgpu_name_index_sort(*index);
    return MGPU_OK;
}

/* The tensors called "<variable>/<slot>". An optimizer that was made inside a scope puts that scope
 * in front. */
typedef struct slot_walk {
    const mgpu_tensor *tensors;
    mgpu_name_index plain, scoped;
} slot_walk;

static slot_walk slots_of(const mgpu_tf_run *run, const mgpu_weight *variable) {
    return (slot_walk){run->source.contents.tensors,
                       mgpu_names_equal_to(run->by_variable, variable->name),
                       mgpu_names_ending_in(run->by_variable, '/', variable->name)};
}

/* NULL after the last. */
static const mgpu_tensor *next_slot(slot_walk *walk) {
    mgpu_name_index *left = walk->plain.begin < walk->plain.end ? &walk->plain : &walk->scoped;
    return left->begin < left->end ? &walk->tensors[left->begin++->place] : NULL;
}

/* Of several, the one with the shortest name. */
static const mgpu_tensor *find_slot(const mgpu_tf_run *run, const mgpu_weight *weight,
                                    const char *slot) {
    const mgpu_tensor *found = NULL;
    slot_walk walk = slots_of(run, weight);
    for (const mgpu_tensor *t; (t = next_slot(&walk));)
        if (strcmp(mgpu_path_base(t->name), slot) == 0 &&
            (!found || strlen(t->name) < strlen(found->name)))
            found = t;
    return found;
}

static void infer_optimizer(mgpu_tf_run *run) {
    const mgpu_layers *layers = &run->source.layers;
    for (int i = 0; i < layers->count; i++) {
        slot_walk walk = slots_of(run, layers->list[i].kernel);
        for (const mgpu_tensor *t; (t = next_slot(&walk));) {
            const char *slot = mgpu_path_base(t->name);
            if (strcmp(slot, "Adam") == 0 || strcmp(slot, "Adam_1") == 0)
                run->optimizer = MGPU_OPTIMIZER_ADAM_TF1;
            else if (strcmp(slot, "Momentum") == 0)
                run->optimizer = MGPU_OPTIMIZER_MOMENTUM;
            else if (strcmp(slot, "ExponentialMovingAverage") != 0)
                run->strange_slot = t->name;
        }
    }
}

mgpu_status mgpu_tf_run_read(const char *folder, mgpu_layer_hints hints, mgpu_tf_run *run) {
    *run = (mgpu_tf_run){.optimizer = MGPU_OPTIMIZER_SGD};
    mgpu_path prefix;
    MGPU_TRY(mgpu_tf_latest(folder, &prefix));
    if (!*prefix.text)
        return MGPU_OK;
    MGPU_TRY(mgpu_source_read(prefix.text, hints, &run->source));
    if (run->source.step < 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "TensorFlow's checkpoint %s has no " MGPU_STEP_NAME
                         ", so its run cannot be carried on; warm-start from it, in another folder",
                         prefix.text);
    MGPU_TRY(mgpu_layers_widths(&run->source.layers, &run->widths));
    MGPU_TRY(index_slots(run));
    infer_optimizer(run);
    run->found = true;
    return MGPU_OK;
}

void mgpu_tf_run_free(mgpu_tf_run *run) {
    mgpu_source_free(&run->source);
    free(run->by_variable.begin);
    run->by_variable = (mgpu_name_index){0};
    run->found = false;
}

/* Adds one parameter's slot to `slots`, as packed floats. */
static mgpu_status convert_slot(const mgpu_tf_run *run, const mgpu_model *model, int index,
                                const mgpu_weight *weight, const char *slot, mgpu_tensors *slots) {
    const mgpu_parameter_info *info = &model->network.parameters.list[index].info;
    const mgpu_array shape = mgpu_parameter_shape(info);
    void *values;
    MGPU_TRY(mgpu_tensors_add(slots, info->name, &shape, &values));
    const mgpu_tensor *found = find_slot(run, weight, slot);
    if (!found) {
        MGPU_REQUIRE(run->allow_zero_slots,
                     "%s has no %s slot for %s, so its run would go on differently; use the "
                     "optimizer that it had or a warm start, or give mgpu_train --optimizer to "
                     "start that slot at zero",
                     run->source.path.text, slot, info->name);
        memset(values, 0, (size_t)mgpu_array_bytes(&shape));
        mgpu_log(&model->device->logger, MGPU_LOG_WARNING,
                 "%s has no %s slot for %s, so it starts at zero", run->source.path.text, slot,
                 info->name);
        return MGPU_OK;
    }
    if (mgpu_array_count(&found->array) != mgpu_array_count(&shape))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is %s in %s, but its variable is %s", found->name,
                         mgpu_array_shape_text(&found->array).text, run->source.path.text,
                         mgpu_array_shape_text(&shape).text);
    return mgpu_tensor_floats(found, weight->transposed, run->source.path.text, values);
}

/* `slots` receives every m, and then every v. */
static mgpu_status restore(const mgpu_tf_run *run, mgpu_model *model,
                           const mgpu_optimizer *optimizer, mgpu_match *matches,
                           mgpu_tensors *slots) {
    const int count = model->network.parameters.count;
    MGPU_TRY(mgpu_match_parameters(&model->network, &run->source.layers, NULL, matches));
    for (int i = 0; i < count * mgpu_optimizer_slots(optimizer->rule.kind); i++)
        MGPU_TRY(convert_slot(run, model, i % count, matches[i % count].weight,
                              mgpu_slot_name(optimizer->rule.kind, i / count), slots));
    MGPU_TRY(mgpu_matches_apply(model, &run->source.layers, matches));
    for (int i = 0; i < slots->count; i++)
        MGPU_TRY(mgpu_model_write_flat(model, i < count ? optimizer->m : optimizer->v, i % count,
                                       slots->tensors[i].array.data));
    return MGPU_OK;
}

/* The model stands for the options of a load. If the file is our export, it must agree throughout.
 */
static mgpu_status check_function(const mgpu_source *source, mgpu_model *model) {
    const mgpu_network *n = &model->network;
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    if (n->options.names_activation || source->provenance)
        options.activation = n->options.activation;
    options.output_activation = n->options.output_activation;
    mgpu_description d;
    MGPU_TRY(mgpu_source_describe(source, &options, &d));
    if (!source->provenance)
        return MGPU_OK;
    const bool leaks = n->options.activation == MGPU_ACTIVATION_LEAKY_RELU ||
                       n->options.output_activation == MGPU_ACTIVATION_LEAKY_RELU;
    MGPU_REQUIRE(!leaks || n->options.leaky_slope == d.options.leaky_slope,
                 "the leaky slope is %g in %s, but %g here; make them the same",
                 (double)d.options.leaky_slope, source->path.text, (double)n->options.leaky_slope);
    float *scale = &model->owner->info.input_scale;
    MGPU_REQUIRE(*scale == 0 || d.info.input_scale == 0 || *scale == d.info.input_scale,
                 "the input scale is %.9g in %s, but %.9g here; make them the same",
                 (double)d.info.input_scale, source->path.text, (double)*scale);
    if (*scale == 0)
        *scale = d.info.input_scale;
    return MGPU_OK;
}

/* Its options then say all that check_function has to compare. */
static bool is_uniform_chain(const mgpu_network *n) {
    for (const mgpu_node *node = n->nodes; node < mgpu_network_last(n); node++)
        if (node->op != &mgpu_dense_op || node->attributes.fixed_kernel ||
            node->after.activation != n->options.activation ||
            (mgpu_activation_has_alpha(node->after.activation) &&
             node->after.alpha != (node->after.activation == MGPU_ACTIVATION_LEAKY_RELU
                                       ? n->options.leaky_slope
                                       : 1)))
            return false;
    return n->options.layers != NULL;
}

mgpu_status mgpu_tf_run_restore(const mgpu_tf_run *run, mgpu_model *model,
                                const mgpu_optimizer *optimizer) {
    const mgpu_network *network = &model->network;
    const char *path = run->source.path.text;
    MGPU_REQUIRE(network->members == 1,
                 "the run of %s is of a single network, and cannot be carried on as an ensemble; "
                 "warm-start this model from it, in another folder",
                 path);
    MGPU_REQUIRE(network->options.is_plain || is_uniform_chain(network),
                 "the run of %s can be carried on only as a chain of dense layers with one "
                 "activation; warm-start this model from it, in another folder",
                 path);
    MGPU_REQUIRE(run->source.layers.count == network->count,
                 "%s has %d layers, but the model has %d", path, run->source.layers.count,
                 network->count);
    MGPU_REQUIRE(
        run->optimizer == MGPU_OPTIMIZER_SGD || run->optimizer == optimizer->rule.kind,
        "%s has the slots of %s, but the optimizer is %s; make them the same, or use a warm start",
        path, mgpu_optimizer_name(run->optimizer), mgpu_optimizer_name(optimizer->rule.kind));
    const mgpu_saved_statistics none[MGPU_SIDES] = {0};
    MGPU_TRY(mgpu_statistics_check(model, none, path));
    MGPU_TRY(check_function(&run->source, model));
    mgpu_match *matches = calloc((size_t)network->parameters.count, sizeof *matches);
    if (!matches)
        return MGPU_OUT_OF_MEMORY("TensorFlow's checkpoint");
    mgpu_tensors slots = {0};
    const mgpu_status status = restore(run, model, optimizer, matches, &slots);
    mgpu_tensors_free(&slots);
    free(matches);
    return status;
}
