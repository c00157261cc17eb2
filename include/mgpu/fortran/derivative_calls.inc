! The calls of derivatives.inc on arrays of real(WP): a module's body, whose inputs, outputs and
! Jacobians have X_SHAPE, Y_SHAPE and J_SHAPE. With ONE_OUTPUT the last two lack the outputs' axis.
! Only one instance for each rank of the inputs may serve the calls that can leave out arrays.

    use mgpu_arrays
    use mgpu_c
    use mgpu_derivative_views
    use mgpu_models
    use mgpu_trainers
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_jacobian, mgpu_model_jvp, mgpu_model_vjp

    interface mgpu_model_jacobian
        module procedure find_jacobian
    end interface

    interface mgpu_model_jvp
        module procedure jvp
    end interface

    interface mgpu_model_vjp
        module procedure vjp
    end interface

#ifndef ONE_OUTPUT
    public :: mgpu_model_derivatives
    public :: mgpu_trainer_forward_derivatives, mgpu_trainer_backward_derivatives

    interface mgpu_model_derivatives
        module procedure derivatives
    end interface

    interface mgpu_trainer_forward_derivatives
        module procedure forward
    end interface

    interface mgpu_trainer_backward_derivatives
        module procedure backward
    end interface
#endif

contains

    integer function find_jacobian(model, inputs, outputs, jacobian, samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(inout), target :: outputs(Y_SHAPE), jacobian(J_SHAPE)
        logical, intent(in), optional :: samples_first

        status = mgpu_model_jacobian(model, mgpu_array(inputs, samples_first), &
            mgpu_array(outputs, samples_first), mgpu_array(jacobian, samples_first))
    end function

    integer function jvp(model, inputs, vectors, outputs, products, samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE), vectors(X_SHAPE)
        real(WP), intent(inout), target :: outputs(Y_SHAPE), products(Y_SHAPE)
        logical, intent(in), optional :: samples_first

        status = mgpu_model_jvp(model, mgpu_array(inputs, samples_first), &
            mgpu_array(vectors, samples_first), mgpu_array(outputs, samples_first), &
            mgpu_array(products, samples_first))
    end function

    integer function vjp(model, inputs, vectors, outputs, products, samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE), vectors(Y_SHAPE)
        real(WP), intent(inout), target :: outputs(Y_SHAPE), products(X_SHAPE)
        logical, intent(in), optional :: samples_first

        status = mgpu_model_vjp(model, mgpu_array(inputs, samples_first), &
            mgpu_array(vectors, samples_first), mgpu_array(outputs, samples_first), &
            mgpu_array(products, samples_first))
    end function

#ifndef ONE_OUTPUT
    integer function derivatives(model, inputs, outputs, jacobian, second, laplacian, along, &
            samples_first) result(status)
        type(mgpu_model), intent(in) :: model
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(inout), target, optional :: outputs(Y_SHAPE), laplacian(Y_SHAPE)
        real(WP), intent(inout), target, optional :: jacobian(J_SHAPE), second(J_SHAPE)
        integer, intent(in), optional :: along(:)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: y, firsts, seconds, sums

        if (present(outputs)) y = mgpu_array(outputs, samples_first)
        if (present(jacobian)) firsts = mgpu_array(jacobian, samples_first)
        if (present(second)) seconds = mgpu_array(second, samples_first)
        if (present(laplacian)) sums = mgpu_array(laplacian, samples_first)
        status = mgpu_model_derivatives(model, mgpu_array(inputs, samples_first), &
            y, firsts, seconds, sums, along)
    end function

    integer function forward(trainer, inputs, outputs, jacobian, second, laplacian, along, &
            samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(inout), target, optional :: outputs(Y_SHAPE), laplacian(Y_SHAPE)
        real(WP), intent(inout), target, optional :: jacobian(J_SHAPE), second(J_SHAPE)
        integer, intent(in), optional :: along(:)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: y, firsts, seconds, sums

        if (present(outputs)) y = mgpu_array(outputs, samples_first)
        if (present(jacobian)) firsts = mgpu_array(jacobian, samples_first)
        if (present(second)) seconds = mgpu_array(second, samples_first)
        if (present(laplacian)) sums = mgpu_array(laplacian, samples_first)
        status = mgpu_trainer_forward_derivatives(trainer, mgpu_array(inputs, samples_first), &
            y, firsts, seconds, sums, along)
    end function

    integer function backward(trainer, inputs, outputs, jacobian, second, laplacian, along, &
            samples_first) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(WP), intent(in), target :: inputs(X_SHAPE)
        real(WP), intent(in), target, optional :: outputs(Y_SHAPE), laplacian(Y_SHAPE)
        real(WP), intent(in), target, optional :: jacobian(J_SHAPE), second(J_SHAPE)
        integer, intent(in), optional :: along(:)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: y, firsts, seconds, sums

        if (present(outputs)) y = mgpu_array(outputs, samples_first)
        if (present(jacobian)) firsts = mgpu_array(jacobian, samples_first)
        if (present(second)) seconds = mgpu_array(second, samples_first)
        if (present(laplacian)) sums = mgpu_array(laplacian, samples_first)
        status = mgpu_trainer_backward_derivatives(trainer, mgpu_array(inputs, samples_first), &
            y, firsts, seconds, sums, along)
    end function
#endif

#undef X_SHAPE
#undef Y_SHAPE
#undef J_SHAPE
#undef ONE_OUTPUT
