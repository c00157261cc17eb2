! The calls that take arrays, for one kind and one pair of ranks: the body of a module whose inputs
! are real(WP) of rank X_RANK. Its targets and outputs have rank Y_RANK, and are the same type, or
! labels if LABELS is defined. Fortran 2008 has no dummy of any type or rank.

#if X_RANK == 1
#define X_SHAPE :
#define ROWS_SHAPE :
#elif X_RANK == 2
#define X_SHAPE :, :
#define ROWS_SHAPE :
#else
#define X_SHAPE :, :, :
#if Y_RANK == 1
#define ROWS_SHAPE :
#else
#define ROWS_SHAPE :, :
#endif
#endif

#if Y_RANK == 1
#define Y_SHAPE :
#elif Y_RANK == 2
#define Y_SHAPE :, :
#else
#define Y_SHAPE :, :, :
#endif

#ifdef LABELS
#define Y_TYPE integer(c_int32_t)
#else
#define Y_TYPE real(WP)
#endif

! Only one instance may serve a call that leaves out one of the two arrays.
#if X_RANK == Y_RANK
#define MAY_BE_ABSENT , optional
#define IF_PRESENT(array) if (present(array))
#else
#define MAY_BE_ABSENT
#define IF_PRESENT(array)
#endif

! The counts of mgpu_model_check_bounds have the shape of labels, or that of inputs of rank 1.
#if defined(LABELS) || X_RANK == 1
#define CHECKS_BOUNDS
#endif

    use mgpu_arrays
    use mgpu_bounds
    use mgpu_c
    use mgpu_datasets
    use mgpu_devices
    use mgpu_models
    use mgpu_standardizing
    use mgpu_trainers
    use mgpu_views
    implicit none
    private
    public :: mgpu_trainer_step, mgpu_trainer_accumulate, mgpu_trainer_remember
    public :: mgpu_dataset_create

    interface mgpu_trainer_step
        module procedure step
    end interface

    interface mgpu_trainer_accumulate
        module procedure accumulate
    end interface

    interface mgpu_trainer_remember
        module procedure remember
    end interface

    interface mgpu_dataset_create
        module procedure create_dataset
    end interface

#ifdef CHECKS_BOUNDS
    public :: mgpu_model_check_bounds

    interface mgpu_model_check_bounds
        module procedure check_bounds
    end interface
#endif

#ifndef LABELS
    public :: mgpu_model_predict, mgpu_model_observe, mgpu_trainer_forward, mgpu_trainer_backward

    interface mgpu_model_predict
        module procedure predict
    end interface

    interface mgpu_model_observe
        module procedure observe
    end interface

    interface mgpu_trainer_forward
        module procedure forward
    end interface

    interface mgpu_trainer_backward
        module procedure backward
    end interface
#endif

contains

    integer function step(trainer, inputs, targets, row_weights, column_weights, input_gradient, &
            samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        Y_TYPE, intent(in), target :: targets(Y_SHAPE)
        real(WP), intent(in), target, optional :: row_weights(ROWS_SHAPE), column_weights(:)
        real(WP), intent(inout), target, optional :: input_gradient(X_SHAPE)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: rows, columns, gradient

        if (present(row_weights)) rows = mgpu_array(row_weights)
        if (present(column_weights)) columns = mgpu_array(column_weights)
        if (present(input_gradient)) gradient = mgpu_array(input_gradient, samples_first)
        status = mgpu_trainer_step(trainer, mgpu_array(inputs, samples_first), &
            mgpu_array(targets, samples_first), rows, columns, gradient)
    end function

    integer function accumulate(trainer, inputs, targets, row_weights, column_weights, &
            input_gradient, samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        Y_TYPE, intent(in), target :: targets(Y_SHAPE)
        real(WP), intent(in), target, optional :: row_weights(ROWS_SHAPE), column_weights(:)
        real(WP), intent(inout), target, optional :: input_gradient(X_SHAPE)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: rows, columns, gradient

        if (present(row_weights)) rows = mgpu_array(row_weights)
        if (present(column_weights)) columns = mgpu_array(column_weights)
        if (present(input_gradient)) gradient = mgpu_array(input_gradient, samples_first)
        status = mgpu_trainer_accumulate(trainer, mgpu_array(inputs, samples_first), &
            mgpu_array(targets, samples_first), rows, columns, gradient)
    end function

    integer function remember(trainer, inputs, targets, row_weights, column_weights, &
            samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        Y_TYPE, intent(in), target :: targets(Y_SHAPE)
        real(WP), intent(in), target, optional :: row_weights(ROWS_SHAPE), column_weights(:)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: rows, columns

        if (present(row_weights)) rows = mgpu_array(row_weights)
        if (present(column_weights)) columns = mgpu_array(column_weights)
        status = mgpu_trainer_remember(trainer, mgpu_array(inputs, samples_first), &
            mgpu_array(targets, samples_first), rows, columns)
    end function

    ! The arrays are pointers here, so the compiler takes only variables with the target attribute.
    integer function create_dataset(device, inputs, targets, dataset, features, input_scale, &
            sample_size, seed, always_stream, batch_size, comm, same_rows, samples_first) &
            result(status)
        type(mgpu_device), intent(in) :: device
        real(WP), intent(in), pointer :: inputs(X_SHAPE)
        Y_TYPE, intent(in), pointer :: targets(Y_SHAPE)
        type(mgpu_dataset), intent(inout) :: dataset
        integer, intent(in), optional :: features, sample_size, seed, batch_size
        real(c_double), intent(in), optional :: input_scale
        logical, intent(in), optional :: always_stream, same_rows, samples_first
        type(mgpu_comm), intent(in), optional :: comm

        status = mgpu_dataset_create(device, mgpu_array(inputs, samples_first), &
            mgpu_array(targets, samples_first), dataset, features, input_scale, sample_size, seed, &
            always_stream, batch_size, comm, same_rows)
    end function

#ifdef CHECKS_BOUNDS
    integer function check_bounds(model, inputs, outside, margin, samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE)
        integer(c_int32_t), intent(inout), target :: outside(Y_SHAPE)
        real(c_double), intent(in), optional :: margin
        logical, intent(in), optional :: samples_first

        status = mgpu_model_check_bounds(model, mgpu_array(inputs, samples_first), &
            mgpu_array(outside), margin)
    end function
#endif

#ifndef LABELS
    integer function predict(model, inputs, outputs, samples_first, spread, members) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(inout), target :: outputs(Y_SHAPE)
        logical, intent(in), optional :: samples_first
        real(WP), intent(inout), target, optional :: spread(Y_SHAPE), members(Y_SHAPE)
        type(mgpu_view) :: deviations, each

        if (present(spread)) deviations = mgpu_array(spread, samples_first)
        if (present(members)) each = mgpu_array(members, samples_first)
        status = mgpu_model_predict(model, mgpu_array(inputs, samples_first), &
            mgpu_array(outputs, samples_first), deviations, each)
    end function

    integer function observe(model, inputs, targets, row_weights, samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(in), target MAY_BE_ABSENT :: targets(Y_SHAPE)
        real(WP), intent(in), target, optional :: row_weights(ROWS_SHAPE)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: y, rows

        IF_PRESENT(targets) y = mgpu_array(targets, samples_first)
        if (present(row_weights)) rows = mgpu_array(row_weights)
        status = mgpu_model_observe(model, mgpu_array(inputs, samples_first), y, rows)
    end function

    integer function forward(trainer, inputs, outputs, instance, samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(inout), target :: outputs(Y_SHAPE)
        type(mgpu_model), intent(in), optional :: instance
        logical, intent(in), optional :: samples_first

        status = mgpu_trainer_forward(trainer, mgpu_array(inputs, samples_first), &
            mgpu_array(outputs, samples_first), instance)
    end function

    integer function backward(trainer, output_gradient, input_gradient, instance, samples_first) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: output_gradient(Y_SHAPE)
        real(WP), intent(inout), target MAY_BE_ABSENT :: input_gradient(X_SHAPE)
        type(mgpu_model), intent(in), optional :: instance
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: gradient

        IF_PRESENT(input_gradient) gradient = mgpu_array(input_gradient, samples_first)
        status = mgpu_trainer_backward(trainer, mgpu_array(output_gradient, samples_first), &
            gradient, instance)
    end function
#endif

#undef X_RANK
#undef Y_RANK
#undef X_SHAPE
#undef Y_SHAPE
#undef ROWS_SHAPE
#undef Y_TYPE
#undef MAY_BE_ABSENT
#undef IF_PRESENT
#undef CHECKS_BOUNDS
