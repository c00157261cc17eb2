! The C headers, restated. tests/fortran/check_mirror.py compares the two, name by name.

module mgpu_constants
    implicit none

    enum, bind(c)
        enumerator :: MGPU_OK = 0, MGPU_ERROR_ARGUMENT, MGPU_ERROR_DATA, MGPU_ERROR_NOT_FOUND
        enumerator :: MGPU_ERROR_MEMORY, MGPU_ERROR_IO, MGPU_ERROR_DEVICE, MGPU_ERROR_NON_FINITE
        enumerator :: MGPU_ERROR_CALLBACK, MGPU_ERROR_UNSUPPORTED, MGPU_ERROR_COMM

        enumerator :: MGPU_F32 = 0, MGPU_U8, MGPU_I32, MGPU_BF16, MGPU_F64

        enumerator :: MGPU_PRECISION_FP32 = 0, MGPU_PRECISION_TF32, MGPU_PRECISION_BF16

        enumerator :: MGPU_EXECUTOR_AUTO = 0, MGPU_EXECUTOR_LAYERED, MGPU_EXECUTOR_FUSED
        enumerator :: MGPU_EXECUTOR_RESIDENT

        enumerator :: MGPU_ACTIVATION_NONE = 0, MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_TANH
        enumerator :: MGPU_ACTIVATION_SIGMOID, MGPU_ACTIVATION_GELU, MGPU_ACTIVATION_SILU
        enumerator :: MGPU_ACTIVATION_LEAKY_RELU, MGPU_ACTIVATION_ELU, MGPU_ACTIVATION_CELU
        enumerator :: MGPU_ACTIVATION_SELU, MGPU_ACTIVATION_SOFTPLUS, MGPU_ACTIVATION_SOFTSIGN
        enumerator :: MGPU_ACTIVATION_GELU_TANH, MGPU_ACTIVATION_SIN, MGPU_ACTIVATION_MISH
        enumerator :: MGPU_ACTIVATION_DEFAULT = 255

        enumerator :: MGPU_KERNEL_LAYOUT_AUTO = 0, MGPU_KERNEL_LAYOUT_IN_OUT
        enumerator :: MGPU_KERNEL_LAYOUT_OUT_IN

        enumerator :: MGPU_LOSS_CROSS_ENTROPY = 0, MGPU_LOSS_SOFTMAX_MSE, MGPU_LOSS_MSE
        enumerator :: MGPU_LOSS_L1, MGPU_LOSS_HUBER, MGPU_LOSS_SIGMOID_CROSS_ENTROPY

        enumerator :: MGPU_OPTIMIZER_SGD = 0, MGPU_OPTIMIZER_MOMENTUM, MGPU_OPTIMIZER_ADAM
        enumerator :: MGPU_OPTIMIZER_ADAM_TF1, MGPU_OPTIMIZER_ADAMW

        enumerator :: MGPU_SCHEDULE_CONSTANT = 0, MGPU_SCHEDULE_STEP, MGPU_SCHEDULE_COSINE
        enumerator :: MGPU_SCHEDULE_LINEAR

        enumerator :: MGPU_SIDE_INPUTS = 0, MGPU_SIDE_TARGETS
    end enum
end module

module mgpu_c
    use, intrinsic :: iso_c_binding
    use mgpu_constants
    implicit none

    type, bind(c) :: mgpu_matrix
        type(c_ptr) :: data
        integer(c_int) :: type
        integer(c_int64_t) :: rows, cols, row_stride, col_stride
    end type

    type, bind(c) :: mgpu_section
        type(c_ptr) :: data
        integer(c_int) :: type
        integer(c_int64_t) :: shape(3), strides(3)
    end type

    type, bind(c) :: mgpu_device_options
        integer(c_size_t) :: size
        type(c_ptr) :: name
        logical(c_bool) :: allow_soft_placement, log_placement
        integer(c_int) :: threads, io_threads
        type(c_funptr) :: log
        type(c_ptr) :: log_user
        real(c_double) :: memory_fraction
        integer(c_int64_t) :: memory_limit
        logical(c_bool) :: memory_growth
    end type

    type, bind(c) :: mgpu_ranks
        integer(c_size_t) :: size
        integer(c_int) :: rank, count
        type(c_ptr) :: user
        type(c_funptr) :: sum, broadcast, gather
    end type

    type, bind(c) :: mgpu_comm_options
        integer(c_size_t) :: size
        real(c_double) :: timeout
        type(c_funptr) :: on_stall
        type(c_ptr) :: stall_user
    end type

    type, bind(c) :: mgpu_image_shape
        integer(c_int64_t) :: height, width
        integer(c_int) :: channels
    end type

    type, bind(c) :: mgpu_model_options
        integer(c_size_t) :: size
        type(c_ptr) :: layers
        integer(c_int) :: activation, output_activation
        real(c_float) :: leaky_slope, dropout_keep_prob
        type(c_ptr) :: scope, name
        integer(c_int64_t) :: seed, inference_batch_size
        integer(c_int) :: precision, executor
        type(c_ptr) :: beside
        logical(c_bool) :: reuse, standardize_inputs, standardize_targets
        real(c_float) :: input_scale
        type(c_ptr) :: layer_types
        type(mgpu_image_shape) :: image
        type(c_ptr) :: layer_order, ignore_weights
        integer(c_int) :: kernel_layout, members
        logical(c_bool) :: targets_by_input
    end type

    type, bind(c) :: mgpu_model_info
        integer(c_int64_t) :: inputs, outputs
        real(c_float) :: huber_delta, input_scale
        integer(c_int) :: loss
        type(mgpu_image_shape) :: image
        integer(c_int) :: members
        real(c_float) :: derivative_weight
        logical(c_bool) :: targets_by_input
    end type

    type, bind(c) :: mgpu_parameter_info
        type(c_ptr) :: name
        integer(c_int) :: rank
        integer(c_int64_t) :: rows, cols
        logical(c_bool) :: filled
        integer(c_int64_t) :: member
        logical(c_bool) :: fixed
    end type

    type, bind(c) :: mgpu_column_range
        type(c_ptr) :: name
        integer(c_int64_t) :: first, count
    end type

    type, bind(c) :: mgpu_dataset_options
        integer(c_size_t) :: size
        real(c_float) :: input_scale
        integer(c_int64_t) :: sample_size, seed
        logical(c_bool) :: always_stream
        integer(c_int64_t) :: batch_size
        type(c_ptr) :: comm
        logical(c_bool) :: same_rows
    end type

    type, bind(c) :: mgpu_events_options
        integer(c_size_t) :: size
        integer(c_int64_t) :: device_bytes
        type(c_ptr) :: comm
    end type

    type, bind(c) :: mgpu_summary_options
        integer(c_size_t) :: size
        integer(c_int64_t) :: every_steps, trace_steps
        type(mgpu_image_shape) :: image
        type(c_ptr) :: collection, test_set
        integer(c_int64_t) :: eval_steps
        integer(c_int) :: pr_thresholds
        type(c_ptr) :: output_names
    end type

    type, bind(c) :: mgpu_scores
        real(c_double) :: loss, accuracy
        integer(c_int64_t) :: rows
        real(c_double) :: rmse, r_squared
    end type

    type, bind(c) :: mgpu_output_scores
        real(c_double) :: rmse, bias, r_squared, deviation, accuracy
    end type

    type, bind(c) :: mgpu_validation_options
        integer(c_size_t) :: size
        integer(c_int64_t) :: every_steps, patience, plateau_patience
        real(c_double) :: plateau_factor, min_lr, min_improvement
    end type

    type, bind(c) :: mgpu_validation
        integer(c_int64_t) :: step, best_step
        real(c_double) :: best_loss
        integer(c_int64_t) :: since_improvement
        real(c_double) :: lr_factor
        logical(c_bool) :: out_of_patience
        type(mgpu_scores) :: scores
    end type

    type, bind(c) :: mgpu_warm_start_options
        integer(c_size_t) :: size
        type(c_ptr) :: exclude, var_map
        logical(c_bool) :: ignore_missing, reshape
        type(c_ptr) :: layer_order, ignore_weights
        integer(c_int) :: kernel_layout
        logical(c_bool) :: allow_other_function
    end type

    type, bind(c) :: mgpu_optimizer_options
        integer(c_size_t) :: size
        integer(c_int) :: kind
        real(c_double) :: lr, momentum, beta1, beta2, eps, weight_decay
        integer(c_int) :: schedule
        integer(c_int64_t) :: warmup_steps, decay_steps
        real(c_double) :: decay_factor, final_lr
    end type

    type, bind(c) :: mgpu_trainer_options
        integer(c_size_t) :: size
        integer(c_int) :: loss
        real(c_float) :: huber_delta
        type(c_ptr) :: optimizer
        integer(c_int64_t) :: batch_size
        logical(c_bool) :: shuffle
        integer(c_int64_t) :: seed
        type(c_ptr) :: trainable_scopes
        real(c_double) :: clip_norm
        logical(c_bool) :: skip_non_finite
        type(c_funptr) :: own_loss
        type(c_ptr) :: comm
        type(c_funptr) :: source
        type(c_ptr) :: user, accept_changes
        real(c_float) :: derivative_weight
    end type

    type, bind(c) :: mgpu_step_options
        integer(c_size_t) :: size
        type(mgpu_matrix) :: row_weights, column_weights, input_gradient
    end type

    type, bind(c) :: mgpu_derivatives
        integer(c_size_t) :: size
        type(mgpu_matrix) :: outputs, jacobian, second, laplacian
        type(c_ptr) :: along
        integer(c_int) :: along_count
        logical(c_bool) :: by_input
    end type

    type, bind(c) :: mgpu_progress
        integer(c_int64_t) :: step, epoch, steps_per_epoch, first_step, last_step
        real(c_double) :: seconds, learning_rate
        integer(c_int64_t) :: skipped
    end type

    type, bind(c) :: mgpu_checkpoint_options
        integer(c_size_t) :: size
        integer(c_int64_t) :: every_steps
        real(c_double) :: every_seconds
        integer(c_int64_t) :: keep
    end type

    interface
        type(c_ptr) function c_last_error() bind(c, name='mgpu_last_error')
            import
        end function

        subroutine c_set_last_error(text) bind(c, name='mgpu_set_last_error')
            import
            character(c_char), intent(in) :: text(*)
        end subroutine

        type(c_ptr) function c_version() bind(c, name='mgpu_version')
            import
        end function

        subroutine c_log_to_file(file, level, message) bind(c, name='mgpu_log_to_file')
            import
            type(c_ptr), value :: file
            integer(c_int), value :: level
            character(c_char), intent(in) :: message(*)
        end subroutine

        subroutine c_log_nowhere(user, level, message) bind(c, name='mgpu_log_nowhere')
            import
            type(c_ptr), value :: user
            integer(c_int), value :: level
            character(c_char), intent(in) :: message(*)
        end subroutine

        subroutine c_device_options_init(options, size) bind(c, name='mgpu_device_options_init')
            import
            type(mgpu_device_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_device_create(options, device) bind(c, name='mgpu_device_create')
            import
            type(mgpu_device_options), intent(in) :: options
            type(c_ptr) :: device
        end function

        subroutine c_device_destroy(device) bind(c, name='mgpu_device_destroy')
            import
            type(c_ptr), value :: device
        end subroutine

        type(c_ptr) function c_device_describe(device) bind(c, name='mgpu_device_describe')
            import
            type(c_ptr), value :: device
        end function

        integer(c_int) function c_device_set_stream(device, stream) &
                bind(c, name='mgpu_device_set_stream')
            import
            type(c_ptr), value :: device, stream
        end function

        integer(c_int) function c_device_synchronize(device) bind(c, name='mgpu_device_synchronize')
            import
            type(c_ptr), value :: device
        end function

        subroutine c_ranks_init(ranks, size) bind(c, name='mgpu_ranks_init')
            import
            type(mgpu_ranks), intent(out) :: ranks
            integer(c_size_t), value :: size
        end subroutine

        logical(c_bool) function c_ranks_timed_out() bind(c, name='mgpu_ranks_timed_out')
            import
        end function

        subroutine c_comm_options_init(options, size) bind(c, name='mgpu_comm_options_init')
            import
            type(mgpu_comm_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_comm_create(device, ranks, options, comm) &
                bind(c, name='mgpu_comm_create')
            import
            type(c_ptr), value :: device
            type(mgpu_ranks), intent(in) :: ranks
            type(mgpu_comm_options), intent(in) :: options
            type(c_ptr) :: comm
        end function

        integer(c_int) function c_comm_create_from_nccl(device, nccl, options, comm) &
                bind(c, name='mgpu_comm_create_from_nccl')
            import
            type(c_ptr), value :: device, nccl
            type(mgpu_comm_options), intent(in) :: options
            type(c_ptr) :: comm
        end function

        subroutine c_comm_destroy(comm) bind(c, name='mgpu_comm_destroy')
            import
            type(c_ptr), value :: comm
        end subroutine

        integer(c_int) function c_comm_rank(comm) bind(c, name='mgpu_comm_rank')
            import
            type(c_ptr), value :: comm
        end function

        integer(c_int) function c_comm_size(comm) bind(c, name='mgpu_comm_size')
            import
            type(c_ptr), value :: comm
        end function

        integer(c_int) function c_comm_wait(comm) bind(c, name='mgpu_comm_wait')
            import
            type(c_ptr), value :: comm
        end function

        subroutine c_model_options_init(options, size) bind(c, name='mgpu_model_options_init')
            import
            type(mgpu_model_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_model_create(device, inputs, outputs, options, model) &
                bind(c, name='mgpu_model_create')
            import
            type(c_ptr), value :: device
            integer(c_int64_t), value :: inputs, outputs
            type(mgpu_model_options), intent(in) :: options
            type(c_ptr) :: model
        end function

        integer(c_int) function c_model_load(device, path, options, model) &
                bind(c, name='mgpu_model_load')
            import
            type(c_ptr), value :: device
            character(c_char), intent(in) :: path(*)
            type(mgpu_model_options), intent(in) :: options
            type(c_ptr) :: model
        end function

        integer(c_int) function c_model_share(model, device, instance) &
                bind(c, name='mgpu_model_share')
            import
            type(c_ptr), value :: model, device
            type(c_ptr) :: instance
        end function

        subroutine c_model_destroy(model) bind(c, name='mgpu_model_destroy')
            import
            type(c_ptr), value :: model
        end subroutine

        integer(c_int) function c_model_save(model, path) bind(c, name='mgpu_model_save')
            import
            type(c_ptr), value :: model
            character(c_char), intent(in) :: path(*)
        end function

        subroutine c_warm_start_options_init(options, size) &
                bind(c, name='mgpu_warm_start_options_init')
            import
            type(mgpu_warm_start_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_model_warm_start(model, path, options) &
                bind(c, name='mgpu_model_warm_start')
            import
            type(c_ptr), value :: model
            character(c_char), intent(in) :: path(*)
            type(mgpu_warm_start_options), intent(in) :: options
        end function

        type(c_ptr) function c_model_describe(model) bind(c, name='mgpu_model_describe')
            import
            type(c_ptr), value :: model
        end function

        type(c_ptr) function c_model_parameter(model, index) bind(c, name='mgpu_model_parameter')
            import
            type(c_ptr), value :: model
            integer(c_int), value :: index
        end function

        type(c_ptr) function c_model_range(model, side, index) bind(c, name='mgpu_model_range')
            import
            type(c_ptr), value :: model
            integer(c_int), value :: side, index
        end function

        integer(c_int) function c_model_find_range(model, side, name, range) &
                bind(c, name='mgpu_model_find_range')
            import
            type(c_ptr), value :: model
            integer(c_int), value :: side
            character(c_char), intent(in) :: name(*)
            type(c_ptr), intent(out) :: range
        end function

        integer(c_int) function c_model_read_parameter(model, name, values, count) &
                bind(c, name='mgpu_model_read_parameter')
            import
            type(c_ptr), value :: model, values
            character(c_char), intent(in) :: name(*)
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_model_write_parameter(model, name, values, count) &
                bind(c, name='mgpu_model_write_parameter')
            import
            type(c_ptr), value :: model, values
            character(c_char), intent(in) :: name(*)
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_model_predict(model, inputs, outputs) &
                bind(c, name='mgpu_model_predict')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, outputs
        end function

        integer(c_int) function c_model_predict_ensemble(model, inputs, mean, spread, members) &
                bind(c, name='mgpu_model_predict_ensemble')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, mean, spread, members
        end function

        integer(c_int) function c_section_acquire(model, section, read, packed) &
                bind(c, name='mgpu_section_acquire')
            import
            type(c_ptr), value :: model
            type(mgpu_section), intent(in) :: section
            logical(c_bool), value :: read
            type(c_ptr), intent(inout) :: packed
        end function

        integer(c_int) function c_section_release(model, section, write, packed) &
                bind(c, name='mgpu_section_release')
            import
            type(c_ptr), value :: model, packed
            type(mgpu_section), intent(in) :: section
            logical(c_bool), value :: write
        end function

        integer(c_int) function c_model_observe(model, inputs, targets, row_weights) &
                bind(c, name='mgpu_model_observe')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, targets, row_weights
        end function

        integer(c_int) function c_model_standardize(model, comm) &
                bind(c, name='mgpu_model_standardize')
            import
            type(c_ptr), value :: model, comm
        end function

        integer(c_int) function c_model_check_bounds(model, inputs, margin, outside) &
                bind(c, name='mgpu_model_check_bounds')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, outside
            real(c_double), value :: margin
        end function

        integer(c_int) function c_model_read_bounds(model, lowest, highest, count) &
                bind(c, name='mgpu_model_read_bounds')
            import
            type(c_ptr), value :: model
            real(c_double), intent(inout) :: lowest(*), highest(*)
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_model_write_bounds(model, lowest, highest, count) &
                bind(c, name='mgpu_model_write_bounds')
            import
            type(c_ptr), value :: model
            real(c_double), intent(in) :: lowest(*), highest(*)
            integer(c_int64_t), value :: count
        end function

        subroutine c_dataset_options_init(options, size) bind(c, name='mgpu_dataset_options_init')
            import
            type(mgpu_dataset_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_dataset_create(device, inputs, targets, options, dataset) &
                bind(c, name='mgpu_dataset_create')
            import
            type(c_ptr), value :: device
            type(mgpu_matrix), value :: inputs, targets
            type(mgpu_dataset_options), intent(in) :: options
            type(c_ptr) :: dataset
        end function

        subroutine c_dataset_destroy(dataset) bind(c, name='mgpu_dataset_destroy')
            import
            type(c_ptr), value :: dataset
        end subroutine

        integer(c_int) function c_model_evaluate(model, dataset, loss, scores) &
                bind(c, name='mgpu_model_evaluate')
            import
            type(c_ptr), value :: model, dataset
            integer(c_int), value :: loss
            type(mgpu_scores), intent(inout) :: scores
        end function

        integer(c_int) function c_trainer_run(trainer, last_step) bind(c, name='mgpu_trainer_run')
            import
            type(c_ptr), value :: trainer
            integer(c_int64_t), value :: last_step
        end function

        integer(c_int) function c_trainer_add_replay(trainer, capacity) &
                bind(c, name='mgpu_trainer_add_replay')
            import
            type(c_ptr), value :: trainer
            integer(c_int64_t), value :: capacity
        end function

        integer(c_int) function c_trainer_remember(trainer, inputs, targets, options) &
                bind(c, name='mgpu_trainer_remember')
            import
            type(c_ptr), value :: trainer
            type(mgpu_matrix), value :: inputs, targets
            type(mgpu_step_options), intent(in) :: options
        end function

        integer(c_int) function c_trainer_replay(trainer, rows, options) &
                bind(c, name='mgpu_trainer_replay')
            import
            type(c_ptr), value :: trainer
            integer(c_int64_t), value :: rows
            type(mgpu_step_options), intent(in) :: options
        end function

        integer(c_int) function c_trainer_keep_array(trainer, name, data, type, count) &
                bind(c, name='mgpu_trainer_keep_array')
            import
            type(c_ptr), value :: trainer, data
            character(c_char), intent(in) :: name(*)
            integer(c_int), value :: type
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_trainer_save_if_due(trainer) &
                bind(c, name='mgpu_trainer_save_if_due')
            import
            type(c_ptr), value :: trainer
        end function

        integer(c_int) function c_trainer_should_stop(trainer, stop) &
                bind(c, name='mgpu_trainer_should_stop')
            import
            type(c_ptr), value :: trainer
            logical(c_bool) :: stop
        end function

        subroutine c_events_options_init(options, size) bind(c, name='mgpu_events_options_init')
            import
            type(mgpu_events_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_events_create(device, folder, options, events) &
                bind(c, name='mgpu_events_create')
            import
            type(c_ptr), value :: device
            character(c_char), intent(in) :: folder(*)
            type(mgpu_events_options), intent(in) :: options
            type(c_ptr) :: events
        end function

        subroutine c_events_destroy(events) bind(c, name='mgpu_events_destroy')
            import
            type(c_ptr), value :: events
        end subroutine

        integer(c_int) function c_events_flush(events) bind(c, name='mgpu_events_flush')
            import
            type(c_ptr), value :: events
        end function

        integer(c_int) function c_events_start(events, first_step) &
                bind(c, name='mgpu_events_start')
            import
            type(c_ptr), value :: events
            integer(c_int64_t), value :: first_step
        end function

        integer(c_int) function c_events_scalar(events, tag, step, value) &
                bind(c, name='mgpu_events_scalar')
            import
            type(c_ptr), value :: events
            character(c_char), intent(in) :: tag(*)
            integer(c_int64_t), value :: step
            real(c_double), value :: value
        end function

        integer(c_int) function c_events_text(events, tag, step, text) &
                bind(c, name='mgpu_events_text')
            import
            type(c_ptr), value :: events
            character(c_char), intent(in) :: tag(*), text(*)
            integer(c_int64_t), value :: step
        end function

        subroutine c_summary_options_init(options, size) bind(c, name='mgpu_summary_options_init')
            import
            type(mgpu_summary_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_trainer_add_summaries(trainer, events, options) &
                bind(c, name='mgpu_trainer_add_summaries')
            import
            type(c_ptr), value :: trainer, events
            type(mgpu_summary_options), intent(in) :: options
        end function

        integer(c_int) function c_model_read_statistics(model, side, mean, deviation, count) &
                bind(c, name='mgpu_model_read_statistics')
            import
            type(c_ptr), value :: model, mean, deviation
            integer(c_int), value :: side
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_model_write_statistics(model, side, mean, deviation, count) &
                bind(c, name='mgpu_model_write_statistics')
            import
            type(c_ptr), value :: model, mean, deviation
            integer(c_int), value :: side
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function c_model_live_weights(model, layout, weights) &
                bind(c, name='mgpu_model_live_weights')
            import
            type(c_ptr), value :: model
            character(c_char), intent(in) :: layout(*)
            type(c_ptr) :: weights
        end function

        subroutine c_optimizer_options_init(options, size) &
                bind(c, name='mgpu_optimizer_options_init')
            import
            type(mgpu_optimizer_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        subroutine c_trainer_options_init(options, size) bind(c, name='mgpu_trainer_options_init')
            import
            type(mgpu_trainer_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_trainer_create(model, dataset, options, trainer) &
                bind(c, name='mgpu_trainer_create')
            import
            type(c_ptr), value :: model, dataset
            type(mgpu_trainer_options), intent(in) :: options
            type(c_ptr) :: trainer
        end function

        subroutine c_trainer_destroy(trainer) bind(c, name='mgpu_trainer_destroy')
            import
            type(c_ptr), value :: trainer
        end subroutine

        type(c_ptr) function c_trainer_progress(trainer) bind(c, name='mgpu_trainer_progress')
            import
            type(c_ptr), value :: trainer
        end function

        subroutine c_step_options_init(options, size) bind(c, name='mgpu_step_options_init')
            import
            type(mgpu_step_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_trainer_step(trainer, inputs, targets, options) &
                bind(c, name='mgpu_trainer_step')
            import
            type(c_ptr), value :: trainer
            type(mgpu_matrix), value :: inputs, targets
            type(mgpu_step_options), intent(in) :: options
        end function

        integer(c_int) function c_trainer_accumulate(trainer, inputs, targets, options) &
                bind(c, name='mgpu_trainer_accumulate')
            import
            type(c_ptr), value :: trainer
            type(mgpu_matrix), value :: inputs, targets
            type(mgpu_step_options), intent(in) :: options
        end function

        integer(c_int) function c_trainer_forward(trainer, instance, inputs, outputs) &
                bind(c, name='mgpu_trainer_forward')
            import
            type(c_ptr), value :: trainer, instance
            type(mgpu_matrix), value :: inputs, outputs
        end function

        integer(c_int) function c_trainer_backward(trainer, instance, output_gradient, &
                input_gradient) bind(c, name='mgpu_trainer_backward')
            import
            type(c_ptr), value :: trainer, instance
            type(mgpu_matrix), value :: output_gradient, input_gradient
        end function

        subroutine c_derivatives_init(derivatives, size) bind(c, name='mgpu_derivatives_init')
            import
            type(mgpu_derivatives), intent(out) :: derivatives
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_model_derivatives(model, inputs, derivatives) &
                bind(c, name='mgpu_model_derivatives')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs
            type(mgpu_derivatives), intent(in) :: derivatives
        end function

        integer(c_int) function c_model_jvp(model, inputs, vectors, outputs, products) &
                bind(c, name='mgpu_model_jvp')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, vectors, outputs, products
        end function

        integer(c_int) function c_model_vjp(model, inputs, vectors, outputs, products) &
                bind(c, name='mgpu_model_vjp')
            import
            type(c_ptr), value :: model
            type(mgpu_matrix), value :: inputs, vectors, outputs, products
        end function

        integer(c_int) function c_trainer_forward_derivatives(trainer, inputs, derivatives) &
                bind(c, name='mgpu_trainer_forward_derivatives')
            import
            type(c_ptr), value :: trainer
            type(mgpu_matrix), value :: inputs
            type(mgpu_derivatives), intent(in) :: derivatives
        end function

        integer(c_int) function c_trainer_backward_derivatives(trainer, inputs, gradients) &
                bind(c, name='mgpu_trainer_backward_derivatives')
            import
            type(c_ptr), value :: trainer
            type(mgpu_matrix), value :: inputs
            type(mgpu_derivatives), intent(in) :: gradients
        end function

        integer(c_int) function c_trainer_update(trainer) bind(c, name='mgpu_trainer_update')
            import
            type(c_ptr), value :: trainer
        end function

        integer(c_int) function c_trainer_discard(trainer) bind(c, name='mgpu_trainer_discard')
            import
            type(c_ptr), value :: trainer
        end function

        integer(c_int) function c_signals_catch(signals, count) bind(c, name='mgpu_signals_catch')
            import
            type(c_ptr), value :: signals
            integer(c_int), value :: count
        end function

        integer(c_int) function c_signals_caught() bind(c, name='mgpu_signals_caught')
            import
        end function

        subroutine c_signals_release() bind(c, name='mgpu_signals_release')
        end subroutine

        integer(c_int) function c_trainer_wait(trainer, scores) bind(c, name='mgpu_trainer_wait')
            import
            type(c_ptr), value :: trainer, scores
        end function

        subroutine c_validation_options_init(options, size) &
                bind(c, name='mgpu_validation_options_init')
            import
            type(mgpu_validation_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_trainer_add_validation(trainer, dataset, options) &
                bind(c, name='mgpu_trainer_add_validation')
            import
            type(c_ptr), value :: trainer, dataset
            type(mgpu_validation_options), intent(in) :: options
        end function

        integer(c_int) function c_trainer_validate(trainer, loss) &
                bind(c, name='mgpu_trainer_validate')
            import
            type(c_ptr), value :: trainer
            real(c_double), value :: loss
        end function

        type(c_ptr) function c_trainer_validation(trainer) bind(c, name='mgpu_trainer_validation')
            import
            type(c_ptr), value :: trainer
        end function

        type(c_ptr) function c_model_output_scores(model, index) &
                bind(c, name='mgpu_model_output_scores')
            import
            type(c_ptr), value :: model
            integer(c_int64_t), value :: index
        end function

        integer(c_int) function c_trainer_finish(trainer) bind(c, name='mgpu_trainer_finish')
            import
            type(c_ptr), value :: trainer
        end function

        integer(c_int) function c_trainer_save(trainer, path) bind(c, name='mgpu_trainer_save')
            import
            type(c_ptr), value :: trainer
            character(c_char), intent(in) :: path(*)
        end function

        integer(c_int) function c_trainer_load(trainer, path) bind(c, name='mgpu_trainer_load')
            import
            type(c_ptr), value :: trainer
            character(c_char), intent(in) :: path(*)
        end function

        integer(c_int) function c_trainer_set_note(trainer, note) &
                bind(c, name='mgpu_trainer_set_note')
            import
            type(c_ptr), value :: trainer
            character(c_char), intent(in) :: note(*)
        end function

        type(c_ptr) function c_trainer_note(trainer) bind(c, name='mgpu_trainer_note')
            import
            type(c_ptr), value :: trainer
        end function

        subroutine c_checkpoint_options_init(options, size) &
                bind(c, name='mgpu_checkpoint_options_init')
            import
            type(mgpu_checkpoint_options), intent(out) :: options
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function c_trainer_use_folder(trainer, folder, options) &
                bind(c, name='mgpu_trainer_use_folder')
            import
            type(c_ptr), value :: trainer
            character(c_char), intent(in) :: folder(*)
            type(mgpu_checkpoint_options), intent(in) :: options
        end function
    end interface
end module
