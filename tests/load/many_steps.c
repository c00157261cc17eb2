/* many_steps FOLDER STEPS
 *
 * Trains a tiny model by the step call, as a simulation would: with checkpoints, summaries,
 * evaluations and predictions. It prints the loss every 100 steps, as mgpu_train does. */
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

enum { ROWS = 8, INPUTS = 3 };

static double x[ROWS][INPUTS], y[ROWS];

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        exit(1);
    }
}

static mgpu_matrix inputs(int64_t rows) {
    return mgpu_matrix_packed(x, MGPU_F64, rows, INPUTS);
}

static mgpu_matrix targets(int64_t rows) {
    return mgpu_matrix_packed(y, MGPU_F64, rows, 1);
}

static mgpu_trainer *make_trainer(mgpu_model *model, mgpu_events *events,
                                  const mgpu_dataset *test_set, const char *folder) {
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    mgpu_trainer *trainer;
    check(mgpu_trainer_create(model, NULL, &options, &trainer));

    mgpu_summary_options summaries;
    mgpu_summary_options_init(&summaries, sizeof summaries);
    summaries.test_set = test_set;
    summaries.eval_steps = 250;
    check(mgpu_trainer_add_summaries(trainer, events, &summaries));

    mgpu_checkpoint_options checkpoints;
    mgpu_checkpoint_options_init(&checkpoints, sizeof checkpoints);
    checkpoints.every_steps = 1000;
    check(mgpu_trainer_use_folder(trainer, folder, &checkpoints));
    return trainer;
}

/* Steps differ in their rows, and every other one goes through the caller's own loss. */
static void take_step(mgpu_trainer *trainer, mgpu_model *model, int64_t step) {
    const int64_t rows = 1 + step % ROWS;
    double z[ROWS];
    const mgpu_matrix outputs = mgpu_matrix_packed(z, MGPU_F64, rows, 1);
    if (step % 2 == 0) {
        check(mgpu_model_predict(model, inputs(rows), outputs));
        check(mgpu_trainer_step(trainer, inputs(rows), targets(rows), NULL));
        return;
    }
    check(mgpu_trainer_forward(trainer, NULL, inputs(rows), outputs));
    for (int64_t row = 0; row < rows; row++)
        z[row] -= y[row];
    check(mgpu_trainer_backward(trainer, NULL, outputs, (mgpu_matrix){0}));
    check(mgpu_trainer_update(trainer));
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    const long long steps = strtoll(argv[2], NULL, 10);
    for (int row = 0; row < ROWS; row++)
        y[row] = x[row][row % INPUTS] = (double)row / ROWS;

    mgpu_device *device;
    mgpu_model *model;
    mgpu_dataset *test_set;
    mgpu_events *events;
    check(mgpu_device_create(NULL, &device));
    check(mgpu_model_create(device, INPUTS, 1, NULL, &model));
    check(mgpu_dataset_create(device, inputs(ROWS), targets(ROWS), NULL, &test_set));
    check(mgpu_events_create(device, argv[1], NULL, &events));
    mgpu_trainer *trainer = make_trainer(model, events, test_set, argv[1]);

    for (long long step = 1; step <= steps; step++) {
        take_step(trainer, model, step);
        if (step % 100 != 0)
            continue;
        mgpu_scores scores;
        check(mgpu_trainer_wait(trainer, &scores));
        printf("step %lld/%lld  loss %g\n", step, steps, scores.loss);
        fflush(stdout);
    }
    check(mgpu_trainer_finish(trainer));

    mgpu_trainer_destroy(trainer);
    mgpu_events_destroy(events);
    mgpu_dataset_destroy(test_set);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return 0;
}
