! The heat equation on a ring with flickering sources, by explicit finite volumes, with an arc of
! the ring on each MPI rank. A coarse grid gets the flux between its cells wrong. While the solver
! runs, the ranks train one network on what that flux lacks, and correct a second coarse solution
! with it. Since it corrects a flux, heat is conserved however bad the network is.
!
! usage: heat_mpi [FOLDER]
! With a folder it saves and stops at a signal, and can be killed at any moment. Solver and network
! then resume together, and end with the bits of an unbroken run.
program heat_mpi
    use, intrinsic :: iso_fortran_env, only: real64
    use mgpu
    use mgpu_mpi
    use mpi
    implicit none

    integer, parameter :: cells = 32, refine = 4 ! on each rank
    integer, parameter :: reports = 4, steps = 30 ! between reports
    real(real64), parameter :: fourier = 0.4_real64 ! diffusivity dt / dx^2, on both grids

    ! All that the solver needs to go on.
    real(real64), target :: fine(refine*cells) = 0, plain(cells) = 0, corrected(cells) = 0
    real(real64), target :: squares(2) = 0, errors(2) = 0
    integer, target :: step = 0

    type(mgpu_device) :: device
    type(mgpu_comm) :: comm
    type(mgpu_model) :: model
    type(mgpu_trainer) :: trainer
    integer :: rank, ranks, code
    logical :: stopped = .false.

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, code)

    call mgpu_check(mgpu_device_create(device, 'cpu', threads=1))
    call mgpu_check(mgpu_comm_create_from_mpi(device, MPI_COMM_WORLD, comm))
    call mgpu_check(mgpu_model_create(device, 3, 1, model, '16', MGPU_ACTIVATION_TANH))
    call mgpu_check(mgpu_trainer_create(model, trainer, MGPU_LOSS_MSE, lr=1d-2, comm=comm))
    call mgpu_check(mgpu_trainer_add_replay(trainer, 8*cells))
    if (command_argument_count() > 0) call resume()

    do while (step < reports*steps)
        call mgpu_check(mgpu_trainer_should_stop(trainer, stopped))
        if (stopped) exit
        call mgpu_check(mgpu_trainer_save_if_due(trainer))
        step = step + 1
        call add_sources()
        call advance()
        squares = squares + [sum((plain - means(fine))**2), sum((corrected - means(fine))**2)]
        if (mod(step, steps) == 0) call report()
    end do
    call mgpu_check(mgpu_trainer_finish(trainer))

    call mgpu_trainer_destroy(trainer)
    call mgpu_model_destroy(model)
    call mgpu_comm_destroy(comm)
    call mgpu_device_destroy(device)
    call MPI_Finalize(code)
    if (stopped) stop 75
    if (errors(2) > errors(1)/4) error stop 'the correction has not helped'

contains

    subroutine resume()
        character(4096) :: folder

        call get_command_argument(1, folder)
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'fine', fine))
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'plain', plain))
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'corrected', corrected))
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'squares', squares))
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'errors', errors))
        call mgpu_check(mgpu_trainer_keep_array(trainer, 'step', step))
        call mgpu_check(mgpu_trainer_use_folder(trainer, folder, every_steps=10, keep=2))
        call mgpu_check(mgpu_signals_catch())
    end subroutine

    subroutine report()
        call mgpu_check(mgpu_trainer_wait(trainer))
        call MPI_Allreduce(squares, errors, 2, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, code)
        errors = sqrt(errors/(steps*cells*ranks))
        squares = 0
        if (rank == 0) print '("step ", i0, ": RMS error", f7.4, " coarse,", f7.4, " corrected")', &
            step, errors
    end subroutine

    ! Each cell gains or loses the same heat on every grid.
    subroutine add_sources()
        real(real64) :: heat(cells)
        integer :: i

        heat = [(mod(mod((step*ranks + rank)*cells + i, 1009)**2, 1009)/504.0_real64 - 1, &
                 i=1, cells)]
        fine = fine + reshape(spread(heat, 1, refine), shape(fine))
        plain = plain + heat
        corrected = corrected + heat
    end subroutine

    ! One coarse step, which is refine**2 fine ones. Face i lies between the cells i and i + 1.
    subroutine advance()
        real(real64) :: x(3, 0:cells), missing(0:cells), flux(0:refine*cells)
        integer :: outside(0:cells), k

        x = drops(plain)
        call move_heat(plain, fourier*x(2, :))

        ! The network has not yet seen this step. Far from its rows, the plain flux is safer.
        x = drops(corrected)
        call mgpu_check(mgpu_model_predict(model, x, missing))
        call mgpu_check(mgpu_model_check_bounds(model, x, outside, margin=0.25_real64))
        where (outside > 0) missing = 0
        call share_last_face(missing)
        call move_heat(corrected, fourier*x(2, :) + missing)

        x = drops(means(fine))
        missing = -fourier*x(2, :)
        do k = 1, refine**2
            associate (across => drops(fine))
                flux = fourier*across(2, :)
            end associate
            call move_heat(fine, flux)
            missing = missing + flux(::refine)/refine
        end do
        ! Face 0 is the left neighbour's last.
        call mgpu_check(mgpu_trainer_replay(trainer, cells))
        call mgpu_check(mgpu_trainer_remember(trainer, x(:, 1:), missing(1:)))
        call mgpu_check(mgpu_trainer_step(trainer, x(:, 1:), missing(1:)))
    end subroutine

    ! Between waits the ranks' bounds may differ, and two that share a face need one flux for it.
    subroutine share_last_face(flux)
        real(real64), intent(inout) :: flux(0:cells)

        call MPI_Sendrecv(flux(cells), 1, MPI_REAL8, modulo(rank + 1, ranks), 0, flux(0), 1, &
                          MPI_REAL8, modulo(rank - 1, ranks), 0, MPI_COMM_WORLD, &
                          MPI_STATUS_IGNORE, code)
    end subroutine

    subroutine move_heat(u, flux)
        real(real64), intent(inout) :: u(:)
        real(real64), intent(in) :: flux(0:)

        u = u + flux(:size(u) - 1) - flux(1:)
    end subroutine

    ! Of temperature, across each face and its two neighbours.
    function drops(u)
        real(real64), intent(in) :: u(:)
        real(real64) :: drops(3, 0:size(u)), wide(-1:size(u) + 2)
        integer :: i, n, left, right

        n = size(u)
        left = modulo(rank - 1, ranks)
        right = modulo(rank + 1, ranks)
        wide(1:n) = u
        call MPI_Sendrecv(wide(n - 1:n), 2, MPI_REAL8, right, 0, wide(:0), 2, MPI_REAL8, left, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
        call MPI_Sendrecv(wide(1:2), 2, MPI_REAL8, left, 0, wide(n + 1:), 2, MPI_REAL8, right, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
        do i = 0, n
            drops(:, i) = wide(i - 1:i + 1) - wide(i:i + 2)
        end do
    end function

    function means(u)
        real(real64), intent(in) :: u(refine, cells)
        real(real64) :: means(cells)

        means = sum(u, 1)/refine
    end function
end program
