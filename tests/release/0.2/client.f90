! A program written for release 0.2. Never edit it: every later release must build and run it as it
! is. It names the keywords of the generic calls, which interface.txt does not hold.
program client
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use mgpu
    implicit none
    type(mgpu_device) :: device
    type(mgpu_model) :: model
    type(mgpu_trainer) :: trainer

    call mgpu_check(mgpu_device_create(device, name='cpu'))
    call predict_with_a_spread()
    call train_on_derivatives()
    call stop_early()
    call resume_a_solver()
    call mgpu_device_destroy(device)

contains

    subroutine expect(found, expected, what)
        real(real64), intent(in) :: found(:), expected(:)
        character(*), intent(in) :: what

        if (all(abs(found - expected) < 1e-5_real64)) return
        print *, what, ' is', found, 'and not', expected
        error stop
    end subroutine

    ! A linear model that starts from zeros, and gradient descent at a rate of 1/4.
    subroutine start(width, derivative_weight, dataset)
        integer, intent(in) :: width
        real(real64), intent(in), optional :: derivative_weight
        type(mgpu_dataset), intent(in), optional :: dataset
        real(real32) :: zeros(width, width)

        zeros = 0
        call mgpu_check(mgpu_model_create(device, width, width, model, layers='none'))
        call mgpu_check(mgpu_model_write_parameter(model, 'mlp/mlp_l0/kernel', zeros))
        call mgpu_check(mgpu_trainer_create(model, trainer, loss=MGPU_LOSS_MSE, &
            optimizer=MGPU_OPTIMIZER_SGD, lr=0.25_real64, derivative_weight=derivative_weight, &
            dataset=dataset))
    end subroutine

    subroutine release()
        call mgpu_trainer_destroy(trainer)
        call mgpu_model_destroy(model)
    end subroutine

    subroutine predict_with_a_spread()
        real(real64) :: mean(1), deviation(1), each(2)

        call mgpu_check(mgpu_model_create(device, 2, 1, model, layers='8:tanh,res(8,8),norm', &
                                          activation=MGPU_ACTIVATION_ELU, members=2))
        call mgpu_check(mgpu_model_predict(model=model, inputs=[0.5_real64, -1.0_real64], &
                                           outputs=mean, spread=deviation, members=each))
        call expect([mean, deviation], [sum(each), abs(each(1) - each(2))]/2, 'the ensemble')
        if (.not. deviation(1) > 0) error stop 'the members are the same'
        call mgpu_model_destroy(model)
    end subroutine

    ! At x = 0 only the derivatives can move the weights.
    subroutine train_on_derivatives()
        real(real64), parameter :: known(2, 2) = reshape([1, 2, 3, 4], [2, 2]), v(2) = [1, 0]
        real(real64) :: x(2), y(2), j(2, 2), seconds(2, 1), found(2)

        x = 0
        call start(2, derivative_weight=8.0_real64)
        call mgpu_check(mgpu_trainer_step(trainer, x, [x, known]))
        call mgpu_check(mgpu_model_jacobian(model=model, inputs=x, outputs=y, jacobian=j))
        call expect([j], [known], 'the Jacobian')
        call mgpu_check(mgpu_model_jvp(model=model, inputs=x, vectors=v, outputs=y, products=found))
        call expect(found, matmul(known, v), 'the Jacobian times a vector')
        call mgpu_check(mgpu_model_vjp(model=model, inputs=x, vectors=v, outputs=y, products=found))
        call expect(found, matmul(v, known), 'a vector times the Jacobian')

        ! Half the sum of the Jacobian's squares, which is then its own gradient.
        call mgpu_check(mgpu_trainer_forward_derivatives(trainer=trainer, inputs=x, jacobian=j))
        call mgpu_check(mgpu_trainer_backward_derivatives(trainer=trainer, inputs=x, jacobian=j))
        call mgpu_check(mgpu_trainer_update(trainer))
        seconds = 1
        call mgpu_check(mgpu_model_derivatives(model=model, inputs=x, outputs=y, jacobian=j, &
            second=seconds, laplacian=found, along=[2], samples_first=.false.))
        call expect([j, seconds, found], [0.75_real64*known, x, x], 'each derivative')
        call release()
    end subroutine

    ! The slope goes 1, 1.5, 1.75 on its way to 2, and the validation set's is 1.
    subroutine stop_early()
        real(real64), target :: x(1, 2), y(1, 2)
        type(mgpu_dataset) :: rows, held_out
        type(mgpu_validation) :: state
        type(mgpu_scores) :: scores
        type(mgpu_output_scores), allocatable :: outputs(:)
        integer :: outside(2)

        x(1, :) = [-1, 1]
        y = 2*x
        call mgpu_check(mgpu_dataset_create(device=device, inputs=x, targets=y, dataset=rows))
        call mgpu_check(mgpu_dataset_create(device, x, x, held_out, features=1))
        call start(1, dataset=rows)
        call mgpu_check(mgpu_trainer_add_validation(trainer, held_out, patience=2))
        call mgpu_check(mgpu_trainer_run(trainer=trainer, last_step=100))
        call mgpu_check(mgpu_trainer_validation(trainer, state))
        if (.not. state%out_of_patience .or. state%best_step /= 1) error stop 'the best is wrong'
        call mgpu_check(mgpu_model_evaluate(model, rows, scores))
        call mgpu_check(mgpu_model_output_scores(model, outputs))
        call expect([outputs%rmse, outputs%deviation], [0.25_real64, 2.0_real64], 'each score')
        call mgpu_check(mgpu_model_check_bounds(model=model, inputs=x - 0.6_real64, &
                                                outside=outside, margin=0.25_real64))
        if (any(outside /= [1, 0])) error stop 'the bounds are wrong'
        call release()
        call mgpu_dataset_destroy(held_out)
        call mgpu_dataset_destroy(rows)
    end subroutine

    subroutine resume_a_solver()
        character(*), parameter :: path = 'client_0.2.safetensors'
        real(real64), target :: u(1)
        type(mgpu_scores) :: scores

        u = 3
        call start(1)
        call mgpu_check(mgpu_trainer_add_replay(trainer, capacity=4))
        call mgpu_check(mgpu_trainer_keep_array(trainer=trainer, name='u', x=u))
        call mgpu_check(mgpu_trainer_remember(trainer=trainer, inputs=u, targets=2*u))
        call mgpu_check(mgpu_trainer_save(trainer, path))
        u = 0
        call mgpu_check(mgpu_trainer_remember(trainer, u, u))
        call mgpu_check(mgpu_trainer_load(trainer, path))
        call mgpu_check(mgpu_trainer_replay(trainer=trainer, rows=8))
        call mgpu_check(mgpu_trainer_update(trainer))
        call mgpu_check(mgpu_trainer_wait(trainer, scores))
        call expect([u, scores%loss], [3.0_real64, 36.0_real64], 'what was restored')
        call release()
    end subroutine
end program
