! A program written for release 0.1. Never edit it: every later release must build and run it as it
! is. It names the keywords of the generic calls, which interface.txt does not hold.
program client
    use, intrinsic :: iso_fortran_env, only: real64
    use mgpu
    implicit none
    type(mgpu_device) :: device
    type(mgpu_model) :: model
    type(mgpu_trainer) :: trainer
    type(mgpu_scores) :: scores
    real(real64) :: x(1, 3), y(1, 3), weights(3), dx(1, 3), fitted(1, 3)
    integer :: step

    x(1, :) = [1, 2, 3]
    y = 20*x + 10
    weights = 1
    call mgpu_check(mgpu_device_create(device, name='cpu'))
    call mgpu_check(mgpu_model_create(device, 1, 1, model, layers='none', &
                                      standardize_inputs=.true., standardize_targets=.true.))
    call mgpu_check(mgpu_model_observe(model=model, inputs=x, targets=y, row_weights=weights))
    call mgpu_check(mgpu_model_standardize(model))
    call mgpu_check(mgpu_trainer_create(model, trainer, loss=MGPU_LOSS_MSE, &
                                        optimizer=MGPU_OPTIMIZER_SGD, lr=0.4_real64))
    do step = 1, 12
        call mgpu_check(mgpu_trainer_step(trainer=trainer, inputs=x, targets=y, &
                                          row_weights=weights, column_weights=weights(1:1), &
                                          input_gradient=dx, samples_first=.false.))
    end do
    call mgpu_check(mgpu_trainer_wait(trainer, scores))
    if (scores%rows /= 36) error stop 'the rows are miscounted'
    call mgpu_check(mgpu_model_predict(model=model, inputs=x, outputs=fitted))
    if (any(abs(fitted - y) > 1e-3_real64)) error stop 'the line is not fitted'

    y = 1
    call mgpu_check(mgpu_trainer_forward(trainer=trainer, inputs=x, outputs=fitted))
    call mgpu_check(mgpu_trainer_backward(trainer=trainer, output_gradient=y, input_gradient=dx))
    call mgpu_check(mgpu_trainer_discard(trainer))
    if (any(abs(dx - 20) > 1e-3_real64)) error stop 'the slope is wrong'
    call mgpu_trainer_destroy(trainer)
    call mgpu_model_destroy(model)
    call mgpu_device_destroy(device)
end program
