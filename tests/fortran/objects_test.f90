! Keyword options, statistics and checkpoints.
program objects_test
    use checks
    implicit none
    real(real64) :: x(4, 6), t(2, 6)
    character(200) :: folder ! blank-padded, like every string here

    x = values(4, 6, 1)
    t = values(2, 6, 2)
    call open_device()
    folder = 'folder of '//device_name
    call execute_command_line("rm -rf '"//trim(folder)//"'")
    call expect(index(mgpu_device_name(device), trim(device_name)) == 1, 'the name of the device')
    call expect(verify(mgpu_version(), '.0123456789') == 0, 'the version')
    call start(MGPU_LOSS_MSE)
    call options_reach_their_fields()
    call checkpoints()
    call validation()
    call statistics()
    call bare_weights()
    call named_columns()
    call images()
    call ensemble()
    call signals()
    call close_device()
    call close_device() ! destroying twice does nothing

contains

    ! A protobuf field of fewer than 128 bytes.
    function field(number, bytes)
        integer, intent(in) :: number
        character(*), intent(in) :: bytes
        character(:), allocatable :: field

        field = achar(8*number + 2)//achar(len(bytes))//bytes
    end function

    ! ONNX's ValueInfoProto of floats, [n, width].
    function tensor(name, width)
        character(*), intent(in) :: name
        integer, intent(in) :: width
        character(:), allocatable :: tensor

        tensor = field(1, field(2, 'n'))//field(1, achar(8)//achar(width))
        tensor = field(1, name)//field(2, field(1, achar(8)//achar(1)//field(2, tensor)))
    end function

    ! y = a * b, where `a` has one column and `b` three.
    subroutine named_columns()
        character(:), allocatable :: graph
        type(mgpu_model) :: m
        integer :: unit, first, last

        graph = field(1, field(1, 'a')//field(1, 'b')//field(2, 'y')//field(4, 'Mul'))// &
                field(11, tensor('a', 1))//field(11, tensor('b', 3))//field(12, tensor('y', 3))
        open (newunit=unit, file=trim(folder)//'/net.onnx', access='stream', status='replace')
        write (unit) achar(8)//achar(8)//field(7, graph)//field(8, achar(16)//achar(13))
        close (unit)
        call mgpu_check(mgpu_model_load(device, trim(folder)//'/net.onnx', m))
        call expect(mgpu_model_range_name(m, MGPU_SIDE_INPUTS, 2) == 'b', 'the second input')
        call expect(mgpu_model_range_name(m, MGPU_SIDE_TARGETS, 2) == '', 'past the last output')
        call mgpu_check(mgpu_model_find_range(m, MGPU_SIDE_INPUTS, 'b  ', first, last))
        call expect(first == 2 .and. last == 4, 'the columns of b')
        call expect(mgpu_model_find_range(m, MGPU_SIDE_INPUTS, 'y', first, last) == &
                    MGPU_ERROR_NOT_FOUND, 'an output among the inputs')
        call mgpu_model_destroy(m)
    end subroutine

    ! Two 2 x 2 kernels whose names tell neither their order nor their layout.
    subroutine bare_weights()
        character(*), parameter :: header = &
            '{"p":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},'// &
            '"q":{"dtype":"F32","shape":[2,2],"data_offsets":[16,32]},'// &
            '"s":{"dtype":"F32","shape":[1],"data_offsets":[32,36]}}'
        real(real64) :: p(2, 2), q(2, 2), y(2)
        character(:), allocatable :: path
        type(mgpu_model) :: loaded
        integer :: unit

        p = reshape([1, 2, 3, 4]/4d0, [2, 2])
        q = reshape([1, -2, 0, 3]/4d0, [2, 2])
        path = trim(folder)//'/bare'
        open (newunit=unit, file=path, access='stream', status='replace')
        write (unit) int(len(header), selected_int_kind(18)), header, real([p, q, 1d0], real32)
        close (unit)
        call expect_refused(mgpu_model_load(device, path, loaded), 'left unused')
        call expect_refused(mgpu_model_load(device, path, loaded, layer_order='q,p', &
                                            ignore_weights='s', &
                                            kernel_layout=MGPU_KERNEL_LAYOUT_IN_OUT), &
                            'do not record their activation')
        call mgpu_check(mgpu_model_load(device, path, loaded, MGPU_ACTIVATION_TANH, &
                                        layer_order='q,p ', ignore_weights='s ', &
                                        kernel_layout=MGPU_KERNEL_LAYOUT_OUT_IN))
        call mgpu_check(mgpu_model_predict(loaded, x(:2, 1), y))
        call expect_close(y, matmul(tanh(matmul(x(:2, 1), q)), p), 'bare weights')
        call mgpu_check(mgpu_model_warm_start(loaded, path, exclude='mlp_l0/bias,mlp_l1/bias', &
                                              layer_order='p,q', ignore_weights='s', &
                                              kernel_layout=MGPU_KERNEL_LAYOUT_IN_OUT))
        call mgpu_check(mgpu_model_predict(loaded, x(:2, 1), y))
        call expect_close(y, matmul(q, tanh(matmul(p, x(:2, 1)))), 'a warm start from them')
        call mgpu_model_destroy(loaded)
    end subroutine

    subroutine signals()
        integer, parameter :: SIGTERM = 15
        interface
            subroutine raise(signal) bind(c)
                use, intrinsic :: iso_c_binding, only: c_int
                integer(c_int), value :: signal
            end subroutine
        end interface

        call expect(mgpu_signals_catch([-1]) == MGPU_ERROR_ARGUMENT, 'no such signal')
        call mgpu_check(mgpu_signals_catch())
        call raise(SIGTERM)
        call expect(mgpu_signals_caught() == SIGTERM, 'the signal that came')
        call mgpu_signals_release()
        call expect(mgpu_signals_caught() == 0, 'releasing the signals')
    end subroutine

    ! The library names the field whose value it refuses.
    subroutine options_reach_their_fields()
        type(mgpu_device) :: d
        type(mgpu_model) :: m
        type(mgpu_trainer) :: r
        type(mgpu_progress) :: progress

        call expect_refused(mgpu_device_create(d, 'abacus   '), "'abacus'")
        call expect_refused(mgpu_device_create(d, threads=-1), 'threads')
        call expect_refused(mgpu_device_create(d, memory_fraction=2d0), 'fraction')
        call expect_refused(mgpu_model_create(device, 4, 2, m, layers='8,x'), '8,x')
        call expect_refused(mgpu_model_create(device, 4, 2, m, activation=99), '99')
        call expect_refused(mgpu_model_create(device, 4, 2, m, output_activation=98), '98')
        call expect_refused(mgpu_model_create(device, 4, 2, m, precision=97), '97')
        call expect_refused(mgpu_model_create(device, 4, 2, m, executor=96), '96')
        call expect_refused(mgpu_model_create(device, 4, 2, m, dropout_keep_prob=2d0), 'keep')
        call expect_refused(mgpu_model_create(device, 4, 2, m, inference_batch_size=-3), '-3')
        call expect_refused(mgpu_trainer_create(model, r, batch_size=-4), '-4')
        call expect_refused(mgpu_trainer_create(model, r, trainable_scopes='nobody'), 'nobody')
        call expect_refused(mgpu_trainer_create(model, r, clip_norm=-1d0), 'clip')
        call expect_refused(mgpu_trainer_create(model, r, MGPU_LOSS_HUBER, -1d0), 'delta')
        call expect_refused(mgpu_trainer_create(model, r, momentum=2d0), 'momentum')
        call expect_refused(mgpu_trainer_create(model, r, beta1=2d0), 'beta1')
        call expect_refused(mgpu_trainer_create(model, r, beta2=2d0), 'beta2')
        call expect_refused(mgpu_trainer_create(model, r, eps=-1d0), 'eps')
        call expect_refused(mgpu_trainer_create(model, r, weight_decay=-1d0), 'decay')
        call expect_refused(mgpu_trainer_progress(r, progress), 'has not been created')

        call mgpu_check(mgpu_model_create(device, 4, 2, m, '3', scope='a/b  ', name='net  '))
        call expect(mgpu_model_parameter_name(m, 4) == 'a/b/net/net_l1/bias', 'the last name')
        call expect(mgpu_model_parameter_name(m, 5) == '', 'the name past the last')
        call mgpu_check(mgpu_trainer_create(m, r, MGPU_LOSS_L1, lr=0.5d0, warmup_steps=1, &
            schedule=MGPU_SCHEDULE_LINEAR, decay_steps=3, final_lr=0.1d0, skip_non_finite=.true.))
        call mgpu_check(mgpu_trainer_step(r, x, t))
        call mgpu_check(mgpu_trainer_step(r, x, t*1d300))
        call mgpu_check(mgpu_trainer_step(r, x, t))
        call mgpu_check(mgpu_trainer_wait(r))
        call mgpu_check(mgpu_trainer_progress(r, progress))
        call expect(progress%step == 3 .and. progress%skipped == 1, 'skipping')
        call expect_close([progress%learning_rate], [0.3d0], 'the schedule')
        call mgpu_trainer_destroy(r)
        call mgpu_model_destroy(m)
    end subroutine

    subroutine validation()
        real(real64), parameter :: losses(4) = [3d0, 2d0, 1.9d0, 2.5d0]
        type(mgpu_validation) :: state
        type(mgpu_output_scores), allocatable :: scores(:)
        integer :: i

        call start(MGPU_LOSS_MSE)
        call expect_refused(mgpu_trainer_validation(trainer, state), 'no validation')
        call expect_refused(mgpu_trainer_add_validation(trainer, min_lr=-1d0), 'min_lr')
        call mgpu_check(mgpu_trainer_add_validation(trainer, patience=2, plateau_patience=1, &
                                                    plateau_factor=0.5d0, min_improvement=0.1d0))
        do i = 1, size(losses)
            call mgpu_check(mgpu_trainer_step(trainer, x, t))
            call mgpu_check(mgpu_trainer_validate(trainer, losses(i)))
        end do
        call mgpu_check(mgpu_trainer_validation(trainer, state))
        call expect(state%best_step == 3 .and. state%out_of_patience, 'the best step')
        call expect_close([state%lr_factor, state%scores%loss], [0.25d0, 2.5d0], 'the plateaus')
        call expect_refused(mgpu_model_output_scores(model, scores), 'evaluate the model')
    end subroutine

    subroutine checkpoints()
        real(real64) :: dy(2, 6)

        dy = (matmul(w, x) - t)/6
        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_use_folder(trainer, folder, every_steps=5, keep=1))
        call mgpu_check(mgpu_trainer_set_note(trainer, 't = 0.5   '))
        call mgpu_check(mgpu_trainer_step(trainer, x, t))
        call mgpu_check(mgpu_trainer_finish(trainer))
        call mgpu_check(mgpu_trainer_save(trainer, trim(folder)//'/mine   '))

        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_use_folder(trainer, folder))
        call expect(mgpu_trainer_note(trainer)//'|' == 't = 0.5|', 'the note')
        call expect_step(x, dy, 'resuming')
        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_trainer_load(trainer, trim(folder)//'/mine'))
        call expect_step(x, dy, 'loading')
        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_model_warm_start(model, folder, exclude=kernel))
        call expect_step(x, 0*dy, 'a warm start without the kernel')
        call mgpu_check(mgpu_model_warm_start(model, folder))
        call expect_step(x, dy, 'a warm start')
    end subroutine

    ! A refusal shows the shape on any device, with cuDNN or without.
    subroutine images()
        type(mgpu_model) :: m
        integer :: status

        status = mgpu_model_create(device, 24, 2, m, 'conv2k5', image=mgpu_image_shape(4, 3, 2))
        call expect(status == MGPU_ERROR_ARGUMENT, 'a kernel larger than the image')
        call expect(index(mgpu_last_error(), '4 x 3 x 2') > 0, 'the shape of the image')
    end subroutine

    subroutine ensemble()
        type(mgpu_model) :: m
        type(mgpu_trainer) :: steps
        real(real64) :: mean(2, 6), deviation(2, 6), each(4, 6), alone(2, 6)
        integer :: members

        do members = 1, 2
            call mgpu_check(mgpu_model_create(device, 4, 2, m, '3', members=members))
            call mgpu_check(mgpu_trainer_create(m, steps, loss=MGPU_LOSS_MSE))
            call mgpu_check(mgpu_trainer_step(steps, x, t))
            call mgpu_check(mgpu_model_predict(m, x, mean, spread=deviation, &
                                               members=each(:2*members, :)))
            if (members == 1) alone = mean
            call expect_close([each(:2, :)], [alone], 'the first member')
            call expect_close([deviation], [abs(alone - mean)], 'the spread')
            call expect(any(deviation > 0) .eqv. members == 2, 'members that differ')
            call mgpu_trainer_destroy(steps)
            call mgpu_model_destroy(m)
        end do
    end subroutine

    subroutine statistics()
        type(mgpu_model) :: scaled, loaded
        type(mgpu_model_info) :: info
        real(real64) :: mean(4), deviation(4), y(2)

        call mgpu_check(mgpu_model_create(device, 4, 2, scaled, 'none', standardize_inputs=.true., &
                                          standardize_targets=.true.))
        call mgpu_check(mgpu_model_write_parameter(scaled, kernel, real([w], real32)))
        call mgpu_check(mgpu_model_observe(scaled, x, t, row_weights=[1, 1, 1, 1, 1, 0]*1d0))
        call mgpu_check(mgpu_model_standardize(scaled))
        call mgpu_check(mgpu_model_read_statistics(scaled, MGPU_SIDE_INPUTS, mean, deviation))
        call expect_close(mean, sum(x(:, :5), 2)/5, 'the mean')
        call expect_close(deviation, sqrt(sum(x(:, :5)**2, 2)/5 - mean**2), 'the deviation')
        call expect_refused(mgpu_model_read_statistics(scaled, MGPU_SIDE_INPUTS, mean, y), 'in size')
        call mgpu_check(mgpu_model_write_statistics(scaled, MGPU_SIDE_TARGETS, [1d0, 2d0], [3d0, 3d0]))

        call mgpu_check(mgpu_model_save(scaled, trim(folder)//'/model  '))
        call mgpu_check(mgpu_model_load(device, trim(folder)//'/model ', loaded))
        call mgpu_check(mgpu_model_describe(loaded, info))
        call expect(info%inputs == 4 .and. info%outputs == 2, 'the widths')
        call mgpu_check(mgpu_model_predict(loaded, x(:, 1), y))
        call expect_close(y, [1, 2] + 3*matmul(w, (x(:, 1) - mean)/deviation), "the user's units")
        call mgpu_model_destroy(loaded)
        call mgpu_model_destroy(scaled)
    end subroutine
end program
