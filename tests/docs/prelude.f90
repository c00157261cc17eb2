! What the manual's fragments of Fortran take for granted.
program prelude
    use, intrinsic :: iso_c_binding, only: c_intptr_t
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use mgpu
    implicit none
    type(mgpu_device) :: device
    type(mgpu_model) :: model
    type(mgpu_trainer) :: trainer
    real(real64), target :: x(5, 8) = 0, y(2, 8) = 0, x64(8, 5) = 0
    real(real32), target :: y32(2, 8) = 0
    integer, parameter :: queue = 1

    call mgpu_check(mgpu_device_create(device))
    call mgpu_check(mgpu_model_create(device, 5, 2, model))
    call mgpu_check(mgpu_trainer_create(model, trainer, loss=MGPU_LOSS_MSE))
    include 'example.inc'
    call mgpu_check(mgpu_trainer_wait(trainer))

contains

    ! OpenACC's. These run on the CPU, which has no streams.
    integer(c_intptr_t) function acc_get_cuda_stream(async)
        integer, intent(in) :: async

        acc_get_cuda_stream = async
    end function
end program
