! Three ranks with 0, 2 and 4 of the rows, in a communicator that numbers them backwards.
program ranks_test
    use checks
    use mgpu_mpi
    use mpi
    implicit none
    integer, parameter :: first(0:3) = [1, 1, 3, 7]
    real(real64) :: x(4, 6), t(2, 6), mean(4), deviation(4)
    type(mgpu_comm) :: comm
    type(mgpu_model) :: scaled
    integer :: rank, reversed, half, between, code

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, code)
    call open_device()
    call expect_refused(mgpu_comm_create_from_mpi(device, MPI_COMM_NULL, comm), 'rank')
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), rank, half, code)
    call MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - mod(rank, 2), 0, between, code)
    call expect_refused(mgpu_comm_create_from_mpi(device, between, comm), 'intercommunicator')
    call mgpu_check(mgpu_comm_create_from_mpi(device, reversed, comm, timeout=60d0))
    call expect(mgpu_comm_rank(comm) == 2 - rank, 'the rank')
    call expect(mgpu_comm_size(comm) == 3, 'the size')

    x = values(4, 6, 1)
    t = values(2, 6, 2)
    associate (my_x => x(:, first(rank):first(rank + 1) - 1), &
               my_t => t(:, first(rank):first(rank + 1) - 1))
        call start(MGPU_LOSS_MSE, comm)
        call mgpu_check(mgpu_trainer_step(trainer, my_x, my_t))
        call expect_step(x, (matmul(w, x) - t)/6, 'a step')

        call mgpu_check(mgpu_model_create(device, 4, 2, scaled, standardize_inputs=.true.))
        call mgpu_check(mgpu_model_observe(scaled, my_x))
        call mgpu_check(mgpu_model_standardize(scaled, comm))
        call mgpu_check(mgpu_model_read_statistics(scaled, MGPU_SIDE_INPUTS, mean, deviation))
        call expect_close(mean, sum(x, 2)/6, 'the mean')
    end associate

    ! Each rank's gradient is finite, and their sum overflows, which must not trap.
    call mgpu_check(mgpu_trainer_forward(trainer, [1d0, 1d0, 1d0, 1d0], mean(:2)))
    call mgpu_check(mgpu_trainer_backward(trainer, [3d38, 3d38]))
    call mgpu_check(mgpu_trainer_update(trainer))
    call expect(mgpu_trainer_wait(trainer) == MGPU_ERROR_NON_FINITE, 'an overflow')
    call mgpu_check(mgpu_comm_wait(comm))

    call mgpu_model_destroy(scaled)
    call mgpu_trainer_destroy(trainer)
    call mgpu_comm_destroy(comm)
    call close_device()
    call MPI_Comm_free(reversed, code)
    call MPI_Finalize(code)
end program
