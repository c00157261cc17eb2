! Data sets: mgpu/dataset.h.

module mgpu_datasets
    use mgpu_c
    use mgpu_devices
    use mgpu_errors
    use mgpu_models
    use mgpu_views
    implicit none
    private
    public :: mgpu_dataset_create, mgpu_dataset_destroy, mgpu_model_evaluate, handle_of

    type, public :: mgpu_dataset
        type(c_ptr) :: handle = c_null_ptr
    end type

    interface mgpu_dataset_create
        module procedure create_from_views
    end interface

contains

    ! A sample is the first axis, or with samples_first the last, unless `features` says more.
    integer function create_from_views(device, inputs, targets, dataset, features, input_scale, &
            sample_size, seed, always_stream, batch_size, comm, same_rows) result(status)
        type(mgpu_device), intent(in) :: device
        type(mgpu_view), intent(in) :: inputs, targets
        type(mgpu_dataset), intent(inout) :: dataset
        integer, intent(in), optional :: features, sample_size, seed, batch_size
        real(c_double), intent(in), optional :: input_scale
        logical, intent(in), optional :: always_stream, same_rows
        type(mgpu_comm), intent(in), optional :: comm
        type(mgpu_dataset_options) :: options
        type(mgpu_matrix) :: x, y
        integer(c_int64_t) :: width

        call c_dataset_options_init(options, c_sizeof(options))
        if (present(input_scale)) options%input_scale = real(input_scale, c_float)
        if (present(sample_size)) options%sample_size = sample_size
        if (present(seed)) options%seed = seed
        if (present(always_stream)) options%always_stream = always_stream
        if (present(batch_size)) options%batch_size = batch_size
        if (present(comm)) options%comm = comm%handle
        if (present(same_rows)) options%same_rows = same_rows

        width = outer_width(inputs)
        if (present(features)) width = features
        status = MGPU_OK
        call to_lasting(inputs, width, 'inputs', x, status)
        width = outer_width(targets)
        if (x%rows > 0) width = product(targets%shape)/x%rows
        if (status == MGPU_OK .and. width*x%rows /= product(targets%shape)) &
            status = refuse('the targets do not have the same number of values for each sample')
        call to_lasting(targets, width, 'targets', y, status)
        if (status == MGPU_OK) &
            status = c_dataset_create(device%handle, x, y, options, dataset%handle)
    end function

    integer(c_int64_t) function outer_width(view)
        type(mgpu_view), intent(in) :: view

        outer_width = 1
        if (view%rank > 1) outer_width = view%shape(merge(view%rank, 1, view%samples_first))
    end function

    subroutine mgpu_dataset_destroy(dataset)
        type(mgpu_dataset), intent(inout) :: dataset

        call c_dataset_destroy(dataset%handle)
        dataset%handle = c_null_ptr
    end subroutine

    ! Of an optional argument. C would take a data set that has not been created for none.
    integer function handle_of(dataset, handle) result(status)
        type(mgpu_dataset), intent(in), optional :: dataset
        type(c_ptr), intent(out) :: handle

        status = MGPU_OK
        handle = c_null_ptr
        if (.not. present(dataset)) return
        handle = dataset%handle
        if (.not. c_associated(handle)) status = refuse('the data set has not been created')
    end function

    ! The loss is the one that the model is trained with, unless it is given.
    integer function mgpu_model_evaluate(model, dataset, scores, loss) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_dataset), intent(in) :: dataset
        type(mgpu_scores), intent(inout) :: scores
        integer(c_int), intent(in), optional :: loss
        type(mgpu_model_info) :: info

        status = mgpu_model_describe(model, info)
        if (present(loss)) info%loss = loss
        if (status == MGPU_OK) &
            status = c_model_evaluate(model%handle, dataset%handle, info%loss, scores)
    end function
end module
