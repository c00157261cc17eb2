/* usage: client DEVICE FOLDER [resume]
 *
 * A program written for release 0.2, with a part for each thing that it added. Never edit it: every
 * later release must build and run it as it is. With `resume` it only goes on from the FOLDER that
 * it left, perhaps under an earlier release. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/mgpu.h"

#define CHECK(holds) check(holds, #holds)
#define OK(call) check((call) == MGPU_OK, #call)

static const char kernel[] = "mlp/mlp_l0/kernel";
static const mgpu_matrix none = {0};
static mgpu_device *device;

static void check(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n%s\n", what, mgpu_last_error());
    exit(1);
}

static bool near(double found, double expected) {
    return fabs(found - expected) < 1e-5;
}

static mgpu_matrix doubles(const double *data, int64_t rows, int64_t cols) {
    return mgpu_matrix_packed(data, MGPU_F64, rows, cols);
}

/* One layer of `width` inputs and outputs. `weights` is [in, out]. */
static mgpu_model *one_layer(int64_t width, const float *weights, mgpu_activation activation) {
    mgpu_model_options shape;
    mgpu_model_options_init(&shape, sizeof shape);
    shape.layers = "none";
    shape.output_activation = activation;
    mgpu_model *model;
    OK(mgpu_model_create(device, width, width, &shape, &model));
    OK(mgpu_model_write_parameter(model, kernel, weights, width * width));
    return model;
}

/* Gradient descent on the squared error, at a rate of 1/4. */
static mgpu_trainer *descend(mgpu_model *model, const mgpu_dataset *data, float derivative_weight) {
    mgpu_optimizer_options descent;
    mgpu_optimizer_options_init(&descent, sizeof descent);
    descent.kind = MGPU_OPTIMIZER_SGD;
    descent.lr = 0.25;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.optimizer = &descent;
    options.derivative_weight = derivative_weight;
    mgpu_trainer *trainer;
    OK(mgpu_trainer_create(model, data, &options, &trainer));
    return trainer;
}

/* ---- An ensemble of residual networks ---- */

static void predict_with_a_spread(void) {
    mgpu_model_options shape;
    mgpu_model_options_init(&shape, sizeof shape);
    shape.layers = "8:tanh,res(8,8),norm";
    shape.activation = MGPU_ACTIVATION_ELU;
    shape.members = 2;
    mgpu_model *model;
    OK(mgpu_model_create(device, 2, 1, &shape, &model));
    CHECK(mgpu_model_describe(model)->members == 2);
    CHECK(strcmp(mgpu_model_parameter(model, 0)->name, "member0/mlp/mlp_l0/kernel") == 0);

    const double x[] = {0.5, -1};
    double mean = 0, spread = 0, each[2] = {0};
    OK(mgpu_model_predict_ensemble(model, doubles(x, 1, 2), doubles(&mean, 1, 1),
                                   doubles(&spread, 1, 1), doubles(each, 1, 2)));
    CHECK(near(mean, (each[0] + each[1]) / 2));
    CHECK(spread > 0 && near(spread, fabs(each[0] - each[1]) / 2));
    mgpu_model_destroy(model);
}

/* ---- Derivatives ---- */

/* y0 = sin(x0 + 3 x1) and y1 = sin(2 x0 + 4 x1), where the arguments are 1 and 1.5. */
static void differentiate(void) {
    mgpu_model *model = one_layer(2, (const float[]){1, 2, 3, 4}, MGPU_ACTIVATION_SIN);
    const double point[] = {0.25, 0.25}, first[] = {1, 0};
    const mgpu_matrix x = doubles(point, 1, 2);
    double y[2], jacobian[4], found[2];
    OK(mgpu_model_jacobian(model, x, doubles(y, 1, 2), doubles(jacobian, 1, 4)));
    CHECK(near(y[0], sin(1)) && near(jacobian[1], 3 * cos(1)) && near(jacobian[2], 2 * cos(1.5)));
    OK(mgpu_model_jvp(model, x, doubles(first, 1, 2), none, doubles(found, 1, 2)));
    CHECK(near(found[1], jacobian[2]));
    OK(mgpu_model_vjp(model, x, doubles(first, 1, 2), none, doubles(found, 1, 2)));
    CHECK(near(found[1], jacobian[1]));

    mgpu_derivatives wanted;
    mgpu_derivatives_init(&wanted, sizeof wanted);
    wanted.laplacian = doubles(found, 1, 2);
    wanted.along = (const int[]){1};
    wanted.along_count = 1;
    OK(mgpu_model_derivatives(model, x, &wanted));
    CHECK(near(found[0], -9 * sin(1)) && near(found[1], -16 * sin(1.5)));
    mgpu_model_destroy(model);
}

/* At x = 0 only the derivatives can move the weights. */
static void train_on_derivatives(void) {
    mgpu_model *model = one_layer(2, (const float[4]){0}, MGPU_ACTIVATION_NONE);
    mgpu_trainer *trainer = descend(model, NULL, 8);
    const double origin[2] = {0}, targets[] = {0, 0, 1, 3, 2, 4};
    const mgpu_matrix x = doubles(origin, 1, 2);
    OK(mgpu_trainer_step(trainer, x, doubles(targets, 1, 6), NULL));

    /* Half the sum of the Jacobian's squares, which is then its own gradient. */
    double jacobian[4];
    mgpu_derivatives own;
    mgpu_derivatives_init(&own, sizeof own);
    own.jacobian = doubles(jacobian, 1, 4);
    OK(mgpu_trainer_forward_derivatives(trainer, x, &own));
    CHECK(near(jacobian[1], 3) && near(jacobian[2], 2));
    OK(mgpu_trainer_backward_derivatives(trainer, x, &own));
    OK(mgpu_trainer_update(trainer));
    float weights[4];
    OK(mgpu_model_read_parameter(model, kernel, weights, 4));
    CHECK(near(weights[1], 0.75 * 2) && near(weights[2], 0.75 * 3));
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
}

/* ---- Validation, scores and bounds ---- */

static void judge_the_best(const char *folder, const mgpu_dataset *data) {
    char path[MGPU_PATH_BYTES];
    OK(mgpu_checkpoint_best(folder, path));
    CHECK(strstr(path, "model.ckpt-1.safetensors"));
    mgpu_model *model;
    mgpu_scores scores;
    OK(mgpu_model_load(device, folder, NULL, &model));
    OK(mgpu_model_evaluate(model, data, MGPU_LOSS_MSE, &scores));
    const mgpu_output_scores *output = mgpu_model_output_scores(model, 0);
    CHECK(near(output->rmse, 1) && near(output->bias, 0) && near(output->r_squared, 0.75));

    double lowest, highest;
    OK(mgpu_model_read_bounds(model, &lowest, &highest, 1));
    CHECK(lowest == -1 && highest == 1);
    const double x[] = {1.4, -1.6, NAN};
    int32_t outside[3];
    OK(mgpu_model_check_bounds(model, doubles(x, 3, 1), 0.25,
                               mgpu_matrix_packed(outside, MGPU_I32, 3, 1)));
    CHECK(outside[0] == 0 && outside[1] == 1 && outside[2] == 1);
    mgpu_model_destroy(model);
}

/* The slope goes 1, 1.5, 1.75 on its way to 2, and the validation set's is 1. */
static void stop_early(const char *folder) {
    const double x[] = {-1, 1}, y[] = {-2, 2};
    mgpu_dataset *data, *held_out;
    OK(mgpu_dataset_create(device, doubles(x, 2, 1), doubles(y, 2, 1), NULL, &data));
    OK(mgpu_dataset_create(device, doubles(x, 2, 1), doubles(x, 2, 1), NULL, &held_out));
    mgpu_model *model = one_layer(1, (const float[]){0}, MGPU_ACTIVATION_NONE);
    mgpu_trainer *trainer = descend(model, data, 0);
    mgpu_validation_options choosing;
    mgpu_validation_options_init(&choosing, sizeof choosing);
    choosing.patience = 2;
    OK(mgpu_trainer_add_validation(trainer, held_out, &choosing));
    OK(mgpu_checkpoint_clear(folder, NULL));
    OK(mgpu_trainer_use_folder(trainer, folder, NULL));
    OK(mgpu_trainer_run(trainer, 100));
    const mgpu_validation *state = mgpu_trainer_validation(trainer);
    CHECK(state->out_of_patience && state->step == 3 && state->best_step == 1);
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    judge_the_best(folder, data);
    mgpu_dataset_destroy(held_out);
    mgpu_dataset_destroy(data);
}

/* ---- A solver that replays earlier rows, and resumes with its own arrays ---- */

/* Starts from the folder, where it expects the time `first`. Gives the slope at the time `last`. */
static float solve(const char *folder, int32_t first, int32_t last) {
    double u = 1;
    int32_t t = 0;
    mgpu_model *model = one_layer(1, (const float[]){0}, MGPU_ACTIVATION_NONE);
    mgpu_trainer *trainer = descend(model, NULL, 0);
    OK(mgpu_trainer_add_replay(trainer, 3));
    OK(mgpu_trainer_keep_array(trainer, "u", &u, MGPU_F64, 1));
    OK(mgpu_trainer_keep_array(trainer, "t", &t, MGPU_I32, 1));
    OK(mgpu_trainer_use_folder(trainer, folder, NULL));
    CHECK(t == first && near(u, pow(-0.75, first)));
    for (; t < last; t++) {
        OK(mgpu_trainer_save_if_due(trainer));
        const double before = u;
        u *= -0.75;
        OK(mgpu_trainer_replay(trainer, 2, NULL));
        OK(mgpu_trainer_remember(trainer, doubles(&before, 1, 1), doubles(&u, 1, 1), NULL));
        OK(mgpu_trainer_step(trainer, doubles(&before, 1, 1), doubles(&u, 1, 1), NULL));
    }
    mgpu_scores scores;
    OK(mgpu_trainer_wait(trainer, &scores));
    CHECK(scores.rows == 3 * (last - first) - (first == 0 ? 2 : 0));
    OK(mgpu_trainer_finish(trainer));
    float slope;
    OK(mgpu_model_read_parameter(model, kernel, &slope, 1));
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    return slope;
}

static void resume_a_solver(const char *folder) {
    OK(mgpu_checkpoint_clear(folder, NULL));
    const float unbroken = solve(folder, 0, 5);
    OK(mgpu_checkpoint_clear(folder, NULL));
    CHECK(solve(folder, 0, 2) > unbroken);
    CHECK(solve(folder, 2, 5) == unbroken);
}

static void resume_a_stored_solver(const char *folder) {
    const float resumed = solve(folder, 5, 8);
    OK(mgpu_checkpoint_clear(folder, NULL));
    CHECK(near(resumed, solve(folder, 0, 8)));
}

int main(int argc, char **argv) {
    CHECK(argc == 3 || argc == 4);
    mgpu_device_options placement;
    mgpu_device_options_init(&placement, sizeof placement);
    placement.name = argv[1];
    OK(mgpu_device_create(&placement, &device));
    if (argc == 4) {
        resume_a_stored_solver(argv[2]);
    } else {
        predict_with_a_spread();
        differentiate();
        train_on_derivatives();
        stop_early(argv[2]);
        resume_a_solver(argv[2]);
    }
    mgpu_device_destroy(device);
    return 0;
}
