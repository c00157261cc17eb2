! The example's network in a Fortran loop, with its own weights and with those of a model that
! trains. It is compiled for OpenMP and for OpenACC, and both run on the host.
program rates_test
    use, intrinsic :: iso_c_binding
    use, intrinsic :: ieee_arithmetic, only: ieee_is_nan
    use checks
    use rates_network
    implicit none

    integer, parameter :: n = 6
    real(real64) :: x(n, rates_inputs), y(n, rates_outputs), expected(n, rates_outputs)
    real(real64) :: before(n, rates_outputs), strided(n, rates_outputs)
    real(real32) :: x32(rates_inputs, n), y32(rates_outputs, n)
    type(c_ptr) :: weights
    character(4096) :: checkpoint
    integer :: i, step

    x = 1.25_real64 + values(n, rates_inputs, 1)/4
    x32 = real(transpose(x), real32)
    call get_command_argument(1, checkpoint)
    call open_device()
    call mgpu_check(mgpu_model_load(device, checkpoint, model))
    call mgpu_check(mgpu_model_predict(model, x, expected, samples_first=.true.))

    !$omp target teams distribute parallel do map(to: x, x32) map(from: y, y32, strided)
    !$acc parallel loop copyin(x, x32) copyout(y, y32, strided)
    do i = 1, n
        call rates_predict(x(i, :), y(i, :))
        call rates_predict(x32(:, i), y32(:, i))
        call rates_predict_f64(x(i, 1), int(n, c_long_long), strided(i, 1), int(n, c_long_long))
    end do
    call expect_close([y], [expected], 'doubles')
    call expect_close([strided], [expected], 'strides')
    call expect_close([real(transpose(y32), real64)], [expected], 'floats')
    call rates_predict(x(:, 1), y(1, :))
    call expect(all(ieee_is_nan(y(1, :))), 'NaN for a row of the wrong size')

    call mgpu_check(mgpu_model_live_weights(model, rates_layout, weights))
    call mgpu_check(mgpu_trainer_create(model, trainer, MGPU_LOSS_MSE))
    do step = 1, 3
        before = expected
        call mgpu_check(mgpu_trainer_step(trainer, x, values(n, 2, 2), samples_first=.true.))
        call mgpu_check(mgpu_trainer_wait(trainer))
        !$omp target teams distribute parallel do map(to: x, weights) map(from: y)
        !$acc parallel loop copyin(x, weights) copyout(y)
        do i = 1, n
            call rates_predict_live(weights, x(i, :), y(i, :))
        end do
        call mgpu_check(mgpu_model_predict(model, x, expected, samples_first=.true.))
        call expect_close([y], [expected], 'live weights')
        call expect(maxval(abs(y - before)) > 1e-3_real64, 'a change at each step')
    end do
    call mgpu_trainer_destroy(trainer)

    call refuse('16,17', MGPU_ACTIVATION_SILU, .true., 1.0_real64, 'export the header')
    call refuse('16,16', MGPU_ACTIVATION_GELU, .true., 1.0_real64, 'export the header')
    call refuse('16,16', MGPU_ACTIVATION_SILU, .false., 1.0_real64, 'standardises inputs')
    call refuse('16,16', MGPU_ACTIVATION_SILU, .true., 2.0_real64, 'input scale 40000000')
    call refuse('16,16', MGPU_ACTIVATION_SILU, .true., 1.0_real64, 'no statistics')
    call close_device()

contains

    subroutine refuse(layers, activation, standardize_targets, input_scale, words)
        character(*), intent(in) :: layers, words
        integer(c_int), intent(in) :: activation
        logical, intent(in) :: standardize_targets
        real(real64), intent(in) :: input_scale

        call mgpu_model_destroy(model)
        call mgpu_check(mgpu_model_create(device, 2, 2, model, layers, activation, &
            standardize_inputs=.true., standardize_targets=standardize_targets, &
            input_scale=input_scale))
        call expect_refused(mgpu_model_live_weights(model, rates_layout, weights), words)
    end subroutine
end program
