! Bounds, the replay buffer, kept arrays, data sets and summaries.
program online_test
    use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
    use, intrinsic :: iso_fortran_env, only: int64
    use checks
    implicit none
    character(:), allocatable :: folder

    call open_device()
    folder = 'online-'//trim(device_name)
    call execute_command_line('rm -rf '//folder)
    call check_bounds()
    call check_replay()
    call check_kept_arrays()
    call check_data_sets()
    call close_device()
    call execute_command_line('rm -rf '//folder)
    deallocate (folder)

contains

    subroutine check_bounds()
        real(real64) :: x(4, 6), grid(4, 4, 3), lowest(4), highest(4)
        integer :: outside(6), flags(0:3, 3), one(1)

        call start(MGPU_LOSS_MSE)
        x = values(4, 6, 1)
        call mgpu_check(mgpu_model_check_bounds(model, x, outside))
        call expect(all(outside == 4), 'a new model trusts nothing')
        call mgpu_check(mgpu_trainer_step(trainer, x, values(2, 6, 2)))
        call mgpu_check(mgpu_model_read_bounds(model, lowest, highest))
        call expect_close([lowest, highest], [minval(x, 2), maxval(x, 2)], 'the bounds')

        x(1:2, 2) = highest(1:2) + 0.01_real64
        x(3, 5) = ieee_value(x(3, 5), ieee_quiet_nan)
        call mgpu_check(mgpu_model_check_bounds(model, x, outside))
        call expect(all(outside == [0, 2, 0, 0, 1, 0]), 'the counts')
        call mgpu_check(mgpu_model_check_bounds(model, transpose(x), outside, margin=0.1_real64, &
                                                samples_first=.true.))
        call expect(all(outside == [0, 0, 0, 0, 1, 0]), 'a margin')
        call mgpu_check(mgpu_model_check_bounds(model, real(x(:, 2), real32), one))
        call expect(one(1) == 2, 'one sample')

        grid = 9
        grid(:, 2:3, :) = reshape(x, [4, 2, 3])
        flags = -1
        call mgpu_check(mgpu_model_check_bounds(model, grid(:, 2:3, :), flags(1:2, :)))
        call expect(all([flags] == [-1, 0, 2, -1, -1, 0, 0, -1, -1, 1, 0, -1]), 'within a halo')
        call mgpu_check(mgpu_model_write_bounds(model, lowest - 1, highest + 1))
        call mgpu_check(mgpu_model_check_bounds(model, x, outside))
        call expect(all(outside == [0, 0, 0, 0, 1, 0]), 'written bounds')
        call expect_refused(mgpu_model_read_bounds(model, lowest, highest(:3)), 'differ in size')
    end subroutine

    ! Of two rows it keeps one, which is then all that it can draw.
    subroutine check_replay()
        real(real64) :: x(4, 2), t(2, 2), dy(2, 1)

        call start(MGPU_LOSS_MSE)
        x = values(4, 2, 3)
        t = values(2, 2, 4)
        call mgpu_check(mgpu_trainer_add_replay(trainer, 5))
        call mgpu_check(mgpu_trainer_remember(trainer, x, t, row_weights=[0.0_real64, 2.0_real64]))
        call mgpu_check(mgpu_trainer_replay(trainer, 3, column_weights=[1.0_real64, 0.0_real64]))
        call mgpu_check(mgpu_trainer_replay(trainer, 3))
        call mgpu_check(mgpu_trainer_update(trainer))
        dy = matmul(w, x(:, 2:)) - t(:, 2:)
        dy(2, :) = dy(2, :)/2
        call expect_step(x(:, 2:), dy, 'a replayed step')
    end subroutine

    subroutine check_kept_arrays()
        real(real64), target :: u(2, 3, 2, 2)
        complex(real32), target :: modes(3)
        integer(int64), target :: time
        integer, target :: cells(2, 2)
        integer :: turn

        do turn = 1, 2
            u = 0
            modes = 0
            time = 0
            cells = 0
            call start(MGPU_LOSS_MSE)
            call expect_refused(mgpu_trainer_keep_array(trainer, 'u', u(:, 1:2, :, :)), 'has gaps')
            call mgpu_check(mgpu_trainer_keep_array(trainer, 'u', u))
            call mgpu_check(mgpu_trainer_keep_array(trainer, 'modes', modes))
            call mgpu_check(mgpu_trainer_keep_array(trainer, 'time ', time))
            call mgpu_check(mgpu_trainer_keep_array(trainer, 'cells', cells))
            call mgpu_check(mgpu_trainer_use_folder(trainer, folder//'/kept', every_steps=1))
            if (turn == 2) exit
            call mgpu_check(mgpu_trainer_step(trainer, values(4, 3, 1), values(2, 3, 2)))
            u = reshape(values(6, 4, 5), shape(u))
            modes = (1, 2)
            time = 2_int64**40 + 1
            cells = 7
            call mgpu_check(mgpu_trainer_save_if_due(trainer))
        end do
        call expect_close([u], [values(6, 4, 5)], 'a kept array')
        call expect(all(nint(aimag(modes)) == 2) .and. time == 2_int64**40 + 1 &
                    .and. all(cells == 7), 'the other types')
        call mgpu_trainer_destroy(trainer)
    end subroutine

    subroutine check_data_sets()
        real(real64), target :: x(4, 6), t(2, 6), halo(4, 4, 3), across(6, 2, 2)
        integer, target :: labels(6)
        type(mgpu_dataset) :: rows, classes, held_out
        type(mgpu_events) :: events
        type(mgpu_scores) :: scores
        type(mgpu_validation) :: validation

        call start(MGPU_LOSS_MSE)
        call mgpu_trainer_destroy(trainer)
        x = values(4, 6, 1)
        t = values(2, 6, 2)
        halo = 0
        call expect_refused(mgpu_dataset_create(device, halo(:, 2:3, :), t, rows), 'uneven gaps')
        call expect_refused(mgpu_dataset_create(device, x, t(:, :5), rows), 'for each sample')
        call expect_refused(mgpu_trainer_create(model, trainer, dataset=rows), 'not been created')

        across = reshape(transpose(x), shape(across))
        labels = maxloc(matmul(w, x), 1) - 1
        labels(1) = 1 - labels(1)
        call mgpu_check(mgpu_dataset_create(device, across, labels, classes, features=4, &
                                            samples_first=.true.))
        call mgpu_check(mgpu_model_evaluate(model, classes, scores, MGPU_LOSS_CROSS_ENTROPY))
        call expect_close([scores%accuracy], [5/6.0_real64], 'the accuracy')

        call mgpu_check(mgpu_dataset_create(device, x, t, rows))
        call mgpu_check(mgpu_trainer_create(model, trainer, MGPU_LOSS_MSE, dataset=rows, lr=lr, &
                                            optimizer=MGPU_OPTIMIZER_SGD, shuffle=.false.))
        call mgpu_check(mgpu_model_evaluate(model, rows, scores))
        call expect_close([scores%loss], [sum((matmul(w, x) - t)**2)/12], 'the loss')
        call mgpu_check(mgpu_events_create(device, folder//'/log', events))
        call expect_refused(mgpu_trainer_add_summaries(trainer, events, test_set=held_out), &
                            'not been created')
        call mgpu_check(mgpu_trainer_add_summaries(trainer, events, every_steps=1, test_set=rows, &
                                                   output_names='lift, drag'))
        call mgpu_check(mgpu_dataset_create(device, x(:, 1:5:2), t(:, 1:5:2), held_out))
        call mgpu_check(mgpu_trainer_add_validation(trainer, dataset=held_out, every_steps=1))
        call mgpu_check(mgpu_trainer_run(trainer, 1))
        call mgpu_check(mgpu_trainer_validation(trainer, validation))
        call expect(validation%best_step == 1 .and. validation%scores%rows == 3, 'a validation set')
        call expect_kernel(w - lr*matmul(matmul(w, x) - t, transpose(x))/6)
        call mgpu_check(mgpu_events_scalar(events, 'solver/residual', 1, 0.5_real64))
        call mgpu_check(mgpu_events_text(events, 'solver/scheme', 1_int64, 'upwind fluxes'))
        call mgpu_check(mgpu_events_flush(events))
        call expect_logged('solver/residual')
        call expect_logged('drag')
        call expect_logged('upwind fluxes')
        call expect_logged('mlp_l0/kernel')
        call mgpu_trainer_destroy(trainer)
        call mgpu_events_destroy(events)
        call mgpu_dataset_destroy(rows)
        call mgpu_dataset_destroy(held_out)
        call mgpu_dataset_destroy(classes)
    end subroutine

    subroutine expect_kernel(expected)
        real(real64), intent(in) :: expected(2, 4)
        real(real32) :: actual(2, 4)

        call mgpu_check(mgpu_model_read_parameter(model, kernel, actual))
        call expect_close([real(actual, real64)], [expected], 'a step on a data set')
    end subroutine

    subroutine expect_logged(text)
        character(*), intent(in) :: text
        integer :: code

        code = 1
        call execute_command_line("grep -rq '"//text//"' "//folder//'/log', exitstat=code)
        call expect(code == 0, 'logging '//text)
    end subroutine
end program
