! Every kind, rank and layout of array, in predictions and in steps.
program arrays_test
    use, intrinsic :: ieee_arithmetic
    use checks
    implicit none
    real(real64), target :: x(4, 6), y(2, 6), t(2, 6)

    x = values(4, 6, 1)
    y = matmul(w, x)
    t = values(2, 6, 2)
    call open_device()
    call start(MGPU_LOSS_MSE)
    call whole_arrays()
    call sections()
    call uneven_sections()
    call bad_shapes()
    call steps()
    call weights()
    call labels()
    call step_in_parts()
    call close_device()

contains

    subroutine whole_arrays()
        real(real64) :: out(2, 6), grid(2, 3, 2), planes(3, 2, 2), columns(6, 2), row(2)
        real(real32), target :: single(2, 6)

        call mgpu_check(mgpu_model_predict(model, x, out))
        call expect_close([out], [y], 'rank 2')
        call mgpu_check(mgpu_model_predict(model, real(x, real32), single))
        call expect_close([real(single, real64)], [y], 'real32')
        call mgpu_check(mgpu_model_predict(model, x(:, 3), row))
        call expect_close(row, y(:, 3), 'one row')
        call mgpu_check(mgpu_model_predict(model, reshape(x, [4, 3, 2]), grid))
        call expect_close([grid], [y], 'a sample at each point of a grid')
        call mgpu_check(mgpu_model_predict(model, reshape(-x, [2, 2, 6]), out))
        call expect_close([out], [-y], 'a grid in each sample')
        call mgpu_check(mgpu_model_predict(model, transpose(x), columns, samples_first=.true.))
        call expect_close([columns], [transpose(y)], 'samples first')
        call mgpu_check(mgpu_model_predict(model, reshape(transpose(x), [3, 2, 4]), planes, .true.))
        call expect_close([planes], [transpose(y)], 'samples first, on a grid')
        single = 0
        call mgpu_check(mgpu_model_predict(model, mgpu_array(x), mgpu_array(single)))
        call expect_close([real(single, real64)], [y], 'mixed kinds')
    end subroutine

    subroutine sections()
        real(real64) :: wide(0:8, -1:12), out(5, 3, 2), expected(5, 3, 2)

        wide = 9
        wide(1:7:2, 1:11:2) = x
        out = 7
        expected = 7
        expected(2:3, :, :) = reshape(y, [2, 3, 2])
        call mgpu_check(mgpu_model_predict(model, x(:, 1:0), out(2:3, 1:0, 1)))
        call mgpu_check(mgpu_model_predict(model, wide(1:7:2, 1:5:2), out(2:3, :, 1)))
        call mgpu_check(mgpu_model_predict(model, wide(1:7:2, 7:11:2), out(2:3, :, 2)))
        call expect_close([out], [expected], 'sections of rank 2')
        out = 7
        call mgpu_check(mgpu_model_predict(model, reshape(x, [4, 3, 2]), out(2:3, :, :)))
        call expect_close([out], [expected], 'a section of rank 3')
    end subroutine

    ! Reversed axes, and a grid within its halo, which no pair of strides describes.
    subroutine uneven_sections()
        real(real64) :: u(9, 0:4, 0:3), expected(9, 0:4, 0:3), out(2, 6), v(0:4, 0:3, 6)
        real(real32) :: gaps(4, 4)
        integer :: classes(0:4, 0:3)

        call mgpu_check(mgpu_model_predict(model, x(4:1:-1, :), out(2:1:-1, 6:1:-1)))
        call expect_close([out(2:1:-1, 6:1:-1)], [matmul(w, x(4:1:-1, :))], 'reversed axes')

        u = 7
        u(1:4, 1:3, 1:2) = reshape(x, [4, 3, 2])
        expected = u
        call expect_refused(mgpu_model_predict(model, u(1:4, 1:3, 1:2), u(5:6, 1:3, 0:2)), '9')
        call expect_close([u], [expected], 'a refused call writes nothing')
        expected(5:6, 1:3, 1:2) = reshape(y, [2, 3, 2])
        call mgpu_check(mgpu_model_predict(model, u(1:4, 1:3, 1:2), u(5:6, 1:3, 1:2)))
        call expect_close([u], [expected], 'within a halo')

        v = 7
        v(1:3, 1:2, 1:4) = reshape(transpose(x), [3, 2, 4])
        call mgpu_check(mgpu_model_predict(model, v(1:3, 1:2, 1:4), v(1:3, 1:2, 5:6), .true.))
        call expect_close([v(1:3, 1:2, 5:6)], [transpose(y)], 'samples first, within a halo')

        u(5:6, 1:3, 1:2) = reshape(t, [2, 3, 2])
        u(9, :, :) = 1
        call mgpu_check(mgpu_trainer_step(trainer, u(1:4, 1:3, 1:2), u(5:6, 1:3, 1:2), &
            u(9, 1:3, 1:2), u(9, 1:0:-1, 0), input_gradient=u(1:4, 3:1:-1, 3:0:-3)))
        call expect_step(x, (y - t)/6, 'a step within a halo')
        call expect_close([u(1:4, 3:1:-1, 3:0:-3)], [matmul(transpose(w), y - t)], 'its gradient')

        classes = -1
        classes(1:3, 1:2) = 1
        out = exp(y)/spread(sum(exp(y), 1), 1, 2)
        out(2, :) = out(2, :) - 1
        call start(MGPU_LOSS_CROSS_ENTROPY)
        call mgpu_check(mgpu_trainer_step(trainer, u(1:4, 1:3, 1:2), classes(1:3, 1:2)))
        call expect_step(x, out/6, 'labels within a halo')

        call start(MGPU_LOSS_MSE)
        gaps = 7
        call mgpu_check(mgpu_model_read_parameter(model, kernel, gaps(3:2:-1, :)))
        call expect_close([real(gaps(3:2:-1, :), real64)], [w], 'a kernel read into a section')
        call mgpu_check(mgpu_model_write_parameter(model, kernel, gaps(2:3, :)))
        call mgpu_check(mgpu_model_predict(model, x, out))
        call expect_close([out], [y(2:1:-1, :)], 'a kernel written from a section')
    end subroutine

    subroutine bad_shapes()
        real(real64) :: out(2, 6)
        real(real32) :: flipped(4, 2), gaps(16)
        type(mgpu_model) :: unmade

        call expect_refused(mgpu_model_predict(model, transpose(x), out), &
            'inputs has the shape (6, 4), but a sample has 4 values, in the first axes')
        call expect_refused(mgpu_model_predict(model, x, out(:, :5)), '5')
        call expect_refused(mgpu_model_predict(unmade, x, out), 'has not been created')
        call expect_refused(mgpu_trainer_step(trainer, x, x(:3, :)), 'targets has the shape (3, 6)')
        call expect_refused(mgpu_model_read_parameter(model, kernel, flipped), '(outputs, inputs)')
        call expect_refused(mgpu_model_read_parameter(model, 'nobody', gaps), 'nobody')
    end subroutine

    ! With two outputs, a row's mean squared error has the gradient y - t.
    subroutine steps()
        real(real64) :: dx(6, 4)
        type(mgpu_scores) :: scores

        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_step(trainer, x, t))
        call mgpu_check(mgpu_trainer_wait(trainer, scores))
        call expect_close([scores%loss, real(scores%rows, real64)], [sum((y - t)**2)/12, 6d0], &
                          'scores')
        call expect_step(x, (y - t)/6, 'a step')

        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_step(trainer, transpose(x), transpose(t), input_gradient=dx, &
                                          samples_first=.true.))
        call expect_step(x, (y - t)/6, 'a step with samples first')
        call expect_close([dx], [matmul(transpose(y - t), w)], 'the gradient by the inputs')

        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_accumulate(trainer, x, 2*t))
        call mgpu_check(mgpu_trainer_discard(trainer))
        call mgpu_check(mgpu_trainer_accumulate(trainer, x(:, 1), t(:, 1)))
        call mgpu_check(mgpu_trainer_accumulate(trainer, x(:, 1:0), t(:, 1:0)))
        call mgpu_check(mgpu_trainer_accumulate(trainer, real(x(:, 2:), real32), &
                                                real(t(:, 2:), real32)))
        call mgpu_check(mgpu_trainer_update(trainer))
        call expect_step(x, (y - t)/6, 'accumulating')
    end subroutine

    subroutine weights()
        real(real64), parameter :: rows(3, 2) = reshape([1, 0, 2, 1, 3, 1], [3, 2])
        real(real64), parameter :: columns(2) = [2, 1]
        real(real64) :: grid(4, 3, 2), targets(2, 3, 2)

        grid = reshape(x, shape(grid))
        targets = reshape(t, shape(targets))
        grid(:, 2, 1) = ieee_value(1d0, ieee_quiet_nan)
        targets(:, 2, 1) = ieee_value(1d0, ieee_signaling_nan)
        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_step(trainer, grid, targets, rows, columns))
        call expect_step(x, (y - t)*spread([rows], 1, 2)*spread(columns, 2, 6)/sum(rows), 'weights')

        call expect(mgpu_trainer_step(trainer, grid, targets) == MGPU_OK, 'a step with a NaN')
        call expect(mgpu_trainer_wait(trainer) == MGPU_ERROR_NON_FINITE, 'finding the NaN')
    end subroutine

    subroutine labels()
        integer, parameter :: classes(6) = [0, 1, 1, 0, 1, 1]
        real(real64) :: dy(2, 6)

        dy = exp(y)/spread(sum(exp(y), 1), 1, 2)
        dy(1, :) = dy(1, :) - (1 - classes)
        dy(2, :) = dy(2, :) - classes
        call start(MGPU_LOSS_CROSS_ENTROPY)
        call mgpu_check(mgpu_trainer_step(trainer, x, classes))
        call expect_step(x, dy/6, 'labels')
        call start(MGPU_LOSS_CROSS_ENTROPY)
        call mgpu_check(mgpu_trainer_step(trainer, reshape(x, [4, 3, 2]), reshape(classes, [3, 2])))
        call expect_step(x, dy/6, 'labels on a grid')
    end subroutine

    subroutine step_in_parts()
        type(mgpu_model) :: twin
        real(real64) :: out(2, 6), dx(4, 6)

        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_model_share(model, device, twin))
        call mgpu_check(mgpu_trainer_forward(trainer, x(:, :2), out(:, :2)))
        call mgpu_check(mgpu_trainer_forward(trainer, x(:, 3:), out(:, 3:), twin))
        call expect_close([out], [y], 'forward')
        call mgpu_check(mgpu_trainer_backward(trainer, t(:, :2)))
        call mgpu_check(mgpu_trainer_backward(trainer, t(:, 3:), dx(:, 3:), instance=twin))
        call expect_close([dx(:, 3:)], [matmul(transpose(w), t(:, 3:))], 'backward')
        call mgpu_check(mgpu_trainer_update(trainer))
        call expect_step(x, t, 'the step in parts')
        call mgpu_trainer_destroy(trainer)
        call mgpu_model_destroy(twin)
    end subroutine
end program
