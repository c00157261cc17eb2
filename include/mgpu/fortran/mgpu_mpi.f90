! The module mgpu_mpi: ranks from an MPI communicator, as in mgpu/mpi.h. MPI's implementations
! differ in ABI, so compile this in your own build, against your MPI.

module mgpu_mpi
    use mgpu_c
    use mgpu_comm_settings
    use mgpu_devices
    use mpi
    implicit none
    private
    public :: mgpu_comm_create_from_mpi

contains

    ! Collective. With mpi_f08, pass the communicator's mpi_val. It is not duplicated: it must
    ! outlast `comm`, and no other thread may start a collective on it meanwhile. After a timeout
    ! one is still pending on it, so end the job with MPI_Abort or mgpu_check, and not MPI_Finalize.
    integer function mgpu_comm_create_from_mpi(device, communicator, comm, timeout, on_stall) &
            result(status)
        type(mgpu_device), intent(in) :: device
        integer, intent(in) :: communicator
        type(mgpu_comm), intent(inout) :: comm
        real(c_double), intent(in), optional :: timeout
        procedure(stall_fn), optional :: on_stall
        type(mgpu_ranks) :: ranks
        type(mgpu_comm_options) :: options
        integer :: rank, count, code
        logical :: unfit

        rank = 0
        count = 0 ! which the library refuses
        unfit = communicator == MPI_COMM_NULL
        if (.not. unfit) call MPI_Comm_test_inter(communicator, unfit, code)
        if (.not. unfit) then
            call MPI_Comm_rank(communicator, rank, code)
            call MPI_Comm_size(communicator, count, code)
        end if
        call c_ranks_init(ranks, c_sizeof(ranks))
        ranks%rank = int(rank, c_int)
        ranks%count = int(count, c_int)
        ranks%user = transfer(int(communicator, c_intptr_t), c_null_ptr)
        ranks%sum = c_funloc(mgpu_mpi_sum)
        ranks%broadcast = c_funloc(mgpu_mpi_broadcast)
        ranks%gather = c_funloc(mgpu_mpi_gather)

        options = comm_options(timeout, on_stall)
        status = c_comm_create(device%handle, ranks, options, comm%handle)
        call keep_handler(options, status, comm%stall_handler)
    end function

    integer function communicator_in(user)
        type(c_ptr), intent(in) :: user

        communicator_in = int(transfer(user, 0_c_intptr_t))
    end function

    ! `code` comes in as that of starting the request.
    subroutine finish(request, code)
        integer, intent(inout) :: request, code
        logical :: done

        done = .false.
        do while (code == MPI_SUCCESS .and. .not. done)
            call MPI_Test(request, done, MPI_STATUS_IGNORE, code)
            if (c_ranks_timed_out()) code = MPI_ERR_PENDING
        end do
    end subroutine

    ! A blocking collective could not time out, and a nonblocking one cannot be cancelled. So each
    ! works in buffers of its own. After a failure MPI may still use them, and they are never freed.
    integer(c_int) function mgpu_mpi_sum(user, values, count) bind(c)
        type(c_ptr), value :: user
        integer(c_int64_t), value :: count
        real(c_float), intent(inout) :: values(count)
        real(c_float), pointer, contiguous, asynchronous :: sent(:), received(:)
        integer :: request, code

        mgpu_mpi_sum = MPI_ERR_NO_MEM
        allocate (sent(count), received(count), stat=code)
        if (code /= 0) return
        sent = values
        call MPI_Iallreduce(sent, received, int(count), MPI_REAL4, MPI_SUM, communicator_in(user), &
                            request, code)
        call finish(request, code)
        mgpu_mpi_sum = int(code, c_int)
        if (code /= MPI_SUCCESS) return
        values = received
        deallocate (sent, received)
    end function

    integer(c_int) function mgpu_mpi_broadcast(user, data, bytes) bind(c)
        type(c_ptr), value :: user
        integer(c_int64_t), value :: bytes
        integer(c_int8_t), intent(inout) :: data(bytes)
        integer(c_int8_t), pointer, contiguous, asynchronous :: buffer(:)
        integer :: request, code

        mgpu_mpi_broadcast = MPI_ERR_NO_MEM
        allocate (buffer(bytes), stat=code)
        if (code /= 0) return
        buffer = data
        call MPI_Ibcast(buffer, int(bytes), MPI_BYTE, 0, communicator_in(user), request, code)
        call finish(request, code)
        mgpu_mpi_broadcast = int(code, c_int)
        if (code /= MPI_SUCCESS) return
        data = buffer
        deallocate (buffer)
    end function

    integer(c_int) function mgpu_mpi_gather(user, mine, all, bytes) bind(c)
        type(c_ptr), value :: user
        integer(c_int), value :: bytes
        integer(c_int8_t), intent(in) :: mine(bytes)
        integer(c_int8_t), intent(inout) :: all(*)
        integer(c_int8_t), pointer, contiguous, asynchronous :: sent(:), received(:)
        integer :: ranks, request, code

        call MPI_Comm_size(communicator_in(user), ranks, code)
        mgpu_mpi_gather = MPI_ERR_NO_MEM
        allocate (sent(bytes), received(ranks*int(bytes, c_int64_t)), stat=code)
        if (code /= 0) return
        sent = mine
        call MPI_Iallgather(sent, int(bytes), MPI_BYTE, received, int(bytes), MPI_BYTE, &
                            communicator_in(user), request, code)
        call finish(request, code)
        mgpu_mpi_gather = int(code, c_int)
        if (code /= MPI_SUCCESS) return
        all(:size(received, kind=c_int64_t)) = received
        deallocate (sent, received)
    end function
end module
