/* A device's cuBLASLt handle, and the algorithms that it has chosen. They come from the library's
 * heuristic, never from timing, so that a run repeats its bits. The heuristic is slow, and a
 * solver's row count changes at every step, so it is asked about the planned rows, whatever a call
 * has. In inference one algorithm serves a layer for any rows, and may not split k. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "host/device/cuda/cublaslt/api.h"
#include "host/device/cuda/cublaslt/cublaslt.h"

enum { KEPT_CHOICES = 256, CANDIDATES = 4 };

typedef struct choice {
    mgpu_blaslt_form form;
    bool found;
    cublasLtMatmulAlgo_t algorithm;
} choice;

typedef struct mgpu_blaslt {
    const mgpu_device *device;
    mgpu_blaslt_api api;
    cublasLtHandle_t handle;
    int64_t choices_made;
    choice choices[KEPT_CHOICES]; /* a ring; a form that drops out gets the same answer again */
} mgpu_blaslt;

/* Also takes a failure off the runtime's last error. */
static mgpu_status check(const mgpu_blaslt *lt, cublasStatus_t status, const char *what) {
    if (status != CUBLAS_STATUS_SUCCESS)
        cudaGetLastError();
    return mgpu_blaslt_check(&lt->api, status, what);
}

static mgpu_status make_handle(const mgpu_device *device, mgpu_blaslt *lt) {
    lt->device = device;
    MGPU_TRY(mgpu_cuda_before_loading(device));
    MGPU_TRY(mgpu_blaslt_load(&lt->api));
    return check(lt, lt->api.Create(&lt->handle), "making a handle");
}

static mgpu_status start(const mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    mgpu_blaslt *lt = calloc(1, sizeof *lt);
    const mgpu_status status = lt ? make_handle(device, lt) : MGPU_OUT_OF_MEMORY("cuBLASLt");
    if (status == MGPU_OK)
        state->blaslt = lt;
    else
        free(lt);
    return status;
}

static mgpu_status start_on(const mgpu_device *device) {
    MGPU_RETURN_SHIELDED(device, start(device));
}

/* A failure is final, so that a device never changes the way that it does a GEMM. */
const char *mgpu_blaslt_open(const mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (!state->blaslt && !*state->why_no_blaslt && start_on(device) != MGPU_OK) {
        snprintf(state->why_no_blaslt, sizeof state->why_no_blaslt, "%s", mgpu_last_error());
        mgpu_log(&device->logger, MGPU_LOG_WARNING, "%s; without it, large layers are slower",
                 state->why_no_blaslt);
    }
    return *state->why_no_blaslt ? state->why_no_blaslt : NULL;
}

void mgpu_blaslt_close(const mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    mgpu_blaslt *lt = state->blaslt;
    if (!lt)
        return;
    lt->api.Destroy(lt->handle);
    free(lt);
    state->blaslt = NULL;
}

/* INVALID_VALUE also stands for a combination that is impossible, as an epilogue may be with some
 * types. The plain GEMM is tried next, and that shows any mistake of ours. */
static bool is_refusal(cublasStatus_t status, const mgpu_blaslt_form *form) {
    return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
           (status == CUBLAS_STATUS_INVALID_VALUE && form->epilogue != CUBLASLT_EPILOGUE_DEFAULT);
}

/* Whether an algorithm that was chosen for other rows can do this GEMM. */
static bool serves(const mgpu_blaslt *lt, const mgpu_blaslt_descriptors *d, size_t workspace_bytes,
                   const choice *c) {
    cublasLtMatmulHeuristicResult_t result = {0};
    return lt->api.MatmulAlgoCheck(lt->handle, d->operation, d->a, d->b, d->d, d->d, &c->algorithm,
                                   &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= workspace_bytes;
}

/* Tries one row, an odd few, and more than a pass has by default. */
static bool serves_any_rows(const mgpu_blaslt *lt, const mgpu_blaslt_gemm *g,
                            size_t workspace_bytes, const choice *c) {
    static const int64_t counts[] = {1, 3, (1 << 17) + 1};
    bool all = true;
    for (size_t i = 0; all && i < sizeof counts / sizeof *counts; i++) {
        const mgpu_blaslt_form form = mgpu_blaslt_form_with_rows(c->form, counts[i]);
        mgpu_blaslt_descriptors d = {0};
        all = mgpu_blaslt_describe(&lt->api, g, &form, &d) == CUBLAS_STATUS_SUCCESS &&
              serves(lt, &d, workspace_bytes, c);
        mgpu_blaslt_release(&lt->api, &d);
    }
    return all;
}

/* "None" comes as a status, as a count of 0, or as candidates whose own state is a failure. */
static mgpu_status ask_heuristic(const mgpu_blaslt *lt, const mgpu_blaslt_gemm *g,
                                 size_t workspace_bytes, mgpu_blaslt_descriptors *d, choice *c) {
    MGPU_TRY(check(lt, mgpu_blaslt_describe(&lt->api, g, &c->form, d), "describing a GEMM"));
    MGPU_TRY(check(lt, mgpu_blaslt_prefer(&lt->api, &c->form, workspace_bytes, d),
                   "describing a preference"));
    cublasLtMatmulHeuristicResult_t candidates[CANDIDATES];
    int count = 0;
    MGPU_TRY(mgpu_cuda_before_loading(lt->device)); /* the algorithm's first launch comes next */
    const cublasStatus_t status =
        lt->api.MatmulAlgoGetHeuristic(lt->handle, d->operation, d->a, d->b, d->d, d->d,
                                       d->preference, CANDIDATES, candidates, &count);
    if (is_refusal(status, &c->form))
        return MGPU_OK;
    MGPU_TRY(check(lt, status, "choosing an algorithm (MGPU_NO_CUBLASLT=1 does without)"));
    for (int i = 0; i < count && !c->found; i++) {
        c->algorithm = candidates[i].algo;
        c->found =
            candidates[i].state == CUBLAS_STATUS_SUCCESS &&
            candidates[i].workspaceSize <= workspace_bytes &&
            (!g->gemm_context.independent_rows || serves_any_rows(lt, g, workspace_bytes, c));
    }
    return MGPU_OK;
}

/* Fills in the choice for its form. */
static mgpu_status choose(mgpu_blaslt *lt, const mgpu_blaslt_gemm *g, size_t workspace_bytes,
                          choice *c) {
    for (int64_t i = 0; i < mgpu_min(lt->choices_made, KEPT_CHOICES); i++) {
        if (memcmp(&lt->choices[i].form, &c->form, sizeof c->form) == 0) {
            *c = lt->choices[i];
            return MGPU_OK;
        }
    }
    mgpu_blaslt_descriptors planned = {0};
    const mgpu_status status = ask_heuristic(lt, g, workspace_bytes, &planned, c);
    mgpu_blaslt_release(&lt->api, &planned);
    if (status == MGPU_OK)
        lt->choices[lt->choices_made++ % KEPT_CHOICES] = *c;
    return status;
}

/* Another way to do the GEMM would give these rows other bits than they get in other calls. */
static mgpu_status decline_rows(const mgpu_blaslt_gemm *g, choice *c) {
    c->found = false;
    if (!g->gemm_context.independent_rows)
        return MGPU_OK;
    return MGPU_FAIL(
        MGPU_ERROR_UNSUPPORTED,
        "cuBLASLt's algorithm for a layer of %" PRId64 " by %" PRId64 " refuses %" PRId64
        " rows, and another would round differently; set a smaller inference_batch_size, "
        "use fp32, or use bf16 with MGPU_NO_CUBLASLT=1",
        g->right.rows, g->right.cols, g->left.rows);
}

static mgpu_status multiply(mgpu_device *device, const mgpu_blaslt_gemm *g,
                            const mgpu_blaslt_form *form, mgpu_blaslt_descriptors *d, choice *c) {
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    mgpu_blaslt *lt = state->blaslt;
    const size_t workspace_bytes = (size_t)mgpu_blaslt_workspace_bytes(device);
    c->form = mgpu_blaslt_planned_form(g, *form);
    MGPU_TRY(choose(lt, g, workspace_bytes, c));
    if (!c->found)
        return MGPU_OK;
    MGPU_TRY(check(lt, mgpu_blaslt_describe(&lt->api, g, form, d), "describing a GEMM"));
    if (memcmp(form, &c->form, sizeof *form) != 0 && !serves(lt, d, workspace_bytes, c))
        return decline_rows(g, c);
    const float alpha = 1, beta = g->accumulate ? 1 : 0;
    const cublasStatus_t status =
        lt->api.Matmul(lt->handle, d->operation, &alpha, g->right.data, d->a, g->left.data, d->b,
                       &beta, g->result.data, d->d, g->result.data, d->d, &c->algorithm,
                       g->gemm_context.workspace, workspace_bytes, state->launch.stream);
    if (is_refusal(status, &c->form)) /* after all, and with nothing launched */
        return decline_rows(g, c);
    return check(lt, status, "a GEMM (MGPU_NO_CUBLASLT=1 does without)");
}

static mgpu_status attempt(mgpu_device *device, const mgpu_blaslt_gemm *gemm, bool *done) {
    choice c = {0};
    mgpu_blaslt_descriptors descriptors = {0};
    mgpu_blaslt_form form;
    const mgpu_status status = mgpu_blaslt_form_of(gemm, &form)
                                   ? multiply(device, gemm, &form, &descriptors, &c)
                                   : MGPU_OK;
    mgpu_blaslt_release(&mgpu_cuda_state_of(device)->blaslt->api, &descriptors);
    *done = c.found;
    return status;
}

mgpu_status mgpu_blaslt_multiply(mgpu_device *device, const mgpu_blaslt_gemm *gemm, bool *done) {
    MGPU_RETURN_SHIELDED(device, attempt(device, gemm, done));
}
