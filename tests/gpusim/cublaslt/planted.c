/* gpusim_planted_cublaslt MISTAKE: two correct products but for that one mistake, or "none". The
 * first is a layer with a bias and a ReLU, and the second reads its mask. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "host/device/cuda/cublaslt/api.h"

enum { SIDE = 8, BYTES = 1 << 16 };
enum { A, B, D, BIAS, MASK, WORKSPACE, OTHER, ARRAYS };

static const char *mistake;
static mgpu_blaslt_api lt;
static cublasLtHandle_t handle;
static char *arrays[ARRAYS];

static bool is(const char *name) {
    return strcmp(mistake, name) == 0;
}

static cublasLtMatrixLayout_t layout(bool bf16, uint64_t rows, uint64_t cols, int64_t ld) {
    cublasLtMatrixLayout_t made = NULL;
    lt.MatrixLayoutCreate(&made, bf16 ? CUDA_R_16BF : CUDA_R_32F, rows, cols, ld);
    return made;
}

static cublasLtMatmulDesc_t operation_with(uint32_t epilogue) {
    cublasLtMatmulDesc_t made = NULL;
    lt.MatmulDescCreate(&made, is("tf32") ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                        CUDA_R_32F);
    const void *bias = is("no_bias") ? NULL : arrays[BIAS] + (is("odd_bias") ? 4 : 0);
    const bool other_ld = is("other_mask_ld") && epilogue == CUBLASLT_EPILOGUE_DRELU;
    const int64_t mask_ld = is("mask_ld_in_bytes") ? 16 : other_ld ? 256 : 128;
    lt.MatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    lt.MatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
    lt.MatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &arrays[MASK],
                              sizeof(void *));
    lt.MatmulDescSetAttribute(made, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, &mask_ld,
                              is("attribute_size") ? 4 : sizeof mask_ld);
    return made;
}

static cublasLtMatmulPreference_t preference(void) {
    cublasLtMatmulPreference_t made = NULL;
    const uint64_t bytes = BYTES;
    const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, alignment = 16;
    lt.MatmulPreferenceCreate(&made);
    lt.MatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, 8);
    if (!is("any_reduction"))
        lt.MatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                        &reductions, 4);
    for (unsigned i = 0; i < 4 && !is("default_alignment"); i++)
        lt.MatmulPreferenceSetAttribute(made, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i,
                                        &alignment, 4);
    return made;
}

static void run(const mgpu_blaslt_descriptors *d, const cublasLtMatmulAlgo_t *algorithm,
                char *result, cudaStream_t stream) {
    const float alpha = 1, beta = is("reads_unwritten_c") ? 1 : 0;
    char *workspace = arrays[WORKSPACE] + (is("odd_workspace") ? 16 : 0);
    lt.Matmul(handle, d->operation, &alpha, arrays[A] + (is("overrun") ? BYTES - 16 : 0), d->a,
              is("reads_workspace") ? workspace : arrays[B], d->b, &beta,
              is("unused_c") ? arrays[OTHER] : result, d->d, result, d->d,
              is("no_algorithm") ? NULL : algorithm, workspace, is("small_workspace") ? 16 : BYTES,
              stream);
}

static void product(uint32_t epilogue, char *result, cudaStream_t stream) {
    const uint64_t k = is("drelu_of_one") || is("bgrad_of_one") ? 1 : SIDE;
    mgpu_blaslt_descriptors d = {
        .operation = operation_with(epilogue),
        .a = layout(is("mixed_factors"), SIDE, k, is("short_ld") ? 4 : SIDE),
        .b = layout(false, is("other_k") ? 4 : k, SIDE, SIDE),
        .d = layout(is("fp32_to_bf16"), SIDE, SIDE, SIDE),
        .preference = preference()};
    cublasLtMatmulHeuristicResult_t found = {0};
    int count = 0;
    if (is("other_device"))
        cudaSetDevice(1);
    lt.MatmulAlgoGetHeuristic(handle, d.operation, d.a, d.b, d.d, d.d, d.preference, 1, &found,
                              &count);
    if (is("stale_algorithm")) {
        lt.MatrixLayoutDestroy(d.d);
        d.d = layout(false, SIDE, SIDE, 2 * SIDE);
    }
    run(&d, &found.algo, result, stream);
    if (!is("leaked_descriptor"))
        mgpu_blaslt_release(&lt, &d);
}

static void *first_call_of_a_thread(void *stream) {
    product(CUBLASLT_EPILOGUE_DEFAULT, arrays[D], stream);
    return NULL;
}

static void products(cudaStream_t first, cudaStream_t second) {
    if (is("plan_in_capture") || is("handle_in_capture"))
        cudaStreamBeginCapture(first, cudaStreamCaptureModeThreadLocal);
    cublasLtHandle_t another;
    if (is("handle_in_capture") || is("leaked_handle"))
        lt.Create(&another);
    if (is("bgrad_of_one") || is("bgradb_untransposed"))
        product(is("bgrad_of_one") ? CUBLASLT_EPILOGUE_BGRADA : CUBLASLT_EPILOGUE_BGRADB, arrays[D],
                first);
    pthread_t thread;
    if (is("no_context") && pthread_create(&thread, NULL, first_call_of_a_thread, first) == 0)
        pthread_join(thread, NULL);
    if (is("shared_workspace"))
        product(CUBLASLT_EPILOGUE_DEFAULT, arrays[OTHER], second);
    product(CUBLASLT_EPILOGUE_RELU_AUX_BIAS, is("overlap") ? arrays[B] + 32 : arrays[D], first);
    product(CUBLASLT_EPILOGUE_DRELU, arrays[D], first);
}

int main(int argc, char **argv) {
    if (argc != 2 || mgpu_blaslt_load(&lt) != MGPU_OK || lt.Create(&handle) != 0) {
        fprintf(stderr, "usage: gpusim -- %s MISTAKE\n%s\n", argv[0], mgpu_last_error());
        return 2;
    }
    mistake = argv[1];
    for (int i = 0; i < ARRAYS; i++) {
        cudaMalloc((void **)&arrays[i], BYTES);
        if (i != D)
            cudaMemset(arrays[i], 0, BYTES);
    }
    cudaDeviceSynchronize();
    cudaStream_t streams[2];
    for (int i = 0; i < 2; i++)
        cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking);
    products(streams[0], streams[1]);
    const cudaError_t error = cudaDeviceSynchronize();
    for (int i = 0; i < 2; i++)
        cudaStreamDestroy(streams[i]);
    for (int i = 0; i < ARRAYS; i++)
        cudaFree(arrays[i]);
    lt.Destroy(handle);
    return error == cudaSuccess ? 0 : 1;
}
