! The model is y = tanh(matmul(w, x)), whose derivatives have closed forms.
program derivatives_test
    use, intrinsic :: iso_c_binding
    use checks
    implicit none

    interface
        integer(c_int) function device_alloc(handle, bytes, memory) &
                bind(c, name='mgpu_device_alloc')
            import
            type(c_ptr), value :: handle
            integer(c_int64_t), value :: bytes
            type(c_ptr) :: memory
        end function

        integer(c_int) function device_copy(handle, to, from, bytes) &
                bind(c, name='mgpu_device_copy')
            import
            type(c_ptr), value :: handle, to, from
            integer(c_int64_t), value :: bytes
        end function
    end interface

    integer, parameter :: n = 6
    real(real64) :: x(4, n), y(2, n), dy(2, 4, n), ddy(2, 4, n)
    integer :: i, k

    x = values(4, n, 1)
    y = tanh(matmul(w, x))
    do i = 1, n
        do k = 1, 4
            dy(:, k, i) = (1 - y(:, i)**2)*w(:, k)
            ddy(:, k, i) = -2*y(:, i)*dy(:, k, i)*w(:, k)
        end do
    end do

    call open_device()
    call start_curved()
    call jacobians()
    call products()
    call second_derivatives()
    call at_device_addresses()
    call refusals()
    call own_loss()
    call known_derivatives()
    call model_from_c()
    call one_output()
    call close_device()

contains

    subroutine start_curved()
        call mgpu_check(mgpu_model_create(device, 4, 2, model, layers='none', &
                                          output_activation=MGPU_ACTIVATION_TANH))
        call mgpu_check(mgpu_model_write_parameter(model, kernel, real(w, real32)))
    end subroutine

    subroutine jacobians()
        real(real64), target :: outputs(2, n), j(2, 4, n), grid_y(2, 3, 2), grid_j(8, 3, 2)
        real(real64), target :: first_y(n, 2), first_j(n, 2, 4), halo(3, 5, n)
        real(real32), target :: y32(2, n), j32(2, 4, n)

        call mgpu_check(mgpu_model_jacobian(model, x(:, 2), outputs(:, 1), j(:, :, 1)))
        call expect_close([outputs(:, 1), j(:, :, 1)], [y(:, 2), dy(:, :, 2)], 'one row')
        call mgpu_check(mgpu_model_jacobian(model, x, outputs, j))
        call expect_close([outputs, j], [y, dy], 'a batch')
        call mgpu_check(mgpu_model_jacobian(model, real(x, real32), y32, j32))
        call expect_close(real([y32, j32], real64), [y, dy], 'real32')
        call mgpu_check(mgpu_model_jacobian(model, reshape(x, [4, 3, 2]), grid_y, grid_j))
        call expect_close([grid_y, grid_j], [y, dy], 'a grid')
        call mgpu_check(mgpu_model_jacobian(model, transpose(x), first_y, first_j, .true.))
        call expect_close([(first_y(i, :), i=1, n), (first_j(i, :, :), i=1, n)], [y, dy], &
                          'samples first')
        halo = 7
        call mgpu_check(mgpu_model_jacobian(model, x, outputs, halo(2:, :4, :)))
        call expect_close([halo(2:, :4, :)], [dy], 'a section')
        call expect(all(abs([halo(1, :, :), halo(:, 5, :)] - 7) < 1e-9), 'the rest of its array')
        j = reshape([x, x], shape(j))
        call mgpu_check(mgpu_model_jacobian(model, mgpu_array(j(:, 1:2, 1)), mgpu_view(), &
                                            mgpu_array(j32(:, :, 3))))
        call expect_close([real(j32(:, :, 3), real64)], [dy(:, :, 1)], 'mixed kinds, no outputs')
    end subroutine

    subroutine products()
        real(real64) :: v(4, n), u(2, n), outputs(2, n), jv(2, n), uj(4, n)
        real(real32) :: y32(2), jv32(2), uj32(4)

        v = values(4, n, 2)
        u = values(2, n, 3)
        call mgpu_check(mgpu_model_jvp(model, x, v, outputs, jv))
        call expect_close([outputs, jv], [y, (matmul(dy(:, :, i), v(:, i)), i=1, n)], 'jvp')
        outputs = 0
        call mgpu_check(mgpu_model_vjp(model, x, u, outputs, uj))
        call expect_close([outputs, uj], [y, (matmul(u(:, i), dy(:, :, i)), i=1, n)], 'vjp')
        call mgpu_check(mgpu_model_jvp(model, real(x(:, 1), real32), real(v(:, 1), real32), &
                                       y32, jv32))
        call mgpu_check(mgpu_model_vjp(model, real(x(:, 1), real32), real(u(:, 1), real32), &
                                       y32, uj32))
        call expect_close(real([jv32, uj32], real64), [jv(:, 1), uj(:, 1)], 'one row of real32')
    end subroutine

    subroutine second_derivatives()
        real(real64) :: outputs(2, n), j(2, 4, n), second(2, 3, n), laplacian(2, n)
        real(real32) :: row(2, 4), first(n, 2)

        call mgpu_check(mgpu_model_derivatives(model, x, outputs, j, second, laplacian, [4, 1, 2]))
        call expect_close([outputs, j, second, laplacian], &
            [y, dy, ddy(:, [4, 1, 2], :), sum(ddy(:, [4, 1, 2], :), 2)], 'along chosen inputs')
        call mgpu_check(mgpu_model_derivatives(model, real(x(:, 3), real32), second=row))
        call expect_close([real(row, real64)], [ddy(:, :, 3)], 'along all inputs')
        call mgpu_check(mgpu_model_derivatives(model, real(transpose(x), real32), laplacian=first, &
                                               samples_first=.true.))
        call expect_close([real(transpose(first), real64)], [sum(ddy, 2)], 'a Laplacian')
    end subroutine

    ! Under gpusim the host crashes if it touches one.
    subroutine at_device_addresses()
        real(real64), target :: host(2, 8, n) ! a row's inputs, outputs, Jacobian and Laplacian
        real(real64), pointer :: field(:, :, :), rows(:, :)
        type(c_ptr) :: memory
        integer(c_int64_t), parameter :: bytes = 8*2*8*n

        host = 0
        host(:, :2, :) = reshape(x, [2, 2, n])
        call mgpu_check(device_alloc(device%handle, bytes, memory))
        call mgpu_check(device_copy(device%handle, memory, c_loc(host), bytes))
        call c_f_pointer(memory, field, shape(host))
        call c_f_pointer(memory, rows, [16, n])
        call mgpu_check(mgpu_model_derivatives(model, rows(:4, :), field(:, 3, :), &
                                               field(:, 7:4:-1, :), laplacian=field(:, 8, :)))
        call mgpu_check(device_copy(device%handle, c_loc(host), memory, bytes))
        call expect_close([host(:, 3, :), host(:, 7:4:-1, :), host(:, 8, :)], &
                          [y, dy, sum(ddy, 2)], 'device memory')
    end subroutine

    subroutine refusals()
        real(real64) :: outputs(2, n), transposed(4, 2, n), first(n, 4, 2), few(2, 4, n - 1)
        type(mgpu_model) :: none

        call expect_refused(mgpu_model_jacobian(model, x, outputs, transposed), 'shape (2, 4)')
        call expect_refused(mgpu_model_derivatives(model, transpose(x), second=first, &
                                                   samples_first=.true.), 'in the last axes')
        call expect_refused(mgpu_model_jacobian(model, x, outputs, few), 'jacobian')
        call expect_refused(mgpu_model_derivatives(model, x, laplacian=outputs, along=[0]), &
                            '1 to 4')
        call expect_refused(mgpu_model_derivatives(model, x, laplacian=outputs, along=[2, 2]), &
                            'twice')
        call expect_refused(mgpu_model_derivatives(model, x), 'empty')
        call expect_refused(mgpu_model_jacobian(none, x, outputs, few), 'not been created')
    end subroutine

    subroutine expect_gradient(gradient, what)
        real(real64), intent(in) :: gradient(2, 4)
        character(*), intent(in) :: what
        real(real32) :: actual(2, 4)

        call mgpu_check(mgpu_trainer_wait(trainer))
        call mgpu_check(mgpu_model_read_parameter(model, kernel, actual))
        call expect_close([real(actual, real64)], [w - lr*gradient], what)
    end subroutine

    ! The loss sum(g*dy) + sum(h*ddy(:, 3, :)), at the weights v.
    real(real64) function loss_at(v, g, h) result(loss)
        real(real64), intent(in) :: v(2, 4), g(2, 4, n), h(2, n)
        real(real64) :: t(2, n)
        integer :: row

        t = tanh(matmul(v, x))
        loss = 0
        do row = 1, n
            loss = loss + sum((1 - t(:, row)**2) &
                *(sum(g(:, :, row)*v, 2) - 2*t(:, row)*v(:, 3)**2*h(:, row)))
        end do
    end function

    subroutine own_loss()
        real(real64), parameter :: delta = 1e-5_real64
        real(real64) :: g(2, 4, n), h(2, n), found(2, n), gradient(2, 4), step(2, 4)

        g = reshape(values(8, n, 4), shape(g))
        h = values(2, n, 5)
        do k = 1, 4
            do i = 1, 2
                step = 0
                step(i, k) = delta
                gradient(i, k) = (loss_at(w + step, g, h) - loss_at(w - step, g, h))/(2*delta)
            end do
        end do
        call mgpu_check(mgpu_trainer_create(model, trainer, MGPU_LOSS_MSE, &
                                            optimizer=MGPU_OPTIMIZER_SGD, lr=lr))
        call mgpu_check(mgpu_trainer_forward_derivatives(trainer, x, laplacian=found, along=[3]))
        call expect_close([found], [ddy(:, 3, :)], 'the forward pass of a step')
        call mgpu_check(mgpu_trainer_backward_derivatives(trainer, x, jacobian=g, laplacian=h, &
                                                          along=[3]))
        call mgpu_check(mgpu_trainer_update(trainer))
        call expect_gradient(gradient, 'a step on a loss of our own')
    end subroutine

    ! On the linear model, whose Jacobian is w.
    subroutine known_derivatives()
        real(real64) :: targets(10, n), known(2, 4)

        known = values(2, 4, 6)
        do i = 1, n
            targets(:, i) = [matmul(w, x(:, i)), known]
        end do
        call start(MGPU_LOSS_MSE)
        call mgpu_trainer_destroy(trainer)
        call mgpu_check(mgpu_trainer_create(model, trainer, MGPU_LOSS_MSE, &
            optimizer=MGPU_OPTIMIZER_SGD, lr=lr, derivative_weight=3d0))
        call expect_refused(mgpu_trainer_step(trainer, x, targets(:2, :)), 'has 10 values')
        call mgpu_check(mgpu_trainer_step(trainer, x, targets))
        call expect_gradient(3*2*(w - known)/8, 'a step on known derivatives')
    end subroutine

    subroutine model_from_c()
        use mgpu_c, only: c_model_create, c_model_options_init, mgpu_model_options
        type(mgpu_model_options) :: options
        type(mgpu_model) :: row_major
        type(mgpu_trainer) :: refused

        call c_model_options_init(options, c_sizeof(options))
        call mgpu_check(c_model_create(device%handle, 4_c_int64_t, 2_c_int64_t, options, &
                                       row_major%handle))
        call expect_refused(mgpu_trainer_create(row_major, refused, MGPU_LOSS_MSE, &
                                                derivative_weight=1d0), 'targets_by_input')
        call mgpu_model_destroy(row_major)
    end subroutine

    subroutine one_output()
        real(real64) :: energy(n), gradient(4, n)

        call mgpu_trainer_destroy(trainer)
        call mgpu_model_destroy(model)
        call mgpu_check(mgpu_model_create(device, 4, 1, model, layers='none', &
                                          output_activation=MGPU_ACTIVATION_TANH))
        call mgpu_check(mgpu_model_write_parameter(model, kernel, real(w(2:, :), real32)))
        call mgpu_check(mgpu_model_jacobian(model, x, energy, gradient))
        call expect_close([energy, gradient], [y(2, :), dy(2, :, :)], 'the gradient of one output')
    end subroutine
end program
