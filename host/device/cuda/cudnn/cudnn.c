/* A device's cuDNN handle, and the methods that it has found. They come from the library's
 * heuristic, never from timing, so that a run repeats its bits. */
#include "host/device/cuda/cudnn/cudnn.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct known_form {
    mgpu_cudnn_form form; /* first, so that a form serves as a key */
    int count;
    mgpu_cudnn_method methods[MGPU_CUDNN_MOST_CANDIDATES];
} known_form;

typedef struct mgpu_cudnn {
    mgpu_cudnn_session session;
    void *forms; /* a tree of known_form; none is dropped, since each records what has run */
} mgpu_cudnn;

static void discard(mgpu_cudnn *dnn) {
    mgpu_cudnn_end(&dnn->session);
    tdestroy(dnn->forms, free);
    free(dnn);
}

/* Also takes a failure off the runtime's last error. */
static mgpu_status check(const mgpu_cudnn_session *s, cudnnStatus_t status, const char *what) {
    if (status != CUDNN_STATUS_SUCCESS)
        cudaGetLastError();
    return mgpu_cudnn_check(&s->api, status, what);
}

static mgpu_status start(mgpu_cudnn_session *s) {
    MGPU_TRY(mgpu_cudnn_load(&s->api));
    MGPU_TRY(mgpu_cudnn_make_descriptors(&s->api, &s->descriptors));
    cudnnHandle_t handle = NULL;
    const mgpu_status status = check(s, s->api.Create(&handle), "making a handle");
    s->handle = status == MGPU_OK ? handle : NULL;
    if (status == MGPU_ERROR_DEVICE)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s; " MGPU_INSTALL_CUDNN " in a build that suits this GPU and driver",
                         mgpu_last_error());
    return status;
}

mgpu_status mgpu_cudnn_open(mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (state->cudnn)
        return MGPU_OK;
    MGPU_TRY(mgpu_cuda_before_loading(device));
    mgpu_cudnn *dnn = calloc(1, sizeof *dnn);
    if (!dnn)
        return MGPU_OUT_OF_MEMORY("cuDNN");
    const mgpu_status status = start(&dnn->session);
    if (status == MGPU_OK)
        state->cudnn = dnn;
    else
        discard(dnn);
    return status;
}

void mgpu_cuda_close_spatial(mgpu_device *device) {
    mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    if (state->cudnn)
        discard(state->cudnn);
    state->cudnn = NULL;
}

/* ---- Choosing ---- */

/* A part of the library that is missing says nothing of the algorithm. */
static bool is_unsupported(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
           status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE &&
           status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING;
}

/* Neither Winograd nor FFT. */
static bool is_direct(mgpu_cudnn_pass pass, int algorithm) {
    if (pass == MGPU_CUDNN_FORWARD)
        return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
    if (pass == MGPU_CUDNN_BACKWARD_DATA)
        return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
    return algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
           algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

/* To allow conversion is to let cuDNN round to fp16. And tensor cores would round the transformed
 * images of Winograd or FFT to 10 bits or 8, an error which the inverse transform magnifies. */
static bool is_usable(const mgpu_cudnn_candidate *candidate, const mgpu_cudnn_form *form) {
    if (candidate->status != CUDNN_STATUS_SUCCESS || candidate->determinism != CUDNN_DETERMINISTIC)
        return false;
    if (form->precision == MGPU_PRECISION_FP32)
        return candidate->math == CUDNN_FMA_MATH;
    return candidate->math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION &&
           is_direct(form->pass, candidate->algorithm);
}

/* The size in the heuristic's list is not the one that the call is checked against. */
static mgpu_status add_method(const mgpu_cudnn_session *s, const mgpu_cudnn_candidate *candidate,
                              known_form *known) {
    size_t bytes = 0;
    MGPU_TRY(check(s, s->api.SetConvolutionMathType(s->descriptors.convolution, candidate->math),
                   "setting a math type"));
    const cudnnStatus_t status =
        mgpu_cudnn_ask_workspace(s, known->form.pass, candidate->algorithm, &bytes);
    if (is_unsupported(status))
        return MGPU_OK;
    MGPU_TRY(check(s, status, "sizing a workspace"));
    if (bytes <= INT64_MAX)
        known->methods[known->count++] = (mgpu_cudnn_method){candidate->algorithm, candidate->math,
                                                             (int64_t)bytes, false, false};
    return MGPU_OK;
}

/* "None" comes as a status, as an empty list, or as a list of candidates that cannot be used. */
static mgpu_status find_methods(const mgpu_cudnn_session *s, known_form *known) {
    MGPU_TRY(mgpu_cudnn_describe(&s->api, &known->form, &s->descriptors));
    if (mgpu_cudnn_pools(&known->form)) {
        known->count = 1;
        return MGPU_OK;
    }
    mgpu_cudnn_candidates candidates;
    const cudnnStatus_t status = mgpu_cudnn_find_candidates(s, known->form.pass, &candidates);
    if (is_unsupported(status))
        return MGPU_OK;
    MGPU_TRY(check(s, status, "choosing an algorithm"));
    for (int i = 0; i < candidates.count; i++)
        if (is_usable(&candidates.list[i], &known->form))
            MGPU_TRY(add_method(s, &candidates.list[i], known));
    /* An algorithm with no use for tensor cores may be listed under the default math, whatever was
     * asked for. The query for its workspace tells whether it also runs without them. */
    for (int i = 0; i < candidates.count && known->count == 0; i++) {
        mgpu_cudnn_candidate exact = candidates.list[i];
        exact.math = CUDNN_FMA_MATH;
        if (candidates.list[i].math == CUDNN_DEFAULT_MATH && is_usable(&exact, &known->form))
            MGPU_TRY(add_method(s, &exact, known));
    }
    return MGPU_OK;
}

static int compare_forms(const void *a, const void *b) {
    return memcmp(a, b, sizeof(mgpu_cudnn_form));
}

static mgpu_status learn(mgpu_cudnn *dnn, const mgpu_cudnn_form *form, known_form **learnt) {
    known_form *known = calloc(1, sizeof *known);
    if (!known)
        return MGPU_OUT_OF_MEMORY("cuDNN's algorithms");
    known->form = *form;
    mgpu_status status = find_methods(&dnn->session, known);
    if (status == MGPU_OK && !tsearch(known, &dnn->forms, compare_forms))
        status = MGPU_OUT_OF_MEMORY("cuDNN's algorithms");
    if (status == MGPU_OK)
        *learnt = known;
    else
        free(known);
    return status;
}

mgpu_status mgpu_cudnn_choose(mgpu_device *device, const mgpu_cudnn_form *form,
                              int64_t workspace_bytes, bool planning, mgpu_cudnn_method **method) {
    mgpu_cudnn *dnn = mgpu_cuda_state_of(device)->cudnn;
    known_form *const *node = tfind(form, &dnn->forms, compare_forms);
    known_form *known = node ? *node : NULL;
    if (!known) {
        MGPU_TRY(mgpu_cuda_before_loading(device));
        MGPU_TRY(learn(dnn, form, &known));
    }
    *method = NULL;
    for (int i = 0; i < known->count && !*method; i++)
        if (known->methods[i].workspace_bytes <= workspace_bytes &&
            (planning || !known->methods[i].refused))
            *method = &known->methods[i];
    return MGPU_OK;
}

/* ---- Running ---- */

/* A shape's first call may load modules or compile a kernel, with effects that we cannot see. */
static mgpu_status require_no_capture(cudaStream_t stream) {
    enum cudaStreamCaptureStatus capture;
    MGPU_TRY(mgpu_cuda_check(cudaStreamIsCapturing(stream, &capture), "cudaStreamIsCapturing"));
    MGPU_REQUIRE(capture == cudaStreamCaptureStatusNone,
                 "cuDNN's first call for a shape cannot be captured in a graph; make the same "
                 "call, with as many rows, once before the capture");
    return MGPU_OK;
}

mgpu_status mgpu_cudnn_run(mgpu_device *device, const mgpu_cudnn_form *form,
                           mgpu_cudnn_method *method, const mgpu_cudnn_arrays *arrays) {
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    const mgpu_cudnn_session *s = &state->cudnn->session;
    if (!method->has_run) {
        MGPU_TRY(require_no_capture(state->launch.stream));
        MGPU_TRY(mgpu_cuda_before_loading(device));
    }
    MGPU_TRY(check(s, s->api.SetStream(s->handle, state->launch.stream), "setting its stream"));
    MGPU_TRY(mgpu_cudnn_describe(&s->api, form, &s->descriptors));
    if (!mgpu_cudnn_pools(form))
        MGPU_TRY(check(s, s->api.SetConvolutionMathType(s->descriptors.convolution, method->math),
                       "setting a math type"));
    const cudnnStatus_t status =
        mgpu_cudnn_call(s, form->pass, method->algorithm, arrays, (size_t)method->workspace_bytes);
    method->refused = is_unsupported(status) && !method->has_run && !mgpu_cudnn_pools(form);
    if (method->refused)
        return MGPU_OK;
    MGPU_TRY(check(s, status, mgpu_cudnn_pools(form) ? "pooling" : "a convolution"));
    method->has_run = true;
    return MGPU_OK;
}
