! One model, called a column at a time from an OpenMP loop, with no set-up.
program threads_test
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use mgpu
    implicit none
    integer, parameter :: cells = 20000
    type(mgpu_device) :: device
    type(mgpu_model) :: model
    real(real64), allocatable :: x(:, :), y(:, :), expected(:, :)
    integer :: cell, failures

    allocate (x(12, cells), y(3, cells), expected(3, cells))
    call random_number(x)
    y = 0
    if (mgpu_device_create(device, 'cpu') /= MGPU_OK) error stop 'no device'
    if (mgpu_model_create(device, 12, 3, model) /= MGPU_OK) error stop 'no model'
    if (mgpu_model_predict(model, x, expected) /= MGPU_OK) error stop 'no batch'

    failures = 0
    !$omp parallel do num_threads(4) reduction(+: failures)
    do cell = 1, cells
        if (mgpu_model_predict(model, x(:, cell), y(:, cell)) /= MGPU_OK) failures = failures + 1
    end do
    if (failures > 0) error stop 'a call failed'
    if (any(transfer(y, [0_int64]) /= transfer(expected, [0_int64]))) error stop 'other bits'

    call mgpu_model_destroy(model)
    call mgpu_device_destroy(device)
    deallocate (x, y, expected)
end program
