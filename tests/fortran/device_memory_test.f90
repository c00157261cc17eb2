! Arrays and sections at device addresses. Under gpusim the host crashes if it touches one, as it
! would in a copy for a contiguous dummy. OpenACC here runs on the host, and passes addresses on.
program device_memory_test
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

    ! At each point: 4 inputs, 2 targets, 2 outputs, 4 of the inputs' gradient, and a weight.
    real(real64), target :: host(13, 6)
    real(real64), pointer :: field(:, :, :)
    real(real32), pointer :: parameters(:, :)
    type(c_ptr) :: memory

    host = values(13, 6, 3)
    host(13, :) = 1
    call open_device()
    call mgpu_check(mgpu_device_set_stream(device, 0_c_intptr_t))
    call start(MGPU_LOSS_MSE)
    call mgpu_check(device_alloc(device%handle, 8*size(host, kind=c_int64_t), memory))
    call mgpu_check(device_copy(device%handle, memory, c_loc(host), 8*size(host, kind=c_int64_t)))
    call c_f_pointer(memory, field, [13, 3, 2])
    call predict_and_train(field)
    call mgpu_check(device_copy(device%handle, c_loc(host), memory, 8*size(host, kind=c_int64_t)))

    associate (x => host(1:4, :), t => host(5:6, :), y => host(7:8, :), dx => host(9:12, :))
        call expect_close([y], [matmul(w, x)], 'outputs')
        call expect_close([dx], [matmul(transpose(w), y - t)], 'the gradient by the inputs')

        call c_f_pointer(memory, parameters, [2, 4])
        call mgpu_check(mgpu_model_read_parameter(model, kernel, parameters))
        call start(MGPU_LOSS_MSE)
        call mgpu_check(mgpu_model_write_parameter(model, kernel, parameters))
        call expect_step(x, (y - t)/6, 'a step, and its weights through device memory')
    end associate
    call close_device()

contains

    subroutine predict_and_train(u)
        real(real64), intent(inout) :: u(13, 3, 2)

        !$acc data present(u)
        !$acc host_data use_device(u)
        call mgpu_check(mgpu_model_predict(model, u(1:4, 1, :), u(7:8, 1, :)))
        call mgpu_check(mgpu_model_predict(model, u(1:4, 3:2:-1, :), u(7:8, 3:2:-1, :)))
        call mgpu_check(mgpu_trainer_step(trainer, u(1:4, :, :), u(5:6, :, :), u(13, :, :), &
                                          input_gradient=u(9:12, :, :)))
        !$acc end host_data
        !$acc end data
    end subroutine
end program
