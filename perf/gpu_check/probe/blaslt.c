/* Which epilogues cuBLASLt has, and what it does at some corners that its manual leaves open. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "host/device/cuda/cublaslt/api.h"
#include "host/device/cuda/cublaslt/cublaslt.h"
#include "perf/gpu_check/probe/probe.h"

enum { ROWS = 256, WIDEST = 1024, BYTES = 4 * WIDEST * WIDEST };

/* Zeros, each enough for any product here. */
typedef struct arrays {
    mgpu_device *device;
    void *left, *right, *result, *vector, *mask, *workspace;
} arrays;

typedef struct types {
    const char *name;
    mgpu_dtype factors, result;
    bool tf32;
} types;

static const types type_rows[] = {{"fp32", MGPU_F32, MGPU_F32, false},
                                  {"tf32", MGPU_F32, MGPU_F32, true},
                                  {"bf16 to fp32", MGPU_BF16, MGPU_F32, false},
                                  {"bf16 to bf16", MGPU_BF16, MGPU_BF16, false}};

/* In the order of mgpu_epilogue. */
static const char *const epilogues[] = {"DEFAULT", "BIAS",   "RELU_BIAS", "RELU_AUX_BIAS",
                                        "DRELU",   "BGRADA", "BGRADB"};

static mgpu_matrix padded(void *data, mgpu_dtype type, int64_t rows, int64_t cols) {
    return mgpu_matrix_strided(data, type, rows, cols, (cols + 7) / 8 * 8);
}

/* Of a square layer, transposed as in the pass that uses the epilogue. */
static mgpu_blaslt_gemm product_for(const arrays *a, const types *t, mgpu_epilogue epilogue,
                                    int64_t width) {
    const bool sums = epilogue == MGPU_EPILOGUE_SUM_RIGHT || epilogue == MGPU_EPILOGUE_SUM_LEFT;
    const mgpu_matrix left = padded(a->left, t->factors, ROWS, width);
    const mgpu_matrix right = padded(a->right, t->factors, sums ? ROWS : width, width);
    return (mgpu_blaslt_gemm){
        .left = sums ? mgpu_matrix_transposed(left) : left,
        .right = epilogue == MGPU_EPILOGUE_APPLY_MASK ? mgpu_matrix_transposed(right) : right,
        .result = padded(a->result, t->result, sums ? width : ROWS, width),
        .epilogue = epilogue,
        .vector = a->vector,
        .mask = a->mask,
        .gemm_context = {.workspace = a->workspace, .tf32 = t->tf32}};
}

static mgpu_status survey_types(const arrays *a, const types *t) {
    const int64_t widths[] = {10, 100, WIDEST};
    for (size_t w = 0; w < sizeof widths / sizeof *widths; w++) {
        printf("%-12s width %4" PRId64 " has no algorithm for:", t->name, widths[w]);
        for (size_t e = 0; e < sizeof epilogues / sizeof *epilogues; e++) {
            const mgpu_blaslt_gemm product = product_for(a, t, (mgpu_epilogue)e, widths[w]);
            bool done;
            if (mgpu_blaslt_multiply(a->device, &product, &done) != MGPU_OK)
                printf(" %s (%s)", epilogues[e], mgpu_last_error());
            else if (!done)
                printf(" %s", epilogues[e]);
        }
        putchar('\n');
        MGPU_TRY(mgpu_device_synchronize(a->device));
    }
    return MGPU_OK;
}

static mgpu_status ask_mask_at_zero(const arrays *a, const types *t) {
    const mgpu_blaslt_gemm product = product_for(a, t, MGPU_EPILOGUE_BIAS_RELU_MASK, 128);
    unsigned char bits = 0x55; /* neither answer, in case it is not written */
    bool done;
    MGPU_TRY(mgpu_device_copy(a->device, a->mask, &bits, 1));
    MGPU_TRY(mgpu_blaslt_multiply(a->device, &product, &done));
    MGPU_TRY(mgpu_device_copy(a->device, &bits, a->mask, 1));
    if (done)
        printf("%-12s ReLU's mask for eight inputs of 0 is 0x%02x; mgpu's kernels give 0x00\n",
               t->name, bits);
    return MGPU_OK;
}

static mgpu_status ask_relu_of_nan(const arrays *a) {
    const mgpu_blaslt_gemm product = product_for(a, &type_rows[0], MGPU_EPILOGUE_BIAS_RELU, 128);
    const float not_a_number = NAN, zero = 0;
    float y = 0;
    bool done;
    MGPU_TRY(mgpu_device_copy(a->device, a->left, &not_a_number, sizeof y));
    MGPU_TRY(mgpu_blaslt_multiply(a->device, &product, &done));
    MGPU_TRY(mgpu_device_copy(a->device, &y, a->result, sizeof y));
    if (done)
        printf("fp32 ReLU of NaN is %g; assumed 0\n", (double)y);
    return mgpu_device_copy(a->device, a->left, &zero, sizeof zero);
}

/* The library never asks for this, so it takes a handle of its own. */
static cublasStatus_t multiply_with_beta_1(const mgpu_blaslt_api *api, cublasLtHandle_t handle,
                                           const arrays *a, mgpu_blaslt_descriptors *d) {
    const mgpu_blaslt_gemm p = product_for(a, &type_rows[0], MGPU_EPILOGUE_SUM_RIGHT, 128);
    const size_t bytes = (size_t)mgpu_blaslt_workspace_bytes(a->device);
    mgpu_blaslt_form form;
    cublasLtMatmulHeuristicResult_t best;
    int count = 0;
    if (!mgpu_blaslt_form_of(&p, &form) || mgpu_blaslt_describe(api, &p, &form, d) ||
        mgpu_blaslt_prefer(api, &form, bytes, d) ||
        api->MatmulAlgoGetHeuristic(handle, d->operation, d->a, d->b, d->d, d->d, d->preference, 1,
                                    &best, &count) ||
        count == 0)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    const float one = 1;
    return api->Matmul(handle, d->operation, &one, a->right, d->a, a->left, d->b, &one, a->result,
                       d->d, a->result, d->d, &best.algo, a->workspace, bytes,
                       mgpu_cuda_state_of(a->device)->launch.stream);
}

static mgpu_status ask_sums_with_beta_1(const mgpu_blaslt_api *api, const arrays *a) {
    float sum = 1;
    cublasLtHandle_t handle;
    MGPU_TRY(mgpu_device_copy(a->device, a->vector, &sum, sizeof sum));
    MGPU_TRY(mgpu_blaslt_check(api, api->Create(&handle), "making a handle"));
    mgpu_blaslt_descriptors descriptors = {0};
    const cublasStatus_t answer = multiply_with_beta_1(api, handle, a, &descriptors);
    const mgpu_status status = mgpu_device_copy(a->device, &sum, a->vector, sizeof sum);
    printf("BGRADA of zeros with beta = 1, onto 1: %s, and leaves %g; assumed 0\n",
           api->GetStatusName(answer), (double)sum);
    mgpu_blaslt_release(api, &descriptors);
    api->Destroy(handle);
    return status;
}

mgpu_status mgpu_probe_blaslt(mgpu_device *device) {
    const char *why_not = mgpu_blaslt_open(device);
    if (why_not)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "%s", why_not);
    arrays a = {.device = device};
    void **buffers[] = {&a.left, &a.right, &a.result, &a.vector, &a.mask};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        MGPU_TRY(mgpu_device_reserve_zeros(device, "a probe", BYTES, buffers[i]));
    MGPU_TRY(mgpu_device_alloc(device, mgpu_blaslt_workspace_bytes(device), &a.workspace));

    const size_t rows = device->info.compute_capability < 80 ? 1 : sizeof type_rows / sizeof(types);
    for (const types *t = type_rows; t < type_rows + rows; t++) {
        MGPU_TRY(survey_types(&a, t));
        MGPU_TRY(ask_mask_at_zero(&a, t));
    }
    MGPU_TRY(ask_relu_of_nan(&a));
    mgpu_blaslt_api api;
    MGPU_TRY(mgpu_blaslt_load(&api));
    return ask_sums_with_beta_1(&api, &a);
}
