! Devices and communicators: mgpu/device.h and mgpu/comm.h.

module mgpu_comm_settings
    use mgpu_c
    use mgpu_errors
    implicit none
    private
    public :: stall_fn, comm_options, keep_handler, forget_handler

    abstract interface
        subroutine stall_fn(message)
            character(*), intent(in) :: message
        end subroutine
    end interface

    ! C cannot hold a Fortran procedure, so `stall_user` points to one of these.
    type :: handler
        procedure(stall_fn), pointer, nopass :: on_stall => null()
    end type

contains

    function comm_options(timeout, on_stall) result(options)
        real(c_double), intent(in), optional :: timeout
        procedure(stall_fn), optional :: on_stall
        type(mgpu_comm_options) :: options
        type(handler), pointer :: kept

        call c_comm_options_init(options, c_sizeof(options))
        if (present(timeout)) options%timeout = timeout
        if (.not. present(on_stall)) return
        allocate (kept)
        kept%on_stall => on_stall
        options%on_stall = c_funloc(mgpu_call_on_stall)
        options%stall_user = c_loc(kept)
    end function

    ! After a communicator's creation. If that succeeded, `place` takes the options' handler.
    subroutine keep_handler(options, status, place)
        type(mgpu_comm_options), intent(in) :: options
        integer, intent(in) :: status
        type(c_ptr), intent(inout) :: place

        if (status == MGPU_OK) then
            place = options%stall_user
        else
            call forget_handler(options%stall_user)
        end if
    end subroutine

    subroutine forget_handler(user)
        type(c_ptr), intent(in) :: user
        type(handler), pointer :: kept

        if (.not. c_associated(user)) return
        call c_f_pointer(user, kept)
        deallocate (kept)
    end subroutine

    subroutine mgpu_call_on_stall(user, message) bind(c)
        type(c_ptr), value :: user, message
        type(handler), pointer :: kept
        character(:), allocatable :: text

        call c_f_pointer(user, kept)
        call copy_string(message, text)
        call kept%on_stall(text)
    end subroutine
end module

module mgpu_devices
    use mgpu_c
    use mgpu_comm_settings
    use mgpu_errors
    implicit none
    private
    public :: mgpu_device_create, mgpu_device_destroy, mgpu_device_name, mgpu_device_set_stream
    public :: mgpu_device_synchronize, mgpu_comm_create_from_nccl, mgpu_comm_destroy
    public :: mgpu_comm_rank, mgpu_comm_size, mgpu_comm_wait

    type, public :: mgpu_device
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, public :: mgpu_comm
        type(c_ptr) :: handle = c_null_ptr
        type(c_ptr) :: stall_handler = c_null_ptr ! the module's own
    end type

    interface mgpu_device_set_stream
        module procedure set_stream_by_integer, set_stream_by_pointer
    end interface

contains

    ! Warnings go to standard error. With log=.true. all messages do, and with .false. none.
    integer function mgpu_device_create(device, name, allow_soft_placement, threads, log, &
            log_placement, memory_fraction, memory_limit, memory_growth) result(status)
        type(mgpu_device), intent(inout) :: device
        character(*), intent(in), optional :: name
        logical, intent(in), optional :: allow_soft_placement, log, log_placement, memory_growth
        integer, intent(in), optional :: threads
        real(c_double), intent(in), optional :: memory_fraction
        integer(c_int64_t), intent(in), optional :: memory_limit
        type(mgpu_device_options) :: options
        character(c_char), allocatable, target :: c_name(:)

        call c_device_options_init(options, c_sizeof(options))
        call point_to(options%name, name, c_name)
        if (present(allow_soft_placement)) options%allow_soft_placement = allow_soft_placement
        if (present(threads)) options%threads = int(threads, c_int)
        if (present(log)) then
            options%log = c_funloc(c_log_nowhere)
            if (log) options%log = c_funloc(c_log_to_file)
        end if
        if (present(log_placement)) options%log_placement = log_placement
        if (present(memory_fraction)) options%memory_fraction = memory_fraction
        if (present(memory_limit)) options%memory_limit = memory_limit
        if (present(memory_growth)) options%memory_growth = memory_growth
        status = c_device_create(options, device%handle)
    end function

    subroutine mgpu_device_destroy(device)
        type(mgpu_device), intent(inout) :: device

        call c_device_destroy(device%handle)
        device = mgpu_device()
    end subroutine

    ! 'cpu', 'gpu:0', ...; '' if it has not been created.
    function mgpu_device_name(device) result(name)
        type(mgpu_device), intent(in) :: device
        character(:), allocatable :: name

        name = ''
        ! The name is the first field.
        if (c_associated(device%handle)) call copy_string(c_device_describe(device%handle), name)
    end function

    ! The kind is that of CUDA Fortran's cuda_stream_kind.
    integer function set_stream_by_integer(device, stream) result(status)
        type(mgpu_device), intent(in) :: device
        integer(c_intptr_t), intent(in) :: stream

        status = c_device_set_stream(device%handle, transfer(stream, c_null_ptr))
    end function

    integer function set_stream_by_pointer(device, stream) result(status)
        type(mgpu_device), intent(in) :: device
        type(c_ptr), intent(in) :: stream

        status = c_device_set_stream(device%handle, stream)
    end function

    integer function mgpu_device_synchronize(device) result(status)
        type(mgpu_device), intent(in) :: device

        status = c_device_synchronize(device%handle)
    end function

    ! `nccl` is an ncclComm_t. The module mgpu_mpi makes a communicator from MPI's.
    integer function mgpu_comm_create_from_nccl(device, nccl, comm, timeout, on_stall) &
            result(status)
        type(mgpu_device), intent(in) :: device
        type(c_ptr), intent(in) :: nccl
        type(mgpu_comm), intent(inout) :: comm
        real(c_double), intent(in), optional :: timeout
        procedure(stall_fn), optional :: on_stall
        type(mgpu_comm_options) :: options

        options = comm_options(timeout, on_stall)
        status = c_comm_create_from_nccl(device%handle, nccl, options, comm%handle)
        call keep_handler(options, status, comm%stall_handler)
    end function

    subroutine mgpu_comm_destroy(comm)
        type(mgpu_comm), intent(inout) :: comm

        call c_comm_destroy(comm%handle)
        call forget_handler(comm%stall_handler)
        comm = mgpu_comm()
    end subroutine

    integer function mgpu_comm_rank(comm)
        type(mgpu_comm), intent(in) :: comm

        mgpu_comm_rank = c_comm_rank(comm%handle)
    end function

    integer function mgpu_comm_size(comm)
        type(mgpu_comm), intent(in) :: comm

        mgpu_comm_size = c_comm_size(comm%handle)
    end function

    integer function mgpu_comm_wait(comm) result(status)
        type(mgpu_comm), intent(in) :: comm

        status = c_comm_wait(comm%handle)
    end function
end module
