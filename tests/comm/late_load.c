/* late_load LAYERS fp32|tf32: two threads with a GPU each queue a sum, and then predict for the
 * first time. gpusim fails a kernel that is loaded behind the sum. A kernel is loaded once in a
 * process, so this is a program of its own. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/mgpu.h"

enum { RANKS = 2, SIDE = 8, ROWS = 16, FLOATS = ROWS * SIDE * SIDE };

static const char *layers;
static mgpu_precision precision;
static pthread_barrier_t barrier;
static const void *offers[RANKS];

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        _Exit(1);
    }
}

static int exchange(const int *rank, const void *mine, char *all, int count, size_t bytes) {
    offers[*rank] = mine;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < count; i++)
        memcpy(all + (size_t)i * bytes, offers[i], bytes);
    pthread_barrier_wait(&barrier);
    return 0;
}

static int broadcast(void *rank, void *data, int64_t bytes) {
    return exchange(rank, data, data, *(int *)rank == 0 ? 0 : 1, (size_t)bytes);
}

static int gather(void *rank, const void *mine, void *all, int bytes) {
    return exchange(rank, mine, all, RANKS, (size_t)bytes);
}

static mgpu_model *create_model(mgpu_device *device) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = layers;
    options.precision = precision;
    options.image = (mgpu_image_shape){SIDE, SIDE, 1};
    mgpu_model *model;
    check(mgpu_model_create(device, (int64_t)SIDE * SIDE, 4, &options, &model));
    return model;
}

static float *zeros(mgpu_device *device) {
    static const float host[FLOATS];
    void *memory;
    check(mgpu_device_alloc(device, sizeof host, &memory));
    check(mgpu_device_copy(device, memory, host, sizeof host));
    return memory;
}

static void *run(void *rank) {
    mgpu_device_options where;
    mgpu_device_options_init(&where, sizeof where);
    where.name = *(int *)rank == 0 ? "gpu:0" : "gpu:1";
    mgpu_device *device;
    check(mgpu_device_create(&where, &device));
    const mgpu_ranks ranks = {sizeof ranks, *(int *)rank, RANKS, rank, NULL, broadcast, gather};
    mgpu_comm *comm;
    check(mgpu_comm_create(device, &ranks, NULL, &comm));
    mgpu_model *model = create_model(device);
    float *x = zeros(device), *y = zeros(device);

    check(mgpu_comm_all_reduce_mean(comm, x, FLOATS));
    check(mgpu_model_predict(model, mgpu_matrix_packed(x, MGPU_F32, ROWS, (int64_t)SIDE * SIDE),
                             mgpu_matrix_packed(y, MGPU_F32, ROWS, 4)));
    check(mgpu_comm_wait(comm));

    mgpu_model_destroy(model);
    mgpu_comm_destroy(comm);
    mgpu_device_destroy(device);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    layers = argv[1];
    precision = strcmp(argv[2], "tf32") == 0 ? MGPU_PRECISION_TF32 : MGPU_PRECISION_FP32;
    int numbers[RANKS] = {0, 1};
    pthread_t other;
    pthread_barrier_init(&barrier, NULL, RANKS);
    pthread_create(&other, NULL, run, &numbers[1]);
    run(&numbers[0]);
    return pthread_join(other, NULL);
}
