/* The public dense operations: check the arguments, then call the back end. */
#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/ops/checks.h"

static const mgpu_dense_options defaults = {.size = sizeof defaults, .input_scale = 1};

void mgpu_dense_options_init(mgpu_dense_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status read_options(const mgpu_dense_options *given, mgpu_dense_options *o) {
    *o = defaults;
    MGPU_TRY(mgpu_options_read(o, given, "mgpu_dense_options"));
    MGPU_TRY(mgpu_count_check("scratch_bytes", o->scratch_bytes));
    return mgpu_scale_check(o->input_scale);
}

static mgpu_status check_factors(const char *name, mgpu_matrix factor, const char *other_name,
                                 mgpu_matrix other) {
    MGPU_REQUIRE((factor.type == MGPU_BF16) == (other.type == MGPU_BF16),
                 "%s is %s and %s is %s, but both or neither must be MGPU_BF16", name,
                 mgpu_dtype_name(factor.type), other_name, mgpu_dtype_name(other.type));
    return MGPU_OK;
}

/* With a row index, x may have any number of rows for it to choose from. */
static mgpu_status batch_from(mgpu_matrix x, int64_t rows, int64_t in, const mgpu_dense_options *o,
                              mgpu_rows *batch) {
    const bool bf16 = x.type == MGPU_BF16;
    MGPU_TRY(mgpu_matrix_check_shape("x", &x, bf16 ? MGPU_ROLE_ACTIVATIONS : MGPU_ROLE_INPUTS,
                                     o->row_index ? x.rows : rows, in));
    MGPU_REQUIRE(x.rows > 0 || rows == 0, "x has no rows for row_index to choose from");
    MGPU_REQUIRE(!bf16 || (!o->row_index && o->input_scale == 1),
                 "x is MGPU_BF16, which takes no row_index or input_scale: apply them with "
                 "mgpu_gather_rows");
    *batch = (mgpu_rows){.source = x, .index = o->row_index, .scale = o->input_scale};
    return MGPU_OK;
}

/* The caller's scratch need only be aligned to 16 bytes, so a workspace may start further in. */
enum { WORKSPACE_ALIGNMENT = 256 };

/* As for fp32 even with allow_tf32: the size query cannot know of that, and it must be the call
 * that loads any library. */
static int64_t bytes_for_workspace(const mgpu_device *device, int64_t rows, int64_t in,
                                   int64_t out) {
    const mgpu_dense_job job = {.rows = rows, .in = in, .out = out};
    const int64_t bytes = device->backend->dense_needs(device, job).workspace_bytes;
    return bytes > 0 ? bytes + WORKSPACE_ALIGNMENT : 0;
}

/* `w` has the shape of the weights. */
static mgpu_status gemm_context_from(const mgpu_device *device, int64_t rows, mgpu_matrix w,
                                     const mgpu_dense_options *o, mgpu_gemm_context *gemm_context) {
    const int64_t needed = o->scratch ? bytes_for_workspace(device, rows, w.rows, w.cols) : 0;
    if (needed == 0)
        return MGPU_OK;
    MGPU_TRY(mgpu_scratch_check(o->scratch, o->scratch_bytes, needed));
    gemm_context->workspace = (char *)o->scratch + -(uintptr_t)o->scratch % WORKSPACE_ALIGNMENT;
    gemm_context->tf32 = o->allow_tf32 && device->info.compute_capability >= 80;
    /* An operation has no plan, so each power of two stands for the row counts up to it. */
    gemm_context->planned_rows = mgpu_floor_power_of_two(2 * mgpu_max(rows, 1) - 1);
    return MGPU_OK;
}

mgpu_status mgpu_dense_scratch_size(const mgpu_device *device, int64_t rows, int64_t in,
                                    int64_t out, int64_t *bytes) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(bytes);
    MGPU_TRY(mgpu_count_check("rows", rows));
    MGPU_TRY(mgpu_count_check("in", in));
    MGPU_TRY(mgpu_count_check("out", out));
    MGPU_TRY(mgpu_count_check("in times out", mgpu_size_mul(in, out)));
    *bytes = mgpu_max(device->backend->dense_scratch_size(device, rows, in, out),
                      bytes_for_workspace(device, rows, in, out));
    return MGPU_OK;
}

mgpu_status mgpu_dense_forward(mgpu_device *device, mgpu_matrix x, mgpu_matrix w, const float *bias,
                               mgpu_matrix y, const mgpu_dense_options *options) {
    MGPU_REQUIRE_POINTER(device);
    mgpu_dense_options o;
    MGPU_TRY(read_options(options, &o));
    MGPU_TRY(mgpu_operand_check(device, "w", &w, MGPU_ROLE_FACTOR, w.rows, w.cols));
    MGPU_TRY(mgpu_operand_check(device, "y", &y, MGPU_ROLE_ACTIVATIONS, y.rows, w.cols));
    if (!mgpu_matrix_is_absent(o.pre_activation))
        MGPU_TRY(mgpu_operand_check(device, "pre_activation", &o.pre_activation,
                                    MGPU_ROLE_ACTIVATIONS, y.rows, y.cols));
    mgpu_dense_forward_args args = {.w = w,
                                    .bias = bias,
                                    .y = y,
                                    .pre_activation = o.pre_activation,
                                    .accumulate = o.accumulate};
    MGPU_TRY(batch_from(x, y.rows, w.rows, &o, &args.x));
    MGPU_TRY(check_factors("x", x, "w", w));
    MGPU_TRY(mgpu_nonlinearity_from(o.activation, &args.after));
    MGPU_TRY(gemm_context_from(device, y.rows, w, &o, &args.gemm_context));
    return device->backend->dense_forward(device, &args);
}

mgpu_status mgpu_dense_backward_input(mgpu_device *device, mgpu_matrix dy, mgpu_matrix w,
                                      mgpu_matrix dx, const mgpu_dense_options *options) {
    MGPU_REQUIRE_POINTER(device);
    mgpu_dense_options o;
    MGPU_TRY(read_options(options, &o));
    MGPU_TRY(mgpu_operand_check(device, "w", &w, MGPU_ROLE_FACTOR, w.rows, w.cols));
    MGPU_TRY(mgpu_operand_check(device, "dy", &dy, MGPU_ROLE_ACTIVATIONS, dy.rows, w.cols));
    MGPU_TRY(mgpu_operand_check(device, "dx", &dx, MGPU_ROLE_ACTIVATIONS, dy.rows, w.rows));
    MGPU_TRY(check_factors("dy", dy, "w", w));
    mgpu_dense_backward_input_args args = {.dy = dy, .w = w, .dx = dx, .accumulate = o.accumulate};
    MGPU_TRY(mgpu_nonlinearity_from(o.activation, &args.before));
    if (args.before.activation != MGPU_ACTIVATION_NONE) {
        args.x = o.input;
        MGPU_TRY(mgpu_operand_check(device, "the option input", &args.x, MGPU_ROLE_ACTIVATIONS,
                                    dx.rows, dx.cols));
    }
    MGPU_TRY(gemm_context_from(device, dy.rows, w, &o, &args.gemm_context));
    return device->backend->dense_backward_input(device, &args);
}

/* Takes the checked dy, dw and x in `args`. */
static mgpu_status backward_weights(mgpu_device *device, mgpu_dense_backward_weights_args *args,
                                    const mgpu_dense_options *o) {
    const int64_t needed =
        device->backend->dense_scratch_size(device, args->dy.rows, args->dw.rows, args->dw.cols);
    MGPU_TRY(mgpu_scratch_check(o->scratch, o->scratch_bytes, needed));
    MGPU_TRY(gemm_context_from(device, args->dy.rows, args->dw, o, &args->gemm_context));
    args->accumulate = o->accumulate;
    args->scratch = o->scratch;
    return device->backend->dense_backward_weights(device, args);
}

mgpu_status mgpu_dense_backward_weights(mgpu_device *device, mgpu_matrix x, mgpu_matrix dy,
                                        mgpu_matrix dw, float *dbias,
                                        const mgpu_dense_options *options) {
    MGPU_REQUIRE_POINTER(device);
    mgpu_dense_options o;
    MGPU_TRY(read_options(options, &o));
    MGPU_TRY(mgpu_matrix_check("dw", &dw, MGPU_ROLE_WEIGHTS));
    MGPU_TRY(mgpu_operand_check(device, "dy", &dy, MGPU_ROLE_ACTIVATIONS, dy.rows, dw.cols));
    mgpu_dense_backward_weights_args args = {.dy = dy, .dw = dw, .dbias = dbias};
    MGPU_TRY(batch_from(x, dy.rows, dw.rows, &o, &args.x));
    MGPU_TRY(check_factors("x", x, "dy", dy));
    return backward_weights(device, &args, &o);
}

mgpu_status mgpu_dense_backward_bias(mgpu_device *device, mgpu_matrix dy, float *dbias,
                                     const mgpu_dense_options *options) {
    MGPU_REQUIRE_POINTER(device);
    mgpu_dense_options o;
    MGPU_TRY(read_options(options, &o));
    MGPU_TRY(mgpu_operand_check(device, "dy", &dy, MGPU_ROLE_ACTIVATIONS, dy.rows, dy.cols));
    MGPU_REQUIRE(dbias || dy.cols == 0, "mgpu_dense_backward_bias: dbias is NULL");
    mgpu_dense_backward_weights_args args = {
        .x = mgpu_rows_of(mgpu_matrix_packed(NULL, dy.type, dy.rows, 0)),
        .dy = dy,
        .dw = mgpu_matrix_packed(NULL, MGPU_F32, 0, dy.cols),
        .dbias = dbias};
    return backward_weights(device, &args, &o);
}
