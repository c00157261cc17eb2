/* Who does a dense layer's GEMMs on a GPU. In order of preference: cuBLASLt with the rest of the
 * operation in its epilogue; cuBLASLt and then a pass of ours; our own kernel. */
#include "host/core/sizes.h"
#include "host/device/cuda/cublaslt/cublaslt.h"

static const mgpu_cuda *gpu_of(const mgpu_device *device) {
    return &mgpu_cuda_state_of(device)->launch;
}

/* Narrower layers are bound by memory, where our kernels' fusion counts for more. And a GEMM
 * with too few tiles of 128 x 128 x 128 to fill the GPU is over in microseconds. */
enum { LARGE_WIDTH = 256, LARGE_WORK_A_BLOCK = 128 * 128 * 128 };

/* In training our kernels have no tf32, so there as many weights in a narrower shape will do. */
static bool is_large(const mgpu_device *device, mgpu_dense_job job) {
    const int64_t weights = mgpu_size_mul(job.in, job.out);
    const int64_t least =
        job.precision == MGPU_PRECISION_TF32 ? MGPU_LEAST_TF32_WIDTH : LARGE_WIDTH;
    return mgpu_min(job.in, job.out) >= least && weights >= (int64_t)LARGE_WIDTH * LARGE_WIDTH &&
           mgpu_size_mul(job.rows, weights) >=
               (int64_t)LARGE_WORK_A_BLOCK * mgpu_cuda_enough_blocks(gpu_of(device));
}

/* With this many inputs, a pass over the outputs costs less than cuBLASLt's tensor-core kernels
 * should save. */
enum { INPUTS_WORTH_A_PASS = 1024 };

/* The rows play no part here, so a single one gets the algorithm of a tall batch. In fp32 such a
 * tile takes many times as long as our small one, and gains little on a tall batch. An activation
 * needs a pass of ours; see forward_fused. */
static bool suits_inference(mgpu_dense_job job) {
    return job.precision != MGPU_PRECISION_FP32 && job.out >= LARGE_WIDTH &&
           job.in >= (job.has_activation ? INPUTS_WORTH_A_PASS : LARGE_WIDTH);
}

static bool suits_blaslt(const mgpu_device *device, mgpu_dense_job job) {
    return job.independent_rows ? suits_inference(job) : is_large(device, job);
}

mgpu_dense_needs mgpu_cuda_dense_needs(const mgpu_device *device, mgpu_dense_job job) {
    if (!suits_blaslt(device, job) || mgpu_blaslt_open(device))
        return (mgpu_dense_needs){0};
    return (mgpu_dense_needs){.workspace_bytes = mgpu_blaslt_workspace_bytes(device),
                              .input_mask_bytes =
                                  mgpu_size_mul(job.rows, mgpu_blaslt_mask_ld(job.in) / 8),
                              .plain_input = true};
}

/* `w` has the shape of the weights. */
static mgpu_dense_job job_of(mgpu_gemm_context gemm_context, int64_t rows, mgpu_matrix w) {
    const mgpu_precision of_floats = gemm_context.tf32 ? MGPU_PRECISION_TF32 : MGPU_PRECISION_FP32;
    return (mgpu_dense_job){.rows = rows,
                            .in = w.rows,
                            .out = w.cols,
                            .precision = w.type == MGPU_BF16 ? MGPU_PRECISION_BF16 : of_floats,
                            .independent_rows = gemm_context.independent_rows};
}

/* Layers share a workspace, so there may be one where dense_needs found no cuBLASLt. */
static bool may_use_blaslt(const mgpu_device *device, const void *workspace, mgpu_dense_job job) {
    return workspace && mgpu_cuda_state_of(device)->blaslt && suits_blaslt(device, job);
}

/* False if the batch is more than a matrix. */
static bool as_matrix(const mgpu_rows *batch, int64_t rows, mgpu_matrix *matrix) {
    *matrix = batch->source;
    matrix->rows = rows;
    return !batch->index && !batch->first.offset && batch->first.value == 0 && batch->scale == 1;
}

#define LAUNCH(name, args)                                                                         \
    mgpu_cuda_check(mgpu_cuda_##name(gpu_of(device), args), "launching " #name)

static mgpu_status attempt(mgpu_device *device, mgpu_blaslt_gemm gemm, mgpu_epilogue epilogue,
                           bool *done) {
    gemm.epilogue = epilogue;
    return mgpu_blaslt_multiply(device, &gemm, done);
}

static bool is_identity(const mgpu_nonlinearity *f) {
    return f->activation == MGPU_ACTIVATION_NONE && !f->dropout;
}

static bool is_plain_relu(const mgpu_nonlinearity *f) {
    return f->activation == MGPU_ACTIVATION_RELU && !f->dropout;
}

/* cuBLASLt's ReLU may turn a NaN of x into 0. Only a pass that has a mask can afford that: the
 * finite check on its dw will see the NaN. Dropout and the other activations need a pass of ours
 * anyway, which then adds the bias too. cuBLASLt has a GELU, but only the approximation by tanh. */
static mgpu_status forward_fused(mgpu_device *device, const mgpu_dense_forward_args *args,
                                 mgpu_blaslt_gemm gemm, bool *done) {
    if (is_identity(&args->after))
        return attempt(device, gemm, args->bias ? MGPU_EPILOGUE_BIAS : MGPU_EPILOGUE_NONE, done);
    if (!is_plain_relu(&args->after) || !args->mask)
        return MGPU_OK;
    if (args->mask->bits && mgpu_cuda_state_of(device)->backward_epilogues) {
        gemm.mask = args->mask->bits;
        MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_BIAS_RELU_MASK, done));
        args->mask->written = *done;
    }
    return *done ? MGPU_OK : attempt(device, gemm, MGPU_EPILOGUE_BIAS_RELU, done);
}

static mgpu_status forward(mgpu_device *device, const mgpu_dense_forward_args *args, bool *done) {
    mgpu_blaslt_gemm gemm = {.right = args->w,
                             .result = args->y,
                             .vector = args->y.type == MGPU_BF16 ? args->bias_bf16 : args->bias,
                             .accumulate = args->accumulate,
                             .gemm_context = args->gemm_context};
    if (!as_matrix(&args->x, args->y.rows, &gemm.left) ||
        (args->accumulate && !is_identity(&args->after)))
        return MGPU_OK;
    MGPU_TRY(forward_fused(device, args, gemm, done));
    if (*done)
        return MGPU_OK;
    mgpu_activation_forward_args rest = {args->y, args->bias, args->after, args->y};
    if (is_plain_relu(&args->after)) /* so that the sum is rounded once, as with the ReLU fused */
        MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_BIAS, done));
    if (*done)
        rest.bias = NULL;
    else
        MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_NONE, done));
    return *done ? LAUNCH(activation_forward, &rest) : MGPU_OK;
}

/* The GEMM goes to the pre-activation, and a pass of ours from there to y. */
static mgpu_status forward_saving(mgpu_device *device, const mgpu_dense_forward_args *args,
                                  bool *done) {
    if (args->accumulate || args->pre_activation.type != args->y.type)
        return MGPU_OK;
    mgpu_dense_forward_args linear = *args;
    linear.after = (mgpu_nonlinearity){0};
    linear.y = args->pre_activation;
    MGPU_TRY(forward(device, &linear, done));
    const mgpu_activation_forward_args rest = {linear.y, NULL, args->after, args->y};
    return *done ? LAUNCH(activation_forward, &rest) : MGPU_OK;
}

mgpu_status mgpu_cuda_dispatch_dense_forward(mgpu_device *device,
                                             const mgpu_dense_forward_args *args) {
    bool done = false;
    if (args->mask)
        args->mask->written = false;
    mgpu_dense_job job = job_of(args->gemm_context, args->y.rows, args->w);
    job.has_activation = args->after.activation != MGPU_ACTIVATION_NONE;
    if (may_use_blaslt(device, args->gemm_context.workspace, job))
        MGPU_TRY(args->pre_activation.data ? forward_saving(device, args, &done)
                                           : forward(device, args, &done));
    return done ? MGPU_OK : LAUNCH(dense_forward, args);
}

static mgpu_status backward_input(mgpu_device *device, const mgpu_dense_backward_input_args *args,
                                  bool *done) {
    mgpu_blaslt_gemm gemm = {.left = args->dy,
                             .right = mgpu_matrix_transposed(args->w),
                             .result = args->dx,
                             .accumulate = args->accumulate,
                             .gemm_context = args->gemm_context};
    if (is_identity(&args->before))
        return attempt(device, gemm, MGPU_EPILOGUE_NONE, done);
    if (args->accumulate)
        return MGPU_OK;
    if (args->mask && args->mask->written) {
        gemm.mask = args->mask->bits;
        MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_APPLY_MASK, done));
        if (*done)
            return MGPU_OK;
    }
    MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_NONE, done));
    const mgpu_activation_backward_args rest = {args->x, args->dx, args->before, args->dx};
    return *done ? LAUNCH(activation_backward, &rest) : MGPU_OK;
}

mgpu_status mgpu_cuda_dispatch_dense_backward_input(mgpu_device *device,
                                                    const mgpu_dense_backward_input_args *args) {
    bool done = false;
    const mgpu_dense_job job = job_of(args->gemm_context, args->dy.rows, args->w);
    if (may_use_blaslt(device, args->gemm_context.workspace, job))
        MGPU_TRY(backward_input(device, args, &done));
    return done ? MGPU_OK : LAUNCH(dense_backward_input, args);
}

/* Our kernel, for a layer with no inputs. That is split further than the scratch was sized for, so
 * the partial sums go in the workspace. */
static mgpu_status bias_gradient(mgpu_device *device, mgpu_dense_backward_weights_args args) {
    args.x = mgpu_rows_of(mgpu_matrix_packed(NULL, args.dy.type, args.dy.rows, 0));
    args.dw = mgpu_matrix_packed(NULL, MGPU_F32, 0, args.dy.cols);
    const int64_t bytes =
        mgpu_cuda_dense_scratch_size(gpu_of(device), args.dy.rows, 0, args.dy.cols);
    args.scratch =
        bytes <= mgpu_blaslt_workspace_bytes(device) ? args.gemm_context.workspace : NULL;
    return LAUNCH(dense_backward_weights, &args);
}

/* cuBLASLt's result is row-major, so a dw that is stored as [out, in] is found as dy^T x. */
static mgpu_status backward_weights(mgpu_device *device,
                                    const mgpu_dense_backward_weights_args *args, bool *done) {
    mgpu_matrix x;
    if (!as_matrix(&args->x, args->dy.rows, &x))
        return MGPU_OK;
    const bool row_major = args->dw.col_stride == 1;
    const mgpu_blaslt_gemm gemm = {.left = mgpu_matrix_transposed(row_major ? x : args->dy),
                                   .right = row_major ? args->dy : x,
                                   .result =
                                       row_major ? args->dw : mgpu_matrix_transposed(args->dw),
                                   .vector = args->dbias,
                                   .sums_batch = true,
                                   .accumulate = args->accumulate,
                                   .gemm_context = args->gemm_context};
    if (args->dbias && mgpu_cuda_state_of(device)->backward_epilogues)
        MGPU_TRY(attempt(device, gemm, row_major ? MGPU_EPILOGUE_SUM_RIGHT : MGPU_EPILOGUE_SUM_LEFT,
                         done));
    if (*done)
        return MGPU_OK;
    MGPU_TRY(attempt(device, gemm, MGPU_EPILOGUE_NONE, done));
    return *done && args->dbias ? bias_gradient(device, *args) : MGPU_OK;
}

mgpu_status
mgpu_cuda_dispatch_dense_backward_weights(mgpu_device *device,
                                          const mgpu_dense_backward_weights_args *args) {
    bool done = false;
    const mgpu_dense_job job = job_of(args->gemm_context, args->dy.rows, args->dw);
    if (may_use_blaslt(device, args->gemm_context.workspace, job))
        MGPU_TRY(backward_weights(device, args, &done));
    return done ? LAUNCH(check_finite, args) : LAUNCH(dense_backward_weights, args);
}
