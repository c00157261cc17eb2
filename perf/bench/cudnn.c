/* cuDNN's softmax, ReLU and dropout as baselines, through its legacy calls. */
#include "perf/bench/baselines.h"

#if MGPU_HAVE_CUDNN

#include "host/device/cuda/cudnn/api.h"
#include "host/device/cuda/library.h"
#include "host/device/cuda/state.h"

#define FUNCTIONS(X)                                                                               \
    X(GetErrorString)                                                                              \
    X(Create)                                                                                      \
    X(Destroy)                                                                                     \
    X(SetStream)                                                                                   \
    X(CreateTensorDescriptor)                                                                      \
    X(SetTensor4dDescriptor)                                                                       \
    X(DestroyTensorDescriptor)                                                                     \
    X(SoftmaxForward)                                                                              \
    X(CreateActivationDescriptor)                                                                  \
    X(SetActivationDescriptor)                                                                     \
    X(DestroyActivationDescriptor)                                                                 \
    X(ActivationForward)                                                                           \
    X(CreateDropoutDescriptor)                                                                     \
    X(DropoutGetStatesSize)                                                                        \
    X(DropoutGetReserveSpaceSize)                                                                  \
    X(SetDropoutDescriptor)                                                                        \
    X(DestroyDropoutDescriptor)                                                                    \
    X(DropoutForward)

typedef struct job {
#define DECLARE(name) __typeof__(cudnn##name) *name; // NOLINT(bugprone-macro-parentheses)
    FUNCTIONS(DECLARE)
#undef DECLARE
    mgpu_cudnn_api api; /* for its library */
    bench_cudnn_operation operation;
    mgpu_matrix x, y;
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t tensor;
    cudnnActivationDescriptor_t relu;
    cudnnDropoutDescriptor_t dropout;
    void *mask;
    size_t mask_bytes;
} job;

static mgpu_status check(const job *j, cudnnStatus_t status, const char *name) {
    if (status == CUDNN_STATUS_SUCCESS)
        return MGPU_OK;
    cudaGetLastError();
    return MGPU_FAIL(MGPU_ERROR_DEVICE, "cudnn%s gave %s", name, j->GetErrorString(status));
}

#define CALL(name, ...) check(j, j->name(__VA_ARGS__), #name)

static mgpu_status load(job *j) {
    MGPU_TRY(mgpu_cudnn_load(&j->api));
#define ENTRY(name) {"cudnn" #name, &j->name},
    const mgpu_library_function functions[] = {FUNCTIONS(ENTRY){0}};
#undef ENTRY
    const char *lacking = mgpu_library_find(j->api.library, functions);
    return lacking ? MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "it lacks %s", lacking) : MGPU_OK;
}

static mgpu_status describe_dropout(bench_row *row, job *j) {
    size_t state_bytes;
    MGPU_TRY(CALL(CreateDropoutDescriptor, &j->dropout));
    MGPU_TRY(CALL(DropoutGetStatesSize, j->handle, &state_bytes));
    MGPU_TRY(CALL(DropoutGetReserveSpaceSize, j->tensor, &j->mask_bytes));
    j->mask = mgpu_bench_alloc(row, (int64_t)j->mask_bytes);
    return CALL(SetDropoutDescriptor, j->dropout, j->handle, 0.5f,
                mgpu_bench_alloc(row, (int64_t)state_bytes), state_bytes, 0);
}

static mgpu_status describe(bench_row *row, job *j) {
    MGPU_TRY(CALL(Create, &j->handle));
    MGPU_TRY(CALL(SetStream, j->handle, mgpu_cuda_state_of(row->device)->launch.stream));
    MGPU_TRY(CALL(CreateTensorDescriptor, &j->tensor));
    MGPU_TRY(CALL(SetTensor4dDescriptor, j->tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT,
                  (int)j->x.rows, (int)j->x.cols, 1, 1));
    if (j->operation == BENCH_CUDNN_SOFTMAX)
        return MGPU_OK;
    if (j->operation == BENCH_CUDNN_DROPOUT)
        return describe_dropout(row, j);
    MGPU_TRY(CALL(CreateActivationDescriptor, &j->relu));
    return CALL(SetActivationDescriptor, j->relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0.0);
}

static mgpu_status run(const job *j) {
    const float one = 1, zero = 0;
    if (j->operation == BENCH_CUDNN_SOFTMAX)
        return CALL(SoftmaxForward, j->handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE,
                    &one, j->tensor, j->x.data, &zero, j->tensor, j->y.data);
    if (j->operation == BENCH_CUDNN_RELU)
        return CALL(ActivationForward, j->handle, j->relu, &one, j->tensor, j->x.data, &zero,
                    j->tensor, j->y.data);
    return CALL(DropoutForward, j->handle, j->dropout, j->tensor, j->x.data, j->tensor, j->y.data,
                j->mask, j->mask_bytes);
}

static void repeat(void *context, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(run(context));
}

static void release(job *j) {
    if (j->dropout)
        j->DestroyDropoutDescriptor(j->dropout);
    if (j->relu)
        j->DestroyActivationDescriptor(j->relu);
    if (j->tensor)
        j->DestroyTensorDescriptor(j->tensor);
    if (j->handle)
        j->Destroy(j->handle);
}

void mgpu_bench_cudnn(bench_row *row, bench_cudnn_operation operation, mgpu_matrix x,
                      mgpu_matrix y) {
    row->baseline.name = "cuDNN";
    job j = {.operation = operation, .x = x, .y = y};
    if (row->settings->simulated)
        mgpu_bench_excuse(&row->baseline, "it needs a real GPU");
    else if (load(&j) != MGPU_OK || describe(row, &j) != MGPU_OK || run(&j) != MGPU_OK)
        mgpu_bench_excuse(&row->baseline, mgpu_last_error());
    else
        row->baseline.time = mgpu_bench_time(row, repeat, &j);
    release(&j);
}

#else

void mgpu_bench_cudnn(bench_row *row, bench_cudnn_operation operation, mgpu_matrix x,
                      mgpu_matrix y) {
    (void)operation, (void)x, (void)y;
    row->baseline.name = "cuDNN";
    mgpu_bench_excuse(&row->baseline, "this build had no cudnn.h");
}

#endif
