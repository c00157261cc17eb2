! The bounds of a model's inputs: mgpu/bounds.h.

module mgpu_bounds
    use mgpu_arrays
    use mgpu_c
    use mgpu_errors
    use mgpu_models
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_check_bounds, mgpu_model_read_bounds, mgpu_model_write_bounds

    interface mgpu_model_check_bounds
        module procedure check_views
    end interface

contains

    integer function check_views(model, inputs, outside, margin) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, outside
        real(c_double), intent(in), optional :: margin
        real(c_double) :: fraction
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, counts

        fraction = 0
        if (present(margin)) fraction = margin
        copies%model = model%handle
        status = mgpu_model_describe(model, info)
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_output(outside, 1_c_int64_t, 'outside', copies, counts, status)
        if (status == MGPU_OK) status = c_model_check_bounds(model%handle, x, fraction, counts)
        call release_copies(copies, status)
    end function

    integer function mgpu_model_read_bounds(model, lowest, highest) result(status)
        type(mgpu_model), intent(in) :: model
        real(c_double), intent(inout) :: lowest(:), highest(:)

        if (size(lowest) /= size(highest)) then
            status = refuse('lowest and highest differ in size')
        else
            status = c_model_read_bounds(model%handle, lowest, highest, &
                                         size(lowest, kind=c_int64_t))
        end if
    end function

    integer function mgpu_model_write_bounds(model, lowest, highest) result(status)
        type(mgpu_model), intent(in) :: model
        real(c_double), intent(in) :: lowest(:), highest(:)

        if (size(lowest) /= size(highest)) then
            status = refuse('lowest and highest differ in size')
        else
            status = c_model_write_bounds(model%handle, lowest, highest, &
                                          size(lowest, kind=c_int64_t))
        end if
    end function
end module
