/* This release's declarations, from record.py. Never edit them. */
/* clang-format off */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
typedef enum mgpu_dtype {
    MGPU_F32 = 0,
    MGPU_U8 = 1,
    MGPU_I32 = 2,
    MGPU_BF16 = 3,
    MGPU_F64 = 4
} mgpu_dtype;
typedef struct mgpu_matrix {
    void *data;
    mgpu_dtype type;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
} mgpu_matrix;
static inline mgpu_matrix mgpu_matrix_strided(const void *data, mgpu_dtype type, int64_t rows,
                                              int64_t cols, int64_t ld) {
    mgpu_matrix matrix = {(void *)data, type, rows, cols, ld, 1};
    return matrix;
}
static inline mgpu_matrix mgpu_matrix_packed(const void *data, mgpu_dtype type, int64_t rows,
                                             int64_t cols) {
    return mgpu_matrix_strided(data, type, rows, cols, cols);
}
static inline mgpu_matrix mgpu_matrix_transposed(mgpu_matrix m) {
    mgpu_matrix matrix = {m.data, m.type, m.cols, m.rows, m.col_stride, m.row_stride};
    return matrix;
}
#define MGPU_VERSION_MAJOR 0
#define MGPU_VERSION_MINOR 2
#define MGPU_VERSION_PATCH 0
#define MGPU_API __attribute__((visibility("default")))
typedef enum mgpu_status {
    MGPU_OK = 0,
    MGPU_ERROR_ARGUMENT = 1,
    MGPU_ERROR_DATA = 2,
    MGPU_ERROR_NOT_FOUND = 3,
    MGPU_ERROR_MEMORY = 4,
    MGPU_ERROR_IO = 5,
    MGPU_ERROR_DEVICE = 6,
    MGPU_ERROR_NON_FINITE = 7,
    MGPU_ERROR_CALLBACK = 8,
    MGPU_ERROR_UNSUPPORTED = 9,
    MGPU_ERROR_COMM = 10
} mgpu_status;
enum { MGPU_PATH_BYTES = 4096 };
MGPU_API const char *mgpu_last_error(void);
MGPU_API void mgpu_set_last_error(const char *text);
MGPU_API const char *mgpu_version(void);
typedef struct mgpu_layer_call {
    void *stream;
    bool training;
    mgpu_matrix x, y;
    mgpu_matrix kernel;
    mgpu_matrix dy;
    mgpu_matrix dx;
    mgpu_matrix dkernel;
} mgpu_layer_call;
typedef mgpu_status (*mgpu_layer_fn)(void *user, const mgpu_layer_call *call);
typedef struct mgpu_layer_type {
    size_t size;
    const char *name;
    int64_t outputs;
    int64_t kernel_rows, kernel_cols;
    mgpu_layer_fn forward;
    mgpu_layer_fn backward_input, backward_weights;
    void *user;
    const struct mgpu_layer_type *next;
} mgpu_layer_type;
MGPU_API void mgpu_layer_type_init(mgpu_layer_type *type, size_t size);
typedef struct mgpu_loss_call {
    void *stream;
    mgpu_matrix outputs, targets;
    float *row_losses;
    mgpu_matrix gradient;
} mgpu_loss_call;
typedef mgpu_status (*mgpu_loss_fn)(void *user, const mgpu_loss_call *call);
typedef enum mgpu_log_level { MGPU_LOG_INFO = 0, MGPU_LOG_WARNING = 1 } mgpu_log_level;
typedef void (*mgpu_log_fn)(void *user, mgpu_log_level level, const char *message);
MGPU_API void mgpu_log_to_file(void *file, mgpu_log_level level, const char *message);
MGPU_API void mgpu_log_nowhere(void *user, mgpu_log_level level, const char *message);
MGPU_API mgpu_status mgpu_log_in_color(void *file, const char *color, const char *message);
typedef struct mgpu_device mgpu_device;
typedef struct mgpu_device_info {
    char name[16];
    char product[256];
    int gpu;
    int compute_capability;
    int processors;
    int64_t memory_bytes;
} mgpu_device_info;
typedef struct mgpu_device_options {
    size_t size;
    const char *name;
    bool allow_soft_placement;
    bool log_placement;
    int threads;
    int io_threads;
    mgpu_log_fn log;
    void *log_user;
    double memory_fraction;
    int64_t memory_limit;
    bool memory_growth;
} mgpu_device_options;
typedef struct mgpu_memory_use {
    int64_t cap;
    int64_t used, peak;
    int64_t held;
} mgpu_memory_use;
MGPU_API mgpu_status mgpu_device_list(mgpu_device_info *infos, size_t size, int capacity,
                                      int *count);
MGPU_API void mgpu_device_options_init(mgpu_device_options *options, size_t size);
MGPU_API mgpu_status mgpu_device_create(const mgpu_device_options *options, mgpu_device **device);
MGPU_API void mgpu_device_destroy(mgpu_device *device);
MGPU_API const mgpu_device_info *mgpu_device_describe(const mgpu_device *device);
MGPU_API const mgpu_memory_use *mgpu_device_memory(const mgpu_device *device);
MGPU_API mgpu_status mgpu_device_set_stream(mgpu_device *device, void *stream);
MGPU_API void *mgpu_device_stream(const mgpu_device *device);
MGPU_API mgpu_status mgpu_device_synchronize(mgpu_device *device);
MGPU_API mgpu_status mgpu_device_alloc(mgpu_device *device, int64_t bytes, void **memory);
MGPU_API void mgpu_device_free(mgpu_device *device, void *memory);
MGPU_API mgpu_status mgpu_device_copy(mgpu_device *device, void *to, const void *from,
                                      int64_t bytes);
typedef struct mgpu_comm mgpu_comm;
typedef struct mgpu_ranks {
    size_t size;
    int rank, count;
    void *user;
    int (*sum)(void *user, float *values, int64_t count);
    int (*broadcast)(void *user, void *data, int64_t bytes);
    int (*gather)(void *user, const void *mine, void *all, int bytes);
} mgpu_ranks;
MGPU_API void mgpu_ranks_init(mgpu_ranks *ranks, size_t size);
MGPU_API bool mgpu_ranks_timed_out(void);
typedef void (*mgpu_stall_fn)(void *user, const char *message);
typedef struct mgpu_comm_options {
    size_t size;
    double timeout;
    mgpu_stall_fn on_stall;
    void *stall_user;
} mgpu_comm_options;
MGPU_API void mgpu_comm_options_init(mgpu_comm_options *options, size_t size);
MGPU_API mgpu_status mgpu_comm_create(mgpu_device *device, const mgpu_ranks *ranks,
                                      const mgpu_comm_options *options, mgpu_comm **comm);
MGPU_API mgpu_status mgpu_comm_create_from_nccl(mgpu_device *device, void *nccl,
                                                const mgpu_comm_options *options, mgpu_comm **comm);
MGPU_API void mgpu_comm_destroy(mgpu_comm *comm);
MGPU_API int mgpu_comm_rank(const mgpu_comm *comm);
MGPU_API int mgpu_comm_size(const mgpu_comm *comm);
MGPU_API mgpu_status mgpu_comm_all_reduce_mean(mgpu_comm *comm, float *values, int64_t count);
MGPU_API mgpu_status mgpu_comm_wait(mgpu_comm *comm);
typedef struct mgpu_dataset mgpu_dataset;
typedef struct mgpu_dataset_options {
    size_t size;
    float input_scale;
    int64_t sample_size;
    uint64_t seed;
    bool always_stream;
    int64_t batch_size;
    mgpu_comm *comm;
    bool same_rows;
} mgpu_dataset_options;
MGPU_API void mgpu_dataset_options_init(mgpu_dataset_options *options, size_t size);
MGPU_API mgpu_status mgpu_dataset_create(mgpu_device *device, mgpu_matrix inputs,
                                         mgpu_matrix targets, const mgpu_dataset_options *options,
                                         mgpu_dataset **dataset);
MGPU_API void mgpu_dataset_destroy(mgpu_dataset *dataset);
typedef enum mgpu_optimizer_kind {
    MGPU_OPTIMIZER_SGD = 0,
    MGPU_OPTIMIZER_MOMENTUM = 1,
    MGPU_OPTIMIZER_ADAM = 2,
    MGPU_OPTIMIZER_ADAM_TF1 = 3,
    MGPU_OPTIMIZER_ADAMW = 4
} mgpu_optimizer_kind;
typedef enum mgpu_schedule {
    MGPU_SCHEDULE_CONSTANT = 0,
    MGPU_SCHEDULE_STEP = 1,
    MGPU_SCHEDULE_COSINE = 2,
    MGPU_SCHEDULE_LINEAR = 3
} mgpu_schedule;
typedef struct mgpu_optimizer_options {
    size_t size;
    mgpu_optimizer_kind kind;
    double lr;
    double momentum;
    double beta1, beta2;
    double eps;
    double weight_decay;
    mgpu_schedule schedule;
    int64_t warmup_steps;
    int64_t decay_steps;
    double decay_factor;
    double final_lr;
} mgpu_optimizer_options;
typedef struct mgpu_optimizer_arrays {
    int64_t count;
    float *weights;
    const float *gradients;
    float *m, *v;
    void *weights_bf16;
} mgpu_optimizer_arrays;
MGPU_API void mgpu_optimizer_options_init(mgpu_optimizer_options *options, size_t size);
MGPU_API double mgpu_optimizer_learning_rate(const mgpu_optimizer_options *options, int64_t step);
MGPU_API mgpu_status mgpu_optimizer_update(mgpu_device *device, mgpu_optimizer_arrays arrays,
                                           int64_t step, const int64_t *step_offset,
                                           const mgpu_optimizer_options *options);
typedef enum mgpu_precision {
    MGPU_PRECISION_FP32 = 0,
    MGPU_PRECISION_TF32 = 1,
    MGPU_PRECISION_BF16 = 2
} mgpu_precision;
typedef enum mgpu_activation {
    MGPU_ACTIVATION_NONE = 0,
    MGPU_ACTIVATION_RELU = 1,
    MGPU_ACTIVATION_TANH = 2,
    MGPU_ACTIVATION_SIGMOID = 3,
    MGPU_ACTIVATION_GELU = 4,
    MGPU_ACTIVATION_SILU = 5,
    MGPU_ACTIVATION_LEAKY_RELU = 6,
    MGPU_ACTIVATION_ELU = 7,
    MGPU_ACTIVATION_CELU = 8,
    MGPU_ACTIVATION_SELU = 9,
    MGPU_ACTIVATION_SOFTPLUS = 10,
    MGPU_ACTIVATION_SOFTSIGN = 11,
    MGPU_ACTIVATION_GELU_TANH = 12,
    MGPU_ACTIVATION_SIN = 13,
    MGPU_ACTIVATION_MISH = 14,
    MGPU_ACTIVATION_DEFAULT = 255
} mgpu_activation;
typedef struct mgpu_activation_options {
    size_t size;
    mgpu_activation activation;
    float leaky_slope;
    float dropout_keep_prob;
    uint64_t seed;
    int64_t step;
    const int64_t *step_offset;
    int layer;
    int64_t first_row;
    float alpha;
} mgpu_activation_options;
MGPU_API void mgpu_activation_options_init(mgpu_activation_options *options, size_t size);
MGPU_API mgpu_status mgpu_activation_forward(mgpu_device *device, mgpu_matrix x, const float *bias,
                                             mgpu_matrix y, const mgpu_activation_options *options);
MGPU_API mgpu_status mgpu_activation_backward(mgpu_device *device, mgpu_matrix saved,
                                              mgpu_matrix dy, mgpu_matrix dx,
                                              const mgpu_activation_options *options);
typedef struct mgpu_dense_options {
    size_t size;
    bool accumulate;
    float input_scale;
    const int64_t *row_index;
    const mgpu_activation_options *activation;
    mgpu_matrix input;
    mgpu_matrix pre_activation;
    void *scratch;
    int64_t scratch_bytes;
    bool allow_tf32;
} mgpu_dense_options;
MGPU_API void mgpu_dense_options_init(mgpu_dense_options *options, size_t size);
MGPU_API mgpu_status mgpu_dense_scratch_size(const mgpu_device *device, int64_t rows, int64_t in,
                                             int64_t out, int64_t *bytes);
MGPU_API mgpu_status mgpu_dense_forward(mgpu_device *device, mgpu_matrix x, mgpu_matrix w,
                                        const float *bias, mgpu_matrix y,
                                        const mgpu_dense_options *options);
MGPU_API mgpu_status mgpu_dense_backward_input(mgpu_device *device, mgpu_matrix dy, mgpu_matrix w,
                                               mgpu_matrix dx, const mgpu_dense_options *options);
MGPU_API mgpu_status mgpu_dense_backward_weights(mgpu_device *device, mgpu_matrix x, mgpu_matrix dy,
                                                 mgpu_matrix dw, float *dbias,
                                                 const mgpu_dense_options *options);
MGPU_API mgpu_status mgpu_dense_backward_bias(mgpu_device *device, mgpu_matrix dy, float *dbias,
                                              const mgpu_dense_options *options);
MGPU_API mgpu_status mgpu_softmax(mgpu_device *device, mgpu_matrix x, mgpu_matrix y);
MGPU_API mgpu_status mgpu_argmax(mgpu_device *device, mgpu_matrix x, int64_t *index);
typedef enum mgpu_loss_kind {
    MGPU_LOSS_CROSS_ENTROPY = 0,
    MGPU_LOSS_SOFTMAX_MSE = 1,
    MGPU_LOSS_MSE = 2,
    MGPU_LOSS_L1 = 3,
    MGPU_LOSS_HUBER = 4,
    MGPU_LOSS_SIGMOID_CROSS_ENTROPY = 5
} mgpu_loss_kind;
typedef struct mgpu_loss_sums {
    double loss;
    int64_t correct;
    int64_t rows;
} mgpu_loss_sums;
typedef struct mgpu_loss_options {
    size_t size;
    mgpu_loss_kind kind;
    bool accumulate;
    const int64_t *row_index;
    float *row_losses;
    mgpu_matrix gradient;
    int64_t total_rows;
    void *scratch;
    int64_t scratch_bytes;
    float huber_delta;
    const float *row_weights;
    const float *column_weights;
} mgpu_loss_options;
MGPU_API void mgpu_loss_options_init(mgpu_loss_options *options, size_t size);
MGPU_API mgpu_status mgpu_loss_scratch_size(const mgpu_device *device, int64_t *bytes);
MGPU_API mgpu_status mgpu_loss(mgpu_device *device, mgpu_matrix outputs, mgpu_matrix targets,
                               mgpu_loss_sums *sums, const mgpu_loss_options *options);
MGPU_API mgpu_status mgpu_gather_rows(mgpu_device *device, mgpu_matrix source,
                                      const int64_t *row_index, float scale, float fill,
                                      mgpu_matrix batch);
MGPU_API mgpu_status mgpu_glorot_uniform(mgpu_device *device, mgpu_matrix w, uint64_t seed,
                                         int layer);
enum {
    MGPU_DEFAULT_BUCKETS = 1551,
    MGPU_MAX_BUCKETS = 4096
};
typedef struct mgpu_zero_counts {
    int64_t zeros, values;
} mgpu_zero_counts;
MGPU_API mgpu_status mgpu_count_zeros(mgpu_device *device, mgpu_matrix x, mgpu_zero_counts *counts,
                                      bool accumulate);
typedef struct mgpu_histogram_sums {
    int64_t count;
    int64_t zeros, non_finite;
    double min, max;
    double sum, sum_squares;
} mgpu_histogram_sums;
typedef struct mgpu_histogram_options {
    size_t size;
    int buckets;
    double low, high;
    const double *limits;
    bool accumulate;
    void *scratch;
    int64_t scratch_bytes;
} mgpu_histogram_options;
MGPU_API void mgpu_histogram_options_init(mgpu_histogram_options *options, size_t size);
MGPU_API mgpu_status mgpu_histogram_scratch_size(const mgpu_device *device, int64_t *bytes);
MGPU_API mgpu_status mgpu_histogram(mgpu_device *device, mgpu_matrix x, int64_t *counts,
                                    mgpu_histogram_sums *sums,
                                    const mgpu_histogram_options *options);
MGPU_API mgpu_status mgpu_histogram_limits(const mgpu_histogram_options *options, double *limits);
typedef enum mgpu_pr_kind {
    MGPU_PR_PROBABILITIES = 0,
    MGPU_PR_LOGITS = 1,
    MGPU_PR_CLASSES = 2
} mgpu_pr_kind;
typedef struct mgpu_pr_options {
    size_t size;
    mgpu_pr_kind kind;
    bool accumulate;
} mgpu_pr_options;
MGPU_API void mgpu_pr_options_init(mgpu_pr_options *options, size_t size);
MGPU_API mgpu_status mgpu_pr_count(mgpu_device *device, mgpu_matrix predictions, mgpu_matrix labels,
                                   int thresholds, int64_t *counts, const mgpu_pr_options *options);
enum { MGPU_PR_CURVE_ROWS = 6 };
MGPU_API mgpu_status mgpu_pr_curve(const int64_t *counts, int thresholds, float *curve);
typedef struct mgpu_image_shape {
    int64_t height, width;
    int channels;
} mgpu_image_shape;
MGPU_API mgpu_status mgpu_montage(mgpu_device *device, mgpu_matrix images, mgpu_image_shape shape,
                                  int64_t down, int64_t across, mgpu_matrix montage);
MGPU_API mgpu_status mgpu_image_pixels(mgpu_device *device, mgpu_matrix images, int channels,
                                       mgpu_matrix pixels);
typedef struct mgpu_model mgpu_model;
typedef enum mgpu_executor {
    MGPU_EXECUTOR_AUTO = 0,
    MGPU_EXECUTOR_LAYERED = 1,
    MGPU_EXECUTOR_FUSED = 2,
    MGPU_EXECUTOR_RESIDENT = 3
} mgpu_executor;
MGPU_API const char *mgpu_executor_name(mgpu_executor executor);
typedef enum mgpu_kernel_layout {
    MGPU_KERNEL_LAYOUT_AUTO = 0,
    MGPU_KERNEL_LAYOUT_IN_OUT = 1,
    MGPU_KERNEL_LAYOUT_OUT_IN = 2
} mgpu_kernel_layout;
typedef struct mgpu_model_options {
    size_t size;
    const char *layers;
    mgpu_activation activation;
    mgpu_activation output_activation;
    float leaky_slope;
    float dropout_keep_prob;
    const char *scope;
    const char *name;
    uint64_t seed;
    int64_t inference_batch_size;
    mgpu_precision precision;
    mgpu_executor executor;
    mgpu_model *beside;
    bool reuse;
    bool standardize_inputs;
    bool standardize_targets;
    float input_scale;
    const mgpu_layer_type *layer_types;
    mgpu_image_shape image;
    const char *layer_order;
    const char *ignore_weights;
    mgpu_kernel_layout kernel_layout;
    int members;
    bool targets_by_input;
} mgpu_model_options;
typedef struct mgpu_parameter_info {
    const char *name;
    int rank;
    int64_t rows, cols;
    bool filled;
    int64_t member;
    bool fixed;
} mgpu_parameter_info;
typedef struct mgpu_model_info {
    int64_t inputs, outputs;
    float huber_delta;
    float input_scale;
    mgpu_loss_kind loss;
    mgpu_image_shape image;
    int members;
    float derivative_weight;
    bool targets_by_input;
} mgpu_model_info;
typedef enum mgpu_side { MGPU_SIDE_INPUTS = 0, MGPU_SIDE_TARGETS = 1 } mgpu_side;
typedef struct mgpu_column_range {
    const char *name;
    int64_t first, count;
} mgpu_column_range;
typedef struct mgpu_scores {
    double loss;
    double accuracy;
    int64_t rows;
    double rmse;
    double r_squared;
} mgpu_scores;
MGPU_API void mgpu_model_options_init(mgpu_model_options *options, size_t size);
MGPU_API mgpu_status mgpu_model_create(mgpu_device *device, int64_t inputs, int64_t outputs,
                                       const mgpu_model_options *options, mgpu_model **model);
MGPU_API void mgpu_model_destroy(mgpu_model *model);
MGPU_API mgpu_status mgpu_model_share(mgpu_model *model, mgpu_device *device,
                                      mgpu_model **instance);
MGPU_API const mgpu_model_info *mgpu_model_describe(const mgpu_model *model);
MGPU_API const mgpu_parameter_info *mgpu_model_parameter(const mgpu_model *model, int index);
MGPU_API const mgpu_column_range *mgpu_model_range(const mgpu_model *model, mgpu_side side,
                                                   int index);
MGPU_API mgpu_status mgpu_model_find_range(const mgpu_model *model, mgpu_side side,
                                           const char *name, const mgpu_column_range **range);
MGPU_API mgpu_status mgpu_model_read_parameter(mgpu_model *model, const char *name, float *values,
                                               int64_t count);
MGPU_API mgpu_status mgpu_model_write_parameter(mgpu_model *model, const char *name,
                                                const float *values, int64_t count);
MGPU_API mgpu_status mgpu_model_live_weights(mgpu_model *model, const char *layout,
                                             const void **weights);
MGPU_API mgpu_status mgpu_model_predict(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs);
MGPU_API mgpu_status mgpu_model_evaluate(mgpu_model *model, const mgpu_dataset *dataset,
                                         mgpu_loss_kind loss, mgpu_scores *scores);
MGPU_API mgpu_status mgpu_model_check_bounds(mgpu_model *model, mgpu_matrix inputs, double margin,
                                             mgpu_matrix outside);
MGPU_API mgpu_status mgpu_model_read_bounds(mgpu_model *model, double *lowest, double *highest,
                                            int64_t count);
MGPU_API mgpu_status mgpu_model_write_bounds(mgpu_model *model, const double *lowest,
                                             const double *highest, int64_t count);
typedef struct mgpu_trainer mgpu_trainer;
typedef struct mgpu_step_options {
    size_t size;
    mgpu_matrix row_weights;
    mgpu_matrix column_weights;
    mgpu_matrix input_gradient;
} mgpu_step_options;
MGPU_API void mgpu_step_options_init(mgpu_step_options *options, size_t size);
typedef mgpu_status (*mgpu_source_fn)(void *user, int64_t step, mgpu_matrix *inputs,
                                      mgpu_matrix *targets, mgpu_step_options *options);
typedef struct mgpu_trainer_options {
    size_t size;
    mgpu_loss_kind loss;
    float huber_delta;
    const mgpu_optimizer_options *optimizer;
    int64_t batch_size;
    bool shuffle;
    uint64_t seed;
    const char *trainable_scopes;
    double clip_norm;
    bool skip_non_finite;
    mgpu_loss_fn own_loss;
    mgpu_comm *comm;
    mgpu_source_fn source;
    void *user;
    const char *accept_changes;
    float derivative_weight;
} mgpu_trainer_options;
typedef struct mgpu_progress {
    int64_t step;
    int64_t epoch;
    int64_t steps_per_epoch;
    int64_t first_step;
    int64_t last_step;
    double seconds;
    double learning_rate;
    int64_t skipped;
} mgpu_progress;
typedef struct mgpu_sizes {
    int64_t trainable, parameters, optimizer_slots, activations;
} mgpu_sizes;
typedef mgpu_status (*mgpu_hook_fn)(void *user, const mgpu_progress *progress,
                                    const mgpu_scores *scores);
typedef struct mgpu_hook_options {
    size_t size;
    int64_t every_steps;
    int64_t every_epochs;
    double every_seconds;
    bool at_start;
    bool at_end;
    bool at_stop;
    const char *name;
    void (*release)(void *user);
} mgpu_hook_options;
enum { MGPU_MAX_HOOKS = 16 };
MGPU_API void mgpu_trainer_options_init(mgpu_trainer_options *options, size_t size);
MGPU_API mgpu_status mgpu_trainer_create(mgpu_model *model, const mgpu_dataset *dataset,
                                         const mgpu_trainer_options *options,
                                         mgpu_trainer **trainer);
MGPU_API void mgpu_trainer_destroy(mgpu_trainer *trainer);
MGPU_API void mgpu_hook_options_init(mgpu_hook_options *options, size_t size);
MGPU_API mgpu_status mgpu_trainer_add_hook(mgpu_trainer *trainer, mgpu_hook_fn hook, void *user,
                                           const mgpu_hook_options *options);
MGPU_API mgpu_status mgpu_trainer_run(mgpu_trainer *trainer, int64_t last_step);
MGPU_API void mgpu_trainer_request_stop(mgpu_trainer *trainer);
MGPU_API mgpu_executor mgpu_trainer_executor(const mgpu_trainer *trainer);
MGPU_API const mgpu_progress *mgpu_trainer_progress(const mgpu_trainer *trainer);
MGPU_API const mgpu_sizes *mgpu_trainer_sizes(const mgpu_trainer *trainer);
MGPU_API mgpu_status mgpu_trainer_save(mgpu_trainer *trainer, const char *path);
MGPU_API mgpu_status mgpu_trainer_load(mgpu_trainer *trainer, const char *path);
MGPU_API mgpu_status mgpu_trainer_set_note(mgpu_trainer *trainer, const char *note);
MGPU_API const char *mgpu_trainer_note(const mgpu_trainer *trainer);
MGPU_API mgpu_status mgpu_model_save(mgpu_model *model, const char *path);
typedef struct mgpu_checkpoint_options {
    size_t size;
    int64_t every_steps;
    double every_seconds;
    int64_t keep;
} mgpu_checkpoint_options;
MGPU_API void mgpu_checkpoint_options_init(mgpu_checkpoint_options *options, size_t size);
MGPU_API mgpu_status mgpu_trainer_use_folder(mgpu_trainer *trainer, const char *folder,
                                             const mgpu_checkpoint_options *options);
MGPU_API mgpu_status mgpu_checkpoint_latest(const char *folder, char *path);
MGPU_API mgpu_status mgpu_checkpoint_best(const char *folder, char *path);
MGPU_API mgpu_status mgpu_checkpoint_wait(const char *folder, const char *last_seen, double timeout,
                                          char *path);
MGPU_API mgpu_status mgpu_checkpoint_clear(const char *folder, int64_t *removed);
MGPU_API mgpu_status mgpu_model_jacobian(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix outputs,
                                         mgpu_matrix jacobian);
MGPU_API mgpu_status mgpu_model_jvp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                                    mgpu_matrix outputs, mgpu_matrix products);
MGPU_API mgpu_status mgpu_model_vjp(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix vectors,
                                    mgpu_matrix outputs, mgpu_matrix products);
typedef struct mgpu_derivatives {
    size_t size;
    mgpu_matrix outputs;
    mgpu_matrix jacobian;
    mgpu_matrix second;
    mgpu_matrix laplacian;
    const int *along;
    int along_count;
    bool by_input;
} mgpu_derivatives;
MGPU_API void mgpu_derivatives_init(mgpu_derivatives *derivatives, size_t size);
MGPU_API mgpu_status mgpu_model_derivatives(mgpu_model *model, mgpu_matrix inputs,
                                            const mgpu_derivatives *derivatives);
MGPU_API mgpu_status mgpu_trainer_forward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                                      const mgpu_derivatives *derivatives);
MGPU_API mgpu_status mgpu_trainer_backward_derivatives(mgpu_trainer *trainer, mgpu_matrix inputs,
                                                       const mgpu_derivatives *gradients);
MGPU_API mgpu_status mgpu_model_predict_ensemble(mgpu_model *model, mgpu_matrix inputs,
                                                 mgpu_matrix mean, mgpu_matrix spread,
                                                 mgpu_matrix members);
typedef struct mgpu_events mgpu_events;
typedef struct mgpu_events_options {
    size_t size;
    int64_t device_bytes;
    const mgpu_comm *comm;
} mgpu_events_options;
MGPU_API void mgpu_events_options_init(mgpu_events_options *options, size_t size);
MGPU_API mgpu_status mgpu_events_create(mgpu_device *device, const char *folder,
                                        const mgpu_events_options *options, mgpu_events **events);
MGPU_API void mgpu_events_destroy(mgpu_events *events);
MGPU_API mgpu_status mgpu_events_commit(mgpu_events *events);
MGPU_API mgpu_status mgpu_events_flush(mgpu_events *events);
MGPU_API mgpu_status mgpu_events_start(mgpu_events *events, int64_t first_step);
MGPU_API mgpu_status mgpu_events_push_scope(mgpu_events *events, const char *scope);
MGPU_API mgpu_status mgpu_events_pop_scope(mgpu_events *events);
MGPU_API mgpu_status mgpu_events_scalar(mgpu_events *events, const char *tag, int64_t step,
                                        double value);
MGPU_API mgpu_status mgpu_events_add_to_mean(mgpu_events *events, const char *tag, double value,
                                             double weight);
MGPU_API mgpu_status mgpu_events_write_means(mgpu_events *events, int64_t step);
MGPU_API mgpu_status mgpu_events_add_to_collection(mgpu_events *events, const char *collection,
                                                   const char *name, const float *value);
MGPU_API mgpu_status mgpu_events_write_collection(mgpu_events *events, const char *collection,
                                                  int64_t step);
MGPU_API mgpu_status mgpu_events_histogram(mgpu_events *events, const char *tag, int64_t step,
                                           mgpu_matrix x);
MGPU_API mgpu_status mgpu_events_layer(mgpu_events *events, const char *tag, int64_t step,
                                       mgpu_matrix x);
MGPU_API mgpu_status mgpu_events_images(mgpu_events *events, const char *tag, int64_t step,
                                        mgpu_matrix images, mgpu_image_shape shape);
MGPU_API mgpu_status mgpu_events_montage(mgpu_events *events, const char *tag, int64_t step,
                                         mgpu_matrix images, mgpu_image_shape shape, int64_t down,
                                         int64_t across);
MGPU_API mgpu_status mgpu_events_pr_curves(mgpu_events *events, const char *tag, int64_t step,
                                           mgpu_matrix predictions, mgpu_matrix labels,
                                           mgpu_pr_kind kind, int thresholds);
MGPU_API mgpu_status mgpu_events_text(mgpu_events *events, const char *tag, int64_t step,
                                      const char *text);
typedef enum mgpu_hparam_kind {
    MGPU_HPARAM_NUMBER = 0,
    MGPU_HPARAM_TEXT = 1,
    MGPU_HPARAM_BOOL = 2
} mgpu_hparam_kind;
typedef struct mgpu_hparam {
    const char *name;
    mgpu_hparam_kind kind;
    double number;
    const char *text;
} mgpu_hparam;
MGPU_API mgpu_status mgpu_events_hparams(mgpu_events *events, const mgpu_hparam *list, int count);
typedef struct mgpu_summary_options {
    size_t size;
    int64_t every_steps;
    int64_t trace_steps;
    mgpu_image_shape image;
    const char *collection;
    const mgpu_dataset *test_set;
    int64_t eval_steps;
    int pr_thresholds;
    const char *output_names;
} mgpu_summary_options;
MGPU_API void mgpu_summary_options_init(mgpu_summary_options *options, size_t size);
MGPU_API mgpu_status mgpu_trainer_add_summaries(mgpu_trainer *trainer, mgpu_events *events,
                                                const mgpu_summary_options *options);
MGPU_API mgpu_status mgpu_model_load(mgpu_device *device, const char *path,
                                     const mgpu_model_options *options, mgpu_model **model);
typedef struct mgpu_warm_start_options {
    size_t size;
    const char *exclude;
    const char *var_map;
    bool ignore_missing;
    bool reshape;
    const char *layer_order;
    const char *ignore_weights;
    mgpu_kernel_layout kernel_layout;
    bool allow_other_function;
} mgpu_warm_start_options;
MGPU_API void mgpu_warm_start_options_init(mgpu_warm_start_options *options, size_t size);
MGPU_API mgpu_status mgpu_model_warm_start(mgpu_model *model, const char *path,
                                           const mgpu_warm_start_options *options);
typedef struct mgpu_metric mgpu_metric;
typedef enum mgpu_metric_kind {
    MGPU_METRIC_MEAN = 0,
    MGPU_METRIC_ACCURACY = 1,
    MGPU_METRIC_CROSS_ENTROPY = 2,
    MGPU_METRIC_MSE = 3
} mgpu_metric_kind;
MGPU_API mgpu_status mgpu_metric_create(mgpu_device *device, mgpu_metric_kind kind,
                                        mgpu_metric **metric);
MGPU_API void mgpu_metric_destroy(mgpu_metric *metric);
MGPU_API mgpu_status mgpu_metric_update(mgpu_metric *metric, mgpu_matrix values,
                                        mgpu_matrix targets);
MGPU_API mgpu_status mgpu_metric_read(mgpu_metric *metric, double *value);
MGPU_API mgpu_status mgpu_metric_reset(mgpu_metric *metric);
MGPU_API mgpu_status mgpu_trainer_add_replay(mgpu_trainer *trainer, int64_t capacity);
MGPU_API mgpu_status mgpu_trainer_remember(mgpu_trainer *trainer, mgpu_matrix inputs,
                                           mgpu_matrix targets, const mgpu_step_options *options);
MGPU_API mgpu_status mgpu_trainer_replay(mgpu_trainer *trainer, int64_t rows,
                                         const mgpu_step_options *options);
MGPU_API mgpu_status mgpu_trainer_keep_array(mgpu_trainer *trainer, const char *name, void *data,
                                             mgpu_dtype type, int64_t count);
MGPU_API mgpu_status mgpu_trainer_save_if_due(mgpu_trainer *trainer);
typedef struct mgpu_projector_options {
    size_t size;
    const char *name;
    const char *labels;
    int64_t max_points;
    bool transpose;
    mgpu_image_shape image;
} mgpu_projector_options;
MGPU_API void mgpu_projector_options_init(mgpu_projector_options *options, size_t size);
MGPU_API mgpu_status mgpu_projector_write_tensor(const char *folder, const char *checkpoint,
                                                 const char *tensor,
                                                 const mgpu_projector_options *options);
MGPU_API mgpu_status mgpu_projector_write_activations(const char *folder, mgpu_model *model,
                                                      const mgpu_dataset *dataset, int layer,
                                                      const mgpu_projector_options *options);
MGPU_API mgpu_status mgpu_projector_write_labels(const char *folder, const char *labels);
MGPU_API mgpu_status mgpu_results_append(const char *path, double accuracy, const char *tag,
                                         const char *parameters);
typedef struct mgpu_output_scores {
    double rmse;
    double bias;
    double r_squared;
    double deviation;
    double accuracy;
} mgpu_output_scores;
MGPU_API const mgpu_output_scores *mgpu_model_output_scores(const mgpu_model *model, int64_t index);
typedef struct mgpu_section {
    void *data;
    mgpu_dtype type;
    int64_t shape[3];
    int64_t strides[3];
} mgpu_section;
MGPU_API mgpu_status mgpu_section_acquire(mgpu_model *model, const mgpu_section *section, bool read,
                                          void **packed);
MGPU_API mgpu_status mgpu_section_release(mgpu_model *model, const mgpu_section *section,
                                          bool write, void *packed);
MGPU_API mgpu_status mgpu_signals_catch(const int *signals, int count);
MGPU_API int mgpu_signals_caught(void);
MGPU_API void mgpu_signals_release(void);
MGPU_API mgpu_status mgpu_model_observe(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix targets,
                                        mgpu_matrix row_weights);
MGPU_API mgpu_status mgpu_model_observe_dataset(mgpu_model *model, const mgpu_dataset *dataset);
MGPU_API mgpu_status mgpu_model_standardize(mgpu_model *model, mgpu_comm *comm);
MGPU_API mgpu_status mgpu_model_write_statistics(mgpu_model *model, mgpu_side side,
                                                 const double *mean, const double *deviation,
                                                 int64_t count);
MGPU_API mgpu_status mgpu_model_read_statistics(mgpu_model *model, mgpu_side side, double *mean,
                                                double *deviation, int64_t count);
MGPU_API mgpu_status mgpu_trainer_step(mgpu_trainer *trainer, mgpu_matrix inputs,
                                       mgpu_matrix targets, const mgpu_step_options *options);
MGPU_API mgpu_status mgpu_trainer_accumulate(mgpu_trainer *trainer, mgpu_matrix inputs,
                                             mgpu_matrix targets, const mgpu_step_options *options);
MGPU_API mgpu_status mgpu_trainer_forward(mgpu_trainer *trainer, const mgpu_model *instance,
                                          mgpu_matrix inputs, mgpu_matrix outputs);
MGPU_API mgpu_status mgpu_trainer_backward(mgpu_trainer *trainer, const mgpu_model *instance,
                                           mgpu_matrix output_gradient, mgpu_matrix input_gradient);
MGPU_API mgpu_status mgpu_trainer_update(mgpu_trainer *trainer);
MGPU_API mgpu_status mgpu_trainer_discard(mgpu_trainer *trainer);
MGPU_API mgpu_status mgpu_trainer_wait(mgpu_trainer *trainer, mgpu_scores *scores);
MGPU_API mgpu_status mgpu_trainer_should_stop(mgpu_trainer *trainer, bool *stop);
MGPU_API mgpu_status mgpu_trainer_finish(mgpu_trainer *trainer);
typedef struct mgpu_validation_options {
    size_t size;
    int64_t every_steps;
    int64_t patience;
    int64_t plateau_patience;
    double plateau_factor;
    double min_lr;
    double min_improvement;
} mgpu_validation_options;
typedef struct mgpu_validation {
    int64_t step;
    int64_t best_step;
    double best_loss;
    int64_t since_improvement;
    double lr_factor;
    bool out_of_patience;
    mgpu_scores scores;
} mgpu_validation;
MGPU_API void mgpu_validation_options_init(mgpu_validation_options *options, size_t size);
MGPU_API mgpu_status mgpu_trainer_add_validation(mgpu_trainer *trainer, const mgpu_dataset *dataset,
                                                 const mgpu_validation_options *options);
MGPU_API mgpu_status mgpu_trainer_validate(mgpu_trainer *trainer, double loss);
MGPU_API const mgpu_validation *mgpu_trainer_validation(const mgpu_trainer *trainer);
