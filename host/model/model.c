#include "host/model/model.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/device/spares.h"
#include "host/model/initial_weights.h"
#include "host/model/pass_rows.h"
#include "host/ops/checks.h"
#include "host/ops/names.h"

static const mgpu_model_options defaults = {.size = sizeof defaults,
                                            .layers = "64",
                                            .activation = MGPU_ACTIVATION_DEFAULT,
                                            .output_activation = MGPU_ACTIVATION_DEFAULT,
                                            .leaky_slope = 0.01f,
                                            .dropout_keep_prob = 1,
                                            .scope = "",
                                            .name = "mlp",
                                            .layer_order = "",
                                            .ignore_weights = "",
                                            .members = 1};

void mgpu_model_options_init(mgpu_model_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

mgpu_plan mgpu_model_job(const mgpu_model *m, int64_t max_rows) {
    return (mgpu_plan){.device = m->device,
                       .network = &m->network,
                       .precision = m->precision,
                       .weights = m->weights,
                       .weights_bf16 = m->weights_bf16,
                       .wanted = m->executor,
                       .max_rows = max_rows};
}

static void log_placement(const mgpu_device *device, const char *name) {
    mgpu_log(&device->logger, MGPU_LOG_INFO, "placed %s on %s", name, device->info.name);
}

static void log_layers(const mgpu_model *m) {
    const mgpu_device *device = m->device;
    for (int i = 0; i < m->network.count; i++) {
        const mgpu_node *node = &m->network.nodes[i];
        if (node->out->is_constant)
            continue;
        const bool active = node->after.activation != MGPU_ACTIVATION_NONE;
        mgpu_log(&device->logger, MGPU_LOG_INFO, "layer %s: %s -> %s%s%s%s", node->name,
                 mgpu_value_text(node->in[0]).text, mgpu_value_text(node->out).text,
                 active ? ", " : "", active ? mgpu_activation_name(node->after.activation) : "",
                 node->after.dropout ? ", dropout" : "");
    }
    for (int i = 0; device->log_placement && i < m->network.count; i++) {
        const mgpu_node *node = &m->network.nodes[i];
        const mgpu_parameter *list = m->network.parameters.list;
        log_placement(device, node->name);
        if (node->kernel != MGPU_NO_PARAMETER)
            log_placement(device, list[node->kernel].name);
        if (node->bias != MGPU_NO_PARAMETER)
            log_placement(device, list[node->bias].name);
    }
}

mgpu_status mgpu_model_round_weights(const mgpu_model *m, int64_t offset, int64_t floats) {
    if (!m->weights_bf16)
        return MGPU_OK;
    return mgpu_gather_rows(
        m->device, mgpu_matrix_packed(m->weights + offset, MGPU_F32, 1, floats), NULL, 1, 0,
        mgpu_matrix_packed((uint16_t *)m->weights_bf16 + offset, MGPU_BF16, 1, floats));
}

static mgpu_status make_weights(mgpu_model *m, uint64_t seed) {
    const mgpu_parameters *parameters = &m->network.parameters;
    void *weights;
    MGPU_TRY(mgpu_device_reserve_zeros(m->device, "the weights",
                                       mgpu_size_mul(parameters->floats, sizeof(float)), &weights));
    m->weights = weights;
    if (m->precision == MGPU_PRECISION_BF16 && m->device->backend->stores_bf16)
        MGPU_TRY(mgpu_device_reserve(m->device, "the bf16 weights",
                                     parameters->floats * mgpu_dtype_size(MGPU_BF16),
                                     &m->weights_bf16));
    MGPU_TRY(mgpu_draw_weights(m->device, &m->network, seed, m->weights));
    return mgpu_model_round_weights(m, 0, parameters->floats);
}

static mgpu_status plan_inference(mgpu_model *m, int64_t rows_asked_for) {
    const int64_t max_rows =
        rows_asked_for > 0 ? rows_asked_for : mgpu_pass_rows(m->device, &m->network, false);
    m->rows_asked_for = rows_asked_for;
    m->inference = mgpu_model_job(m, max_rows);
    MGPU_TRY(mgpu_plan_make(&m->inference));
    const int64_t floats = mgpu_size_mul(max_rows, mgpu_padded(m->network.outputs));
    void *outputs;
    MGPU_TRY(mgpu_device_reserve(m->device, "the outputs", mgpu_size_mul(floats, sizeof(float)),
                                 &outputs));
    m->outputs = outputs;
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        mgpu_staging_init(&m->stagings[side], m->device,
                          side == MGPU_SIDE_INPUTS ? "the inputs" : "the outputs", max_rows,
                          mgpu_model_columns(m, side));
        MGPU_TRY(mgpu_staging_reserve(&m->stagings[side]));
    }
    mgpu_staging_init(&m->weight_staging, m->device, "the row weights", max_rows, 1);
    MGPU_TRY(mgpu_regression_metrics_init(&m->regression_metrics, m->device, m->network.outputs,
                                          max_rows));
    return mgpu_score_sums_init(&m->evaluation, m->device);
}

static void release_inference(mgpu_model *m) {
    mgpu_score_sums_release(&m->evaluation);
    mgpu_regression_metrics_release(&m->regression_metrics);
    free(m->output_scores);
    mgpu_section_buffers_release(m->device, &m->section_buffers);
    mgpu_staging_release(&m->weight_staging);
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        mgpu_staging_release(&m->stagings[side]);
    mgpu_device_free(m->device, m->outputs);
    mgpu_jacobian_targets_release(m);
    mgpu_derivative_plans_release(&m->derivative_plans);
    mgpu_model_release_scoring_plan(m);
    mgpu_plan_release(&m->inference);
}

static void release_variables(mgpu_model *m) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        mgpu_standardizer_release(&m->standardizer[side]);
    mgpu_device_free(m->device, m->bounds.table);
    mgpu_device_free(m->device, m->live_table);
    mgpu_device_free(m->device, m->weights_bf16);
    mgpu_device_free(m->device, m->weights);
    mgpu_network_release(&m->network);
}

/* An owner outlasts its instances. Freeing must not race with threads that predict. */
void mgpu_model_destroy(mgpu_model *model) {
    if (!model)
        return;
    mgpu_model *owner = model->owner;
    mgpu_spares_forget(model->device, model);
    pthread_mutex_lock(&model->device->predict_lock);
    release_inference(model);
    pthread_mutex_unlock(&model->device->predict_lock);
    if (model != owner)
        free(model);
    if (!mgpu_family_release(owner))
        return;
    pthread_mutex_lock(&owner->device->predict_lock);
    release_variables(owner);
    pthread_mutex_unlock(&owner->device->predict_lock);
    free(owner);
}

static mgpu_status hand_over(mgpu_model *made, mgpu_status status, mgpu_model **model) {
    if (status == MGPU_OK)
        *model = made;
    else
        mgpu_model_destroy(made);
    return status;
}

/* ---- An instance ---- */

static mgpu_model instance_on(mgpu_device *device, mgpu_model *owner) {
    return (mgpu_model){.device = device,
                        .owner = owner,
                        .network = owner->network,
                        .precision = owner->precision,
                        .executor = owner->executor,
                        .weights = owner->weights,
                        .weights_bf16 = owner->weights_bf16};
}

static mgpu_status share(mgpu_model *owner, mgpu_device *device, int64_t rows_asked_for,
                         mgpu_model **instance) {
    MGPU_REQUIRE(device->info.gpu == owner->device->info.gpu,
                 "the model is on %s, so an instance on %s cannot share its variables; save it, "
                 "and load it there",
                 owner->device->info.name, device->info.name);
    pthread_mutex_lock(&owner->device->predict_lock);
    mgpu_status status = mgpu_device_synchronize(owner->device);
    pthread_mutex_unlock(&owner->device->predict_lock);
    MGPU_TRY(status);
    mgpu_model *m = malloc(sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY("a model");
    *m = instance_on(device, owner);
    m->number = mgpu_family_retain(owner);
    pthread_mutex_lock(&device->predict_lock);
    status = mgpu_precision_check(device, m->precision);
    if (status == MGPU_OK)
        status = plan_inference(m, rows_asked_for);
    pthread_mutex_unlock(&device->predict_lock);
    return hand_over(m, status, instance);
}

mgpu_status mgpu_model_share(mgpu_model *model, mgpu_device *device, mgpu_model **instance) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(instance);
    return share(model->owner, device, model->rows_asked_for, instance);
}

static mgpu_status reuse(mgpu_device *device, const mgpu_network *network,
                         const mgpu_model_options *o, mgpu_model **instance) {
    mgpu_model *owner;
    MGPU_TRY(mgpu_family_find(o->beside, network, &owner));
    MGPU_REQUIRE(o->precision == owner->precision &&
                     o->standardize_inputs == mgpu_model_standardizes(owner, MGPU_SIDE_INPUTS) &&
                     o->standardize_targets == mgpu_model_standardizes(owner, MGPU_SIDE_TARGETS),
                 "'%s' cannot be reused with another precision or standardising than it was made "
                 "with",
                 o->name);
    MGPU_REQUIRE(o->targets_by_input == owner->info.targets_by_input,
                 "'%s' cannot be reused with another targets_by_input than it was made with",
                 o->name);
    return share(owner, device, o->inference_batch_size, instance);
}

/* ---- A copy on a spare device ---- */

static void destroy_copy(void *copy) {
    release_inference(copy);
    free(copy);
}

/* It stays out of the family, whose instances' numbers must not depend on timing. */
static mgpu_status make_copy(const void *original, mgpu_device *spare, void **copy) {
    const mgpu_model *model = original;
    mgpu_model *m = malloc(sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY("a model");
    *m = instance_on(spare, model->owner);
    const mgpu_status status = plan_inference(m, model->inference.max_rows);
    if (status == MGPU_OK)
        *copy = m;
    else
        destroy_copy(m);
    return status;
}

/* A user's layer need not be thread-safe, so its callers take turns. */
static bool run_on_spare(mgpu_model *model, mgpu_model_fn run, void *context, mgpu_status *status) {
    static const mgpu_copier copier = {make_copy, destroy_copy};
    void *copy;
    mgpu_spare *spare =
        model->network.calls_back ? NULL : mgpu_spare_take(model->device, model, &copier, &copy);
    if (!spare)
        return false;
    *status = run(copy, context);
    mgpu_spare_give_back(model->device, spare);
    return *status != MGPU_ERROR_MEMORY;
}

mgpu_status mgpu_model_run_where_idle(mgpu_model *model, mgpu_model_fn run, void *context) {
    pthread_mutex_t *lock = &model->device->predict_lock;
    mgpu_status status;
    if (pthread_mutex_trylock(lock) != 0) {
        if (run_on_spare(model, run, context, &status))
            return status;
        pthread_mutex_lock(lock);
    }
    status = run(model, context);
    pthread_mutex_unlock(lock);
    return status;
}

/* ---- An owner ---- */

static mgpu_status build(mgpu_model *m, const mgpu_model_options *o) {
    m->info.image = mgpu_network_image(&m->network);
    MGPU_TRY(mgpu_family_join(m, o->beside));
    MGPU_TRY(make_weights(m, o->seed));
    MGPU_TRY(mgpu_bounds_reserve(m, &m->bounds.table));
    if (o->standardize_inputs)
        MGPU_TRY(mgpu_standardizer_init(&m->standardizer[MGPU_SIDE_INPUTS], m->device,
                                        m->network.inputs));
    if (o->standardize_targets)
        MGPU_TRY(mgpu_standardizer_init(&m->standardizer[MGPU_SIDE_TARGETS], m->device,
                                        m->network.outputs));
    MGPU_TRY(plan_inference(m, o->inference_batch_size));
    log_layers(m);
    return MGPU_OK;
}

mgpu_status mgpu_model_from_network(mgpu_device *device, mgpu_network *network,
                                    const mgpu_model_options *o, mgpu_model **model) {
    MGPU_REQUIRE(o->inference_batch_size >= 0,
                 "inference_batch_size is %" PRId64
                 ", but must be a number of rows, or 0 to size passes by memory",
                 o->inference_batch_size);
    MGPU_REQUIRE(mgpu_executor_name(o->executor), "unknown executor %d", (int)o->executor);
    MGPU_TRY(mgpu_precision_check(device, o->precision));
    MGPU_TRY(mgpu_scale_check(o->input_scale));
    if (o->reuse)
        return reuse(device, network, o, model);
    mgpu_model *m = calloc(1, sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY("a model");
    m->device = device;
    m->network = *network;
    *network = (mgpu_network){0};
    m->owner = m;
    m->family = (mgpu_family){.next = m, .users = 1};
    m->info = (mgpu_model_info){.inputs = m->network.inputs,
                                .outputs = m->network.outputs,
                                .members = m->network.members,
                                .huber_delta = 1,
                                .input_scale = o->input_scale,
                                .targets_by_input = o->targets_by_input};
    m->scale_is_given = o->input_scale != 0;
    m->precision = o->precision;
    m->executor = o->executor;
    return hand_over(m, build(m, o), model);
}

mgpu_status mgpu_model_create(mgpu_device *device, int64_t inputs, int64_t outputs,
                              const mgpu_model_options *options, mgpu_model **model) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(model);
    mgpu_model_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_model_options"));
    mgpu_network network;
    mgpu_status status = mgpu_network_from_options(&network, inputs, outputs, &o);
    if (status == MGPU_OK)
        status = mgpu_model_from_network(device, &network, &o, model);
    mgpu_network_release(&network);
    return status;
}

const mgpu_parameter_info *mgpu_model_parameter(const mgpu_model *model, int index) {
    if (!model || index < 0 || index >= model->network.parameters.count)
        return NULL;
    return &model->network.parameters.list[index].info;
}

const mgpu_model_info *mgpu_model_describe(const mgpu_model *model) {
    return model ? &model->owner->info : NULL;
}
