! Derivatives by the inputs: mgpu/derivatives.h. A sample's Jacobian is (outputs, inputs).

module mgpu_derivative_views
    use mgpu_c
    use mgpu_errors
    use mgpu_models
    use mgpu_trainers
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_jacobian, mgpu_model_jvp, mgpu_model_vjp, mgpu_model_derivatives
    public :: mgpu_trainer_forward_derivatives, mgpu_trainer_backward_derivatives

    interface mgpu_model_jacobian
        module procedure jacobian_views
    end interface

    interface mgpu_model_jvp
        module procedure jvp_views
    end interface

    interface mgpu_model_vjp
        module procedure vjp_views
    end interface

    interface mgpu_model_derivatives
        module procedure derivatives_views
    end interface

    interface mgpu_trainer_forward_derivatives
        module procedure forward_views
    end interface

    interface mgpu_trainer_backward_derivatives
        module procedure backward_views
    end interface

contains

    integer function jacobian_views(model, inputs, outputs, jacobian) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, outputs, jacobian

        status = derivatives_views(model, inputs, outputs, jacobian)
    end function

    integer function derivatives_views(model, inputs, outputs, jacobian, second, laplacian, along) &
            result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs
        type(mgpu_view), intent(in), optional :: outputs, jacobian, second, laplacian
        integer, intent(in), optional :: along(:)

        status = differentiate(c_model_derivatives, model%handle, to_output, model, inputs, &
                               outputs, jacobian, second, laplacian, along)
    end function

    integer function forward_views(trainer, inputs, outputs, jacobian, second, laplacian, along) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs
        type(mgpu_view), intent(in), optional :: outputs, jacobian, second, laplacian
        integer, intent(in), optional :: along(:)

        status = differentiate(c_trainer_forward_derivatives, trainer%handle, to_output, &
                               trainer%model, inputs, outputs, jacobian, second, laplacian, along)
    end function

    ! Each array holds the gradient of the caller's loss by what it is named for.
    integer function backward_views(trainer, inputs, outputs, jacobian, second, laplacian, along) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs
        type(mgpu_view), intent(in), optional :: outputs, jacobian, second, laplacian
        integer, intent(in), optional :: along(:)

        status = differentiate(c_trainer_backward_derivatives, trainer%handle, to_input, &
                               trainer%model, inputs, outputs, jacobian, second, laplacian, along)
    end function

    integer function differentiate(run, handle, to_matrix, model, inputs, outputs, jacobian, &
            second, laplacian, along) result(status)
        procedure(c_model_derivatives) :: run
        type(c_ptr), intent(in) :: handle
        procedure(to_input) :: to_matrix
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs
        type(mgpu_view), intent(in), optional :: outputs, jacobian, second, laplacian
        integer, intent(in), optional :: along(:)
        integer(c_int), allocatable, target :: from_zero(:)
        integer(c_int64_t) :: chosen
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x
        type(mgpu_derivatives) :: d

        status = mgpu_model_describe(model, info)
        if (status /= MGPU_OK) return
        call c_derivatives_init(d, c_sizeof(d))
        d%by_input = .true.
        chosen = info%inputs
        if (present(along)) then
            status = check_along(along, info%inputs)
            if (status /= MGPU_OK) return
            allocate (from_zero, source=int(along - 1, c_int))
            d%along = c_loc(from_zero)
            d%along_count = size(along)
            chosen = size(along)
        end if
        call check_order(jacobian, info%outputs, info%inputs, 'jacobian', status)
        call check_order(second, info%outputs, chosen, 'second', status)
        copies%model = model%handle
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_matrix(outputs, info%outputs, 'outputs', copies, d%outputs, status)
        call to_matrix(jacobian, info%outputs*info%inputs, 'jacobian', copies, d%jacobian, status)
        call to_matrix(second, info%outputs*chosen, 'second', copies, d%second, status)
        call to_matrix(laplacian, info%outputs, 'laplacian', copies, d%laplacian, status)
        if (status == MGPU_OK) status = run(handle, x, d)
        call release_copies(copies, status)
    end function

    ! C's messages would count from 0.
    integer function check_along(along, inputs) result(status)
        integer, intent(in) :: along(:)
        integer(c_int64_t), intent(in) :: inputs
        character(20) :: last
        logical :: valid
        integer :: j

        valid = size(along) > 0 .and. all(along >= 1 .and. along <= inputs)
        do j = 2, size(along)
            valid = valid .and. all(along(:j - 1) /= along(j))
        end do
        status = MGPU_OK
        if (valid) return
        write (last, '(i0)') inputs
        status = refuse('along must list inputs from 1 to '//trim(last)//', and none twice')
    end function

    ! C sees only the count, which a transposed matrix would meet. One axis may stand for both.
    subroutine check_order(view, outputs, inputs, name, status)
        type(mgpu_view), intent(in), optional :: view
        integer(c_int64_t), intent(in) :: outputs, inputs
        character(*), intent(in) :: name
        integer, intent(inout) :: status
        character(80) :: wanted
        integer :: first

        if (status /= MGPU_OK .or. .not. present(view) .or. min(outputs, inputs) == 1) return
        if (view%rank < 2) return
        if (view%shape(merge(view%rank, 1, view%samples_first)) == outputs*inputs) return
        first = merge(view%rank - 1, 1, view%samples_first)
        if (all(view%shape(first:first + 1) == [outputs, inputs])) return
        write (wanted, '(i0, ", ", i0)') outputs, inputs
        status = refuse(name//' needs the shape ('//trim(wanted)//') for a sample, in the ' &
            //trim(merge('last ', 'first', view%samples_first))//' axes; see samples_first')
    end subroutine

    ! ---- Products with vectors ----

    integer function jvp_views(model, inputs, vectors, outputs, products) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, vectors, outputs, products

        status = multiply(c_model_jvp, .false., model, inputs, vectors, outputs, products)
    end function

    integer function vjp_views(model, inputs, vectors, outputs, products) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, vectors, outputs, products

        status = multiply(c_model_vjp, .true., model, inputs, vectors, outputs, products)
    end function

    integer function multiply(run, from_left, model, inputs, vectors, outputs, products) &
            result(status)
        procedure(c_model_jvp) :: run
        logical, intent(in) :: from_left
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, vectors, outputs, products
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, v, y, p

        status = mgpu_model_describe(model, info)
        if (status /= MGPU_OK) return
        copies%model = model%handle
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_input(vectors, merge(info%outputs, info%inputs, from_left), 'vectors', copies, v, &
                      status)
        call to_output(outputs, info%outputs, 'outputs', copies, y, status)
        call to_output(products, merge(info%inputs, info%outputs, from_left), 'products', copies, &
                       p, status)
        if (status == MGPU_OK) status = run(model%handle, x, v, y, p)
        call release_copies(copies, status)
    end function
end module

#define WP c_float

module mgpu_derivatives32_1_1
#define X_SHAPE :
#define Y_SHAPE :
#define J_SHAPE :, :
#include "derivative_calls.inc"
end module

module mgpu_derivatives32_2_1
#define X_SHAPE :, :
#define Y_SHAPE :
#define J_SHAPE :, :
#define ONE_OUTPUT
#include "derivative_calls.inc"
end module

module mgpu_derivatives32_2_2
#define X_SHAPE :, :
#define Y_SHAPE :, :
#define J_SHAPE :, :, :
#include "derivative_calls.inc"
end module

module mgpu_derivatives32_3_3
#define X_SHAPE :, :, :
#define Y_SHAPE :, :, :
#define J_SHAPE :, :, :
#include "derivative_calls.inc"
end module

#undef WP

#define WP c_double

module mgpu_derivatives64_1_1
#define X_SHAPE :
#define Y_SHAPE :
#define J_SHAPE :, :
#include "derivative_calls.inc"
end module

module mgpu_derivatives64_2_1
#define X_SHAPE :, :
#define Y_SHAPE :
#define J_SHAPE :, :
#define ONE_OUTPUT
#include "derivative_calls.inc"
end module

module mgpu_derivatives64_2_2
#define X_SHAPE :, :
#define Y_SHAPE :, :
#define J_SHAPE :, :, :
#include "derivative_calls.inc"
end module

module mgpu_derivatives64_3_3
#define X_SHAPE :, :, :
#define Y_SHAPE :, :, :
#define J_SHAPE :, :, :
#include "derivative_calls.inc"
end module

#undef WP

module mgpu_differentiating
    use mgpu_derivative_views
    use mgpu_derivatives32_1_1
    use mgpu_derivatives32_2_1
    use mgpu_derivatives32_2_2
    use mgpu_derivatives32_3_3
    use mgpu_derivatives64_1_1
    use mgpu_derivatives64_2_1
    use mgpu_derivatives64_2_2
    use mgpu_derivatives64_3_3
end module
