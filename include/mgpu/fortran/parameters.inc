! A model's parameters: mgpu/model.h. C's kernel[in][out] is kernel(out, in).

module mgpu_parameters
    use mgpu_arrays
    use mgpu_c
    use mgpu_errors
    use mgpu_models
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_parameter_name, mgpu_model_read_parameter, mgpu_model_write_parameter

    interface mgpu_model_read_parameter
        module procedure read_vector, read_kernel
    end interface

    interface mgpu_model_write_parameter
        module procedure write_vector, write_kernel
    end interface

contains

    ! In layer order, from index 1. '' past the last.
    function mgpu_model_parameter_name(model, index) result(name)
        type(mgpu_model), intent(in) :: model
        integer, intent(in) :: index
        character(:), allocatable :: name
        integer(c_int64_t) :: outputs

        call look_up(model, index, name, outputs)
    end function

    subroutine look_up(model, index, name, outputs)
        type(mgpu_model), intent(in) :: model
        integer, intent(in) :: index
        character(:), allocatable, intent(out) :: name
        integer(c_int64_t), intent(out) :: outputs
        type(mgpu_parameter_info), pointer :: info
        type(c_ptr) :: address

        name = ''
        outputs = 0
        address = c_model_parameter(model%handle, int(index - 1, c_int))
        if (.not. c_associated(address)) return
        call c_f_pointer(address, info)
        call copy_string(info%name, name)
        outputs = info%cols
    end subroutine

    ! C sees only the count, which a transposed kernel would meet.
    integer function copy_parameter(copy, is_output, model, name, values) result(status)
        procedure(c_model_read_parameter) :: copy
        logical, intent(in) :: is_output
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: name
        type(mgpu_view), intent(in) :: values
        character(:), allocatable :: known
        integer(c_int64_t) :: outputs
        type(section_copies) :: copies
        type(c_ptr) :: data
        integer :: index

        status = MGPU_OK
        do index = 1, huge(index) - 1
            call look_up(model, index, known, outputs)
            if (known == name .or. known == '') exit
        end do
        if (known /= '' .and. values%rank == 2 .and. values%shape(1) /= outputs) &
            status = refuse(known//' needs an array of the shape (outputs, inputs)')
        copies%model = model%handle
        call to_packed(values, is_output, copies, data, status)
        if (status == MGPU_OK) &
            status = copy(model%handle, trim(name)//c_null_char, data, product(values%shape))
        call release_copies(copies, status)
    end function

    integer function read_vector(model, name, values) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: name
        real(c_float), intent(inout), target :: values(:)

        status = copy_parameter(c_model_read_parameter, .true., model, name, mgpu_array(values))
    end function

    integer function read_kernel(model, name, values) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: name
        real(c_float), intent(inout), target :: values(:, :)

        status = copy_parameter(c_model_read_parameter, .true., model, name, mgpu_array(values))
    end function

    integer function write_vector(model, name, values) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: name
        real(c_float), intent(in), target :: values(:)

        status = copy_parameter(c_model_write_parameter, .false., model, name, mgpu_array(values))
    end function

    integer function write_kernel(model, name, values) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: name
        real(c_float), intent(in), target :: values(:, :)

        status = copy_parameter(c_model_write_parameter, .false., model, name, mgpu_array(values))
    end function
end module
