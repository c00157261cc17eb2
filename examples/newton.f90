! An implicit step of a stiff reaction whose rates are a network, solved by Newton's method with the
! network's Jacobian. The closure is first fitted to the Brusselator's rates and their derivatives.
! A solver that has a trained one would call mgpu_model_load instead.
program newton
    use, intrinsic :: iso_fortran_env, only: real64
    use mgpu
    implicit none

    real(real64), parameter :: dt = 2, before(2) = [1.6_real64, 1.9_real64]
    real(real64), parameter :: rounding = 5e-6_real64 ! of a residual: the network computes in fp32
    type(mgpu_device) :: device
    type(mgpu_model) :: closure
    real(real64) :: u(2), rates(2), jacobian(2, 2), residual(2), norm, previous
    integer :: iteration

    call mgpu_check(mgpu_device_create(device, 'cpu', threads=1)) ! one row is no work for a GPU
    call fit_closure()

    ! Backward Euler: find u with u - before - dt*rates(u) = 0.
    u = before
    previous = 1
    do iteration = 0, 6
        call mgpu_check(mgpu_model_jacobian(closure, u, rates, jacobian))
        residual = u - before - dt*rates
        norm = norm2(residual)
        print '(a, i2, a, es9.2)', 'iteration', iteration, ': residual', norm
        if (iteration > 0 .and. norm > previous**2 + rounding) error stop 'that is not quadratic'
        if (norm < rounding) exit
        u = u - solve(reshape([1, 0, 0, 1], [2, 2]) - dt*jacobian, residual)
        previous = norm
    end do
    if (.not. norm < rounding) error stop 'it has not converged'

    call brusselator(u, rates, jacobian)
    norm = norm2(u - before - dt*rates)
    print '(a, 2f9.5, a, es9.2)', 'u =', u, '; with the true rates its residual is', norm
    if (.not. norm < 0.05_real64) error stop 'the closure is poor'

    call mgpu_model_destroy(closure)
    call mgpu_device_destroy(device)

contains

    ! df(i, j) is the derivative of f(i) by x(j).
    subroutine brusselator(x, f, df)
        real(real64), intent(in) :: x(2)
        real(real64), intent(out) :: f(2), df(2, 2)
        real(real64), parameter :: a = 1, b = 1.5_real64

        f = [a - (b + 1)*x(1) + x(1)**2*x(2), b*x(1) - x(1)**2*x(2)]
        df(1, :) = [2*x(1)*x(2) - (b + 1), x(1)**2]
        df(2, :) = [b - 2*x(1)*x(2), -x(1)**2]
    end subroutine

    subroutine fit_closure()
        integer, parameter :: side = 8, steps = 2000
        real(real64) :: x(2, side, side), targets(6, side, side), f(2), df(2, 2)
        type(mgpu_trainer) :: trainer
        integer :: i, j, step

        do j = 1, side
            do i = 1, side
                x(:, i, j) = 0.4_real64 + 2*[i - 1, j - 1]/(side - 1.0_real64)
                call brusselator(x(:, i, j), f, df)
                targets(:, i, j) = [f, df]
            end do
        end do
        call mgpu_check(mgpu_model_create(device, 2, 2, closure, layers='24,24', &
            activation=MGPU_ACTIVATION_SILU, standardize_inputs=.true., standardize_targets=.true.))
        call mgpu_check(mgpu_model_observe(closure, x, targets(:2, :, :)))
        call mgpu_check(mgpu_model_standardize(closure))
        call mgpu_check(mgpu_trainer_create(closure, trainer, loss=MGPU_LOSS_MSE, lr=2d-2, &
            schedule=MGPU_SCHEDULE_COSINE, decay_steps=steps, derivative_weight=1d0))
        do step = 1, steps
            call mgpu_check(mgpu_trainer_step(trainer, x, targets))
        end do
        call mgpu_check(mgpu_trainer_finish(trainer))
        call mgpu_trainer_destroy(trainer)
    end subroutine

    ! By Cramer's rule. For more unknowns, LAPACK's dgesv takes the matrix as it is.
    function solve(matrix, right) result(x)
        real(real64), intent(in) :: matrix(2, 2), right(2)
        real(real64) :: x(2)

        x = [matrix(2, 2)*right(1) - matrix(1, 2)*right(2), &
             matrix(1, 1)*right(2) - matrix(2, 1)*right(1)]
        x = x/(matrix(1, 1)*matrix(2, 2) - matrix(1, 2)*matrix(2, 1))
    end function
end program
