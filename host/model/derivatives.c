/* Predicting derivatives on the caller's arrays. */
#include "host/model/model.h"

/* A stream's work may be recorded, and then change the weights or be replayed without the host. */
static int64_t weights_version(const mgpu_model *model) {
    const mgpu_model *owner = model->owner;
    return model->device->backend->call_unrecorded ? 0 : 1 + owner->writes + owner->updates;
}

static mgpu_status run(mgpu_model *model, void *context) {
    mgpu_derivative_call *c = context;
    float scale;
    MGPU_TRY(mgpu_model_scale_for(model, c->arrays[MGPU_CALL_INPUTS], &scale));
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, scale, &c->in));
    MGPU_TRY(mgpu_model_transform(model, MGPU_OUTPUTS_OUT, scale, &c->out));
    c->weights_version = weights_version(model);
    return mgpu_derivative_call_run(&model->derivative_plans, &model->inference, c);
}

static mgpu_status check_and_run(mgpu_model *model, mgpu_derivative_call *c) {
    MGPU_TRY(mgpu_derivative_call_check(&model->network, c, false));
    MGPU_TRY(mgpu_model_check_intact(model));
    return mgpu_model_run_where_idle(model, run, c);
}

mgpu_status mgpu_model_derivatives(mgpu_model *model, mgpu_matrix inputs,
                                   const mgpu_derivatives *derivatives) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(derivatives);
    mgpu_derivative_call c;
    MGPU_TRY(mgpu_derivative_call_from(&model->network, inputs, derivatives, &c));
    return check_and_run(model, &c);
}

static mgpu_status find_firsts(mgpu_model *model, mgpu_product product, mgpu_matrix inputs,
                               mgpu_matrix vectors, mgpu_matrix outputs, mgpu_matrix firsts) {
    MGPU_REQUIRE_POINTER(model);
    mgpu_derivative_call c = {
        .job = {.product = product, .has_jacobian = product == MGPU_NO_PRODUCT},
        .arrays = {[MGPU_VECTORS] = vectors,
                   [MGPU_FIRSTS] = firsts,
                   [MGPU_CALL_OUTPUTS] = outputs,
                   [MGPU_CALL_INPUTS] = inputs}};
    return check_and_run(model, &c);
}

mgpu_status mgpu_model_jacobian(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs,
                                mgpu_matrix jacobian) {
    return find_firsts(model, MGPU_NO_PRODUCT, inputs, (mgpu_matrix){0}, outputs, jacobian);
}

mgpu_status mgpu_model_jvp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                           mgpu_matrix outputs, mgpu_matrix products) {
    return find_firsts(model, MGPU_JVP, inputs, vectors, outputs, products);
}

mgpu_status mgpu_model_vjp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                           mgpu_matrix outputs, mgpu_matrix products) {
    return find_firsts(model, MGPU_VJP, inputs, vectors, outputs, products);
}
