! The module mgpu_mpi: ranks from an MPI communicator, as in mgpu/mpi.h. MPI's implementations
! differ in ABI, so compile this in your own build, against your MPI.

module mgpu_mpi
    use mgpu_c
    use mgpu_devices
    use mpi
    implicit none
    private
    public :: mgpu_comm_create_from_mpi

    integer(c_int64_t), parameter :: most = huge(0_c_int) ! of the elements in one call of MPI

contains

    ! Collective. With mpi_f08, pass the communicator's mpi_val. It is not duplicated: it must
    ! outlast `comm`, and no other thread may start a collective on it meanwhile.
    integer function mgpu_comm_create_from_mpi(device, communicator, comm, timeout) result(status)
        type(mgpu_device), intent(in) :: device
        integer, intent(in) :: communicator
        type(mgpu_comm), intent(inout) :: comm
        real(c_double), intent(in), optional :: timeout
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

        call c_comm_options_init(options, c_sizeof(options))
        if (present(timeout)) options%timeout = timeout
        status = c_comm_create(device%handle, ranks, options, comm%handle)
    end function

    integer function communicator_in(user)
        type(c_ptr), intent(in) :: user

        communicator_in = int(transfer(user, 0_c_intptr_t))
    end function

    integer(c_int) function mgpu_mpi_sum(user, values, count) bind(c)
        type(c_ptr), value :: user
        real(c_float), intent(inout) :: values(*)
        integer(c_int64_t), value :: count
        integer(c_int64_t) :: done
        integer :: code

        code = MPI_SUCCESS
        do done = 0, count - 1, most
            call MPI_Allreduce(MPI_IN_PLACE, values(done + 1), int(min(count - done, most)), &
                               MPI_REAL4, MPI_SUM, communicator_in(user), code)
            if (code /= MPI_SUCCESS) exit
        end do
        mgpu_mpi_sum = int(code, c_int)
    end function

    integer(c_int) function mgpu_mpi_broadcast(user, data, bytes) bind(c)
        type(c_ptr), value :: user
        integer(c_int8_t), intent(inout) :: data(*)
        integer(c_int64_t), value :: bytes
        integer(c_int64_t) :: done
        integer :: code

        code = MPI_SUCCESS
        do done = 0, bytes - 1, most
            call MPI_Bcast(data(done + 1), int(min(bytes - done, most)), MPI_BYTE, 0, &
                           communicator_in(user), code)
            if (code /= MPI_SUCCESS) exit
        end do
        mgpu_mpi_broadcast = int(code, c_int)
    end function

    integer(c_int) function mgpu_mpi_gather(user, mine, all, bytes) bind(c)
        type(c_ptr), value :: user
        integer(c_int8_t), intent(in) :: mine(*)
        integer(c_int8_t), intent(inout) :: all(*)
        integer(c_int), value :: bytes
        integer :: code

        call MPI_Allgather(mine, int(bytes), MPI_BYTE, all, int(bytes), MPI_BYTE, &
                           communicator_in(user), code)
        mgpu_mpi_gather = int(code, c_int)
    end function
end module
