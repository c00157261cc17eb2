! The statistics of a model that standardises: mgpu/standardize.h.

module mgpu_standardizing
    use mgpu_arrays
    use mgpu_c
    use mgpu_devices
    use mgpu_errors
    use mgpu_models
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_observe, mgpu_model_standardize
    public :: mgpu_model_read_statistics, mgpu_model_write_statistics

    interface mgpu_model_observe
        module procedure observe_views
    end interface

contains

    integer function observe_views(model, inputs, targets, row_weights) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs
        type(mgpu_view), intent(in), optional :: targets, row_weights
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, y, w

        copies%model = model%handle
        status = mgpu_model_describe(model, info)
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_input(targets, info%outputs, 'targets', copies, y, status)
        call to_input(row_weights, 1_c_int64_t, 'row_weights', copies, w, status)
        if (status == MGPU_OK) status = c_model_observe(model%handle, x, y, w)
        call release_copies(copies, status)
    end function

    integer function mgpu_model_standardize(model, comm) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_comm), intent(in), optional :: comm
        type(mgpu_comm) :: ranks

        if (present(comm)) ranks = comm
        status = c_model_standardize(model%handle, ranks%handle)
    end function

    integer function copy_statistics(copy, is_output, model, side, mean, deviation) result(status)
        procedure(c_model_read_statistics) :: copy
        logical, intent(in) :: is_output
        type(mgpu_model), intent(in) :: model
        integer(c_int), intent(in) :: side
        type(mgpu_view), intent(in) :: mean, deviation
        type(section_copies) :: copies
        type(c_ptr) :: means, deviations

        status = MGPU_OK
        if (mean%shape(1) /= deviation%shape(1)) &
            status = refuse('mean and deviation differ in size')
        copies%model = model%handle
        call to_packed(mean, is_output, copies, means, status)
        call to_packed(deviation, is_output, copies, deviations, status)
        if (status == MGPU_OK) status = copy(model%handle, side, means, deviations, mean%shape(1))
        call release_copies(copies, status)
    end function

    integer function mgpu_model_read_statistics(model, side, mean, deviation) result(status)
        type(mgpu_model), intent(in) :: model
        integer(c_int), intent(in) :: side
        real(c_double), intent(inout), target :: mean(:), deviation(:)

        status = copy_statistics(c_model_read_statistics, .true., model, side, mgpu_array(mean), &
                                 mgpu_array(deviation))
    end function

    integer function mgpu_model_write_statistics(model, side, mean, deviation) result(status)
        type(mgpu_model), intent(in) :: model
        integer(c_int), intent(in) :: side
        real(c_double), intent(in), target :: mean(:), deviation(:)

        status = copy_statistics(c_model_write_statistics, .false., model, side, mgpu_array(mean), &
                                 mgpu_array(deviation))
    end function
end module
