! Rank 1 takes one step too few. Rank 0's next times out, first with no handler and then with one.
module stalls
    implicit none
    character(200), volatile :: reported = ''

contains

    subroutine note(message)
        character(*), intent(in) :: message

        reported = message
    end subroutine
end module

program timeout_test
    use, intrinsic :: iso_fortran_env, only: output_unit
    use checks
    use mgpu_mpi
    use mpi
    use stalls
    implicit none
    character(*), parameter :: words = 'no answer from the other ranks for 1 seconds'
    type(mgpu_comm) :: comm
    integer :: rank, world, code

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    call open_device()

    call MPI_Comm_dup(MPI_COMM_WORLD, world, code)
    call mgpu_check(mgpu_comm_create_from_mpi(device, world, comm, timeout=1d0))
    call step_unevenly()

    call MPI_Comm_dup(MPI_COMM_WORLD, world, code)
    call mgpu_check(mgpu_comm_create_from_mpi(device, world, comm, timeout=1d0, on_stall=note))
    call step_unevenly()
    call expect((index(reported, words) > 0) .eqv. (rank == 0), 'the handler')

    call close_device()
    if (rank == 0) then
        print '(a)', 'both steps timed out'
        flush (output_unit)
    end if
    call MPI_Barrier(MPI_COMM_WORLD, code)
    stop 1 ! collectives are pending, so MPI cannot be finalized

contains

    subroutine step_unevenly()
        real(real64) :: x(4, 6), t(2, 6)

        x = values(4, 6, 1)
        t = values(2, 6, 2)
        call start(MGPU_LOSS_MSE, comm)
        call mgpu_check(mgpu_trainer_step(trainer, x, t))
        if (rank == 0) then
            call expect(mgpu_trainer_step(trainer, x, t) == MGPU_ERROR_COMM, 'the lone step')
            call expect(index(mgpu_last_error(), words) > 0, 'the message')
        end if
        call mgpu_trainer_destroy(trainer)
        call mgpu_comm_destroy(comm)
    end subroutine
end program
