/* usage: write_sample_logs INPUTS FOLDER
 *
 * Writes FOLDER/twin, which should hold what TensorFlow's log in tests/fixtures/events does, and
 * FOLDER/edges, with the arrays that are easy to get wrong. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/core/files.h"
#include "host/formats/safetensors.h"
#include "host/summary/graph.h"
#include "host/train/trainer.h"
#include "mgpu/mgpu.h"

enum { HEIGHT = 5, WIDTH = 7, VALUES = HEIGHT * WIDTH };

static void ok(mgpu_status status) {
    if (status == MGPU_OK)
        return;
    fprintf(stderr, "%s\n", mgpu_last_error());
    exit(1);
}

static mgpu_matrix row(const float *values, int64_t count) {
    return mgpu_matrix_packed(values, MGPU_F32, 1, count);
}

static void write_step(mgpu_events *events, int64_t step, const float *x) {
    float relu[VALUES];
    uint8_t labels[VALUES];
    for (int i = 0; i < VALUES; i++) {
        relu[i] = fmaxf(x[i], 0);
        labels[i] = x[i] > 0.5f;
        ok(mgpu_events_add_to_mean(events, "loss", relu[i], 1));
    }
    ok(mgpu_events_write_means(events, step));
    ok(mgpu_events_layer(events, "layer", step, row(relu, VALUES)));
    ok(mgpu_events_images(events, "input", step, row(x, VALUES),
                          (mgpu_image_shape){HEIGHT, WIDTH, 1}));
    ok(mgpu_events_text(events, "note", step, "**héllo** 世界"));
    ok(mgpu_events_pr_curves(events, "pr_curve", step, row(x, VALUES),
                             mgpu_matrix_packed(labels, MGPU_U8, 1, VALUES), MGPU_PR_LOGITS, 11));
}

static void write_twin(mgpu_events *events, const mgpu_tensors *inputs) {
    const mgpu_hparam hparams[] = {{"lr", MGPU_HPARAM_NUMBER, 0.001, NULL},
                                   {"layers", MGPU_HPARAM_NUMBER, 1, NULL},
                                   {"optimizer", MGPU_HPARAM_TEXT, 0, "adam"},
                                   {"bias", MGPU_HPARAM_BOOL, 1, NULL}};
    ok(mgpu_events_start(events, 0));
    ok(mgpu_events_hparams(events, hparams, 4));
    write_step(events, 0, mgpu_tensors_find(inputs, "step0")->data);
    write_step(events, 13, mgpu_tensors_find(inputs, "step13")->data);
    write_step(events, 300, mgpu_tensors_find(inputs, "step300")->data);
}

static void write_edges(mgpu_events *events, mgpu_device *device) {
    ok(mgpu_events_start(events, 0));
    ok(mgpu_events_layer(events, "empty", 1, row(NULL, 0)));
    ok(mgpu_events_layer(events, "constant", 1, row((float[]){3, 3, 3}, 3)));
    ok(mgpu_events_layer(events, "mixed", 1, row((float[]){1, 2, NAN, INFINITY, -INFINITY}, 5)));
    ok(mgpu_events_text(events, "bytes", 1, "caf\xe9"));
    ok(mgpu_events_scalar(events, "far", (int64_t)1 << 33, 0));
    mgpu_model *model;
    mgpu_trainer *trainer;
    ok(mgpu_model_create(device, 3, 2, NULL, &model));
    ok(mgpu_trainer_create(model, NULL, NULL, &trainer));
    ok(mgpu_events_graph(events, &trainer->stepper.optimizer, MGPU_LOSS_CROSS_ENTROPY));
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    ok(mgpu_events_trace(
        events, 5, (mgpu_span[]){{"mlp/mlp_l0/dense", 0, 12e-6}, {"mlp/mlp_l1/dense", 12e-6, 0}},
        2));
}

static mgpu_events *open_log(mgpu_device *device, const char *folder, const char *name) {
    mgpu_path path;
    ok(mgpu_path_format(&path, "%s/%s", folder, name));
    mgpu_events *events;
    ok(mgpu_events_create(device, path.text, NULL, &events));
    return events;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = "cpu";
    mgpu_device *device;
    ok(mgpu_device_create(&options, &device));
    mgpu_tensors inputs;
    ok(mgpu_safetensors_read(argv[1], &inputs));
    mgpu_events *twin = open_log(device, argv[2], "twin"),
                *edges = open_log(device, argv[2], "edges");
    write_twin(twin, &inputs);
    write_edges(edges, device);
    mgpu_events_destroy(twin);
    mgpu_events_destroy(edges);
    mgpu_tensors_free(&inputs);
    mgpu_device_destroy(device);
    return 0;
}
