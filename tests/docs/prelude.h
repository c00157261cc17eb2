/* What the manual's fragments of C and CUDA take for granted. Each becomes the body of example().
 */
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

enum { rows = 16, in = 784, out = 10, ld = 24, steps = 3, step = 0 };

static mgpu_device *device;
static mgpu_model *model;
static mgpu_dataset *data, *validation_set, *test_set;
static mgpu_trainer *trainer;
static mgpu_matrix inputs, labels, outputs; /* that suit the model */
static float *x, *w, *bias, *y;             /* zeros, with room for any array of an example */
static double *u, *tau;                     /* the same */

#ifdef __CUDACC__
static cudaStream_t stream;

static __global__ void advance(float *fields) {
    fields[threadIdx.x] += 1;
}
#else
static void *stream;

static void advance(double *fields, void *on) {
    (void)on;
    fields[0] += 1;
}
#endif

static mgpu_matrix row_of(mgpu_matrix m, int64_t row) {
    return mgpu_matrix_packed((float *)m.data + row * m.row_stride, m.type, 1, m.cols);
}

/* The test puts this around each call that gives a status, as a fragment leaves that out. */
static mgpu_status checked(const char *call, mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s: %s\n", call, mgpu_last_error());
        exit(1);
    }
    return status;
}
#include "checked_calls.h"

static void *zeros(void) {
    static const char source[1 << 20] = {0};
    void *memory;
    mgpu_device_alloc(device, sizeof source, &memory);
    mgpu_device_copy(device, memory, source, sizeof source);
    return memory;
}

static void set_up(void) {
    mgpu_device_create(NULL, &device);
    x = (float *)zeros(), w = (float *)zeros(), bias = (float *)zeros(), y = (float *)zeros();
    u = (double *)zeros(), tau = (double *)zeros();
    inputs = mgpu_matrix_packed(x, MGPU_F32, rows, in);
    labels = mgpu_matrix_packed(zeros(), MGPU_I32, rows, 1);
    outputs = mgpu_matrix_packed(y, MGPU_F32, rows, out);
    mgpu_model_create(device, in, out, NULL, &model);
    mgpu_dataset_create(device, inputs, labels, NULL, &data);
    mgpu_dataset_create(device, inputs, labels, NULL, &validation_set);
    mgpu_dataset_create(device, inputs, labels, NULL, &test_set);
    mgpu_trainer_create(model, data, NULL, &trainer);
}

static void tear_down(void) {
    mgpu_trainer_destroy(trainer);
    mgpu_dataset_destroy(test_set);
    mgpu_dataset_destroy(validation_set);
    mgpu_dataset_destroy(data);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
}

static int example(void);

int main(void) {
#ifdef MPI_VERSION
    MPI_Init(NULL, NULL);
#endif
#ifdef __CUDACC__
    cudaStreamCreate(&stream);
#endif
    set_up();
    int status = example();
    tear_down();
#ifdef __CUDACC__
    status |= cudaStreamDestroy(stream) | cudaGetLastError();
#endif
#ifdef MPI_VERSION
    MPI_Finalize();
#endif
    return status;
}
