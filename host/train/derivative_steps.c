/* The step in parts, on derivatives. The backward pass from a caller's gradients by them runs the
 * network again, a pass at a time. Keeping every channel of a whole batch would take more time than
 * that, in memory traffic.
 */
#include "host/train/user_steps.h"

static mgpu_status forward(mgpu_trainer *t, mgpu_matrix inputs,
                           const mgpu_derivatives *derivatives) {
    MGPU_TRY(mgpu_user_call_enter(t));
    return mgpu_model_derivatives(t->stepper.model, inputs, derivatives);
}

/* Before a call may start a run. */
static mgpu_status check(const mgpu_trainer *t, mgpu_matrix inputs, const mgpu_derivatives *arrays,
                         bool trains, mgpu_derivative_call *c) {
    const mgpu_model *model = t->stepper.model;
    MGPU_TRY(mgpu_derivative_call_from(&model->network, inputs, arrays, c));
    MGPU_TRY(mgpu_derivative_call_check(&model->network, c, trains));
    float scale;
    return mgpu_model_scale_for(model, inputs, &scale);
}

mgpu_status mgpu_trainer_forward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                             const mgpu_derivatives *derivatives) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_REQUIRE_POINTER(derivatives);
    mgpu_derivative_call c;
    MGPU_TRY(check(trainer, inputs, derivatives, false, &c));
    return mgpu_trainer_leave(trainer, forward(trainer, inputs, derivatives));
}

static mgpu_status backward(mgpu_trainer *t, mgpu_derivative_call c) {
    MGPU_TRY(mgpu_user_call_enter(t));
    mgpu_grad_accumulator *acc = &t->accumulator;
    const mgpu_stepper *s = acc->stepper;
    const mgpu_matrix inputs = c.arrays[MGPU_CALL_INPUTS];
    if (inputs.rows == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_accumulator_transform_inputs(acc, inputs, &c.in));
    MGPU_TRY(mgpu_accumulator_transform(acc, MGPU_OUTPUTS_OUT, &c.out));
    const mgpu_train_batch batch = mgpu_accumulator_train_batch(acc, inputs.rows);
    c.batch = &batch;
    mgpu_plan like = s->plan;
    like.network = &s->model->network; /* for its own outputs, even if the loss takes its logits */
    MGPU_TRY(mgpu_accumulator_clear_scores(acc));
    MGPU_TRY(mgpu_accumulator_or_drop(acc, mgpu_accumulator_add_bounds(acc, inputs, c.in.scale)));
    MGPU_TRY(
        mgpu_accumulator_or_drop(acc, mgpu_derivative_call_run(&acc->derivative_plans, &like, &c)));
    acc->has_gradients = acc->added.given = true;
    return MGPU_OK;
}

mgpu_status mgpu_trainer_backward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                              const mgpu_derivatives *gradients) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_REQUIRE_POINTER(gradients);
    mgpu_derivative_call c;
    MGPU_TRY(check(trainer, inputs, gradients, true, &c));
    return mgpu_trainer_leave(trainer, backward(trainer, c));
}
