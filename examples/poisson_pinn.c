/* A physics-informed network for Poisson's equation on the unit square:
 *
 *     u_xx + u_yy = f, with u = 0 on the boundary.
 *
 * The solution is sought as u = b * n, where n is the network and b = 16 x (1 - x) y (1 - y), so
 * the boundary condition holds exactly. Training sees only f. The result is then compared with the
 * exact solution, sin(pi x) sin(pi y).
 *
 * usage: poisson_pinn [MODEL_FOLDER [LAST_STEP]]
 * With a folder, a run that was stopped by a signal or by LAST_STEP resumes, and ends as an
 * unbroken one does. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

enum { POINTS = 128, STEPS = 10000, SIDE = 101 };

static const double pi = 3.14159265358979323846, tolerance = 1e-4;

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        exit(1);
    }
}

static double exact(const double p[2]) {
    return sin(pi * p[0]) * sin(pi * p[1]);
}

static double source(const double p[2]) {
    return -2 * pi * pi * exact(p);
}

typedef struct boundary_factor {
    double value, gradient[2], laplacian;
} boundary_factor;

static boundary_factor boundary_factor_at(const double p[2]) {
    const double bx = 4 * p[0] * (1 - p[0]), by = 4 * p[1] * (1 - p[1]);
    return (boundary_factor){bx * by, {(4 - 8 * p[0]) * by, (4 - 8 * p[1]) * bx}, -8 * (bx + by)};
}

/* A low-discrepancy sequence. It depends only on the step, so a resumed run has the same points. */
static void place_points(int64_t step, double points[POINTS][2]) {
    const double plastic_number = 1.32471795724474602596;
    for (int i = 0; i < POINTS; i++) {
        const double index = (double)(step * POINTS + i);
        points[i][0] = fmod(0.5 + index / plastic_number, 1);
        points[i][1] = fmod(0.5 + index / (plastic_number * plastic_number), 1);
    }
}

/* One step on the mean squared residual. */
static void train(mgpu_trainer *trainer, int64_t step) {
    static double points[POINTS][2], n[POINTS], gradient[POINTS][2], laplacian[POINTS];
    place_points(step, points);
    const mgpu_matrix inputs = mgpu_matrix_packed(points, MGPU_F64, POINTS, 2);
    mgpu_derivatives d;
    mgpu_derivatives_init(&d, sizeof d);
    d.outputs = mgpu_matrix_packed(n, MGPU_F64, POINTS, 1);
    d.jacobian = mgpu_matrix_packed(gradient, MGPU_F64, POINTS, 2);
    d.laplacian = mgpu_matrix_packed(laplacian, MGPU_F64, POINTS, 1);
    check(mgpu_trainer_forward_derivatives(trainer, inputs, &d));

    for (int i = 0; i < POINTS; i++) {
        const boundary_factor b = boundary_factor_at(points[i]);
        const double residual =
            b.laplacian * n[i] +
            2 * (b.gradient[0] * gradient[i][0] + b.gradient[1] * gradient[i][1]) +
            b.value * laplacian[i] - source(points[i]);
        /* Each array now takes the loss's gradient by what it held. */
        const double slope = 2 * residual / POINTS;
        n[i] = slope * b.laplacian;
        gradient[i][0] = slope * 2 * b.gradient[0];
        gradient[i][1] = slope * 2 * b.gradient[1];
        laplacian[i] = slope * b.value;
    }
    check(mgpu_trainer_backward_derivatives(trainer, inputs, &d));
    check(mgpu_trainer_update(trainer));
}

/* In the maximum norm, on a grid. The solution's own maximum is 1. */
static double largest_error(mgpu_model *model) {
    static double grid[SIDE * SIDE][2], n[SIDE * SIDE];
    const int count = SIDE * SIDE;
    for (int i = 0; i < count; i++) {
        const div_t cell = div(i, SIDE);
        grid[i][0] = cell.quot / (SIDE - 1.0);
        grid[i][1] = cell.rem / (SIDE - 1.0);
    }
    check(mgpu_model_predict(model, mgpu_matrix_packed(grid, MGPU_F64, count, 2),
                             mgpu_matrix_packed(n, MGPU_F64, count, 1)));
    double largest = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, fabs(boundary_factor_at(grid[i]).value * n[i] - exact(grid[i])));
    return largest;
}

static mgpu_model *make_model(mgpu_device *device) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = "32,32";
    options.activation = MGPU_ACTIVATION_TANH; /* ReLU has no second derivative to learn from */
    options.standardize_inputs = true;
    mgpu_model *model;
    check(mgpu_model_create(device, 2, 1, &options, &model));
    double points[POINTS][2];
    const mgpu_matrix none = {0};
    place_points(0, points);
    check(mgpu_model_observe(model, mgpu_matrix_packed(points, MGPU_F64, POINTS, 2), none, none));
    check(mgpu_model_standardize(model, NULL));
    return model;
}

static mgpu_trainer *make_trainer(mgpu_model *model) {
    mgpu_optimizer_options adam;
    mgpu_optimizer_options_init(&adam, sizeof adam);
    adam.lr = 0.005;
    adam.beta2 = 0.99;
    adam.schedule = MGPU_SCHEDULE_COSINE;
    adam.decay_steps = STEPS;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE; /* so that the tools know the checkpoints for a regression's */
    options.optimizer = &adam;
    mgpu_trainer *trainer;
    check(mgpu_trainer_create(model, NULL, &options, &trainer));
    return trainer;
}

int main(int argc, char **argv) {
    const int64_t last_step = argc > 2 ? strtoll(argv[2], NULL, 10) : STEPS;
    mgpu_device *device;
    check(mgpu_device_create(NULL, &device));
    mgpu_model *model = make_model(device);
    mgpu_trainer *trainer = make_trainer(model);
    if (argc > 1) {
        check(mgpu_trainer_use_folder(trainer, argv[1], NULL));
        check(mgpu_signals_catch(NULL, 0));
    }

    int64_t step = mgpu_trainer_progress(trainer)->step;
    printf("starting at step %lld\n", (long long)step);
    while (step < last_step && !mgpu_signals_caught())
        train(trainer, step++);
    check(mgpu_trainer_finish(trainer));
    const double error = largest_error(model);
    printf("step %lld: the largest error on a grid of %d x %d is %.8e\n", (long long)step, SIDE,
           SIDE, error);

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return step < STEPS || error <= tolerance ? 0 : 1;
}
