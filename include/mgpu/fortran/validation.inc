! Validation, and the scores of each output: mgpu/validation.h and mgpu/scores.h.

module mgpu_validating
    use mgpu_c
    use mgpu_datasets
    use mgpu_errors
    use mgpu_models
    use mgpu_trainers
    implicit none
    private
    public :: mgpu_trainer_add_validation, mgpu_trainer_validate, mgpu_trainer_validation
    public :: mgpu_model_output_scores

contains

    integer function mgpu_trainer_add_validation(trainer, dataset, every_steps, patience, &
            plateau_patience, plateau_factor, min_lr, min_improvement) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_dataset), intent(in), optional :: dataset
        integer, intent(in), optional :: every_steps, patience, plateau_patience
        real(c_double), intent(in), optional :: plateau_factor, min_lr, min_improvement
        type(mgpu_validation_options) :: options
        type(c_ptr) :: rows

        call c_validation_options_init(options, c_sizeof(options))
        if (present(patience)) options%patience = patience
        if (present(plateau_patience)) options%plateau_patience = plateau_patience
        if (present(plateau_factor)) options%plateau_factor = plateau_factor
        if (present(min_lr)) options%min_lr = min_lr
        if (present(min_improvement)) options%min_improvement = min_improvement
        if (present(every_steps)) options%every_steps = every_steps
        status = handle_of(dataset, rows)
        if (status == MGPU_OK) status = c_trainer_add_validation(trainer%handle, rows, options)
    end function

    integer function mgpu_trainer_validate(trainer, loss) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        real(c_double), intent(in) :: loss

        status = c_trainer_validate(trainer%handle, loss)
    end function

    ! A copy.
    integer function mgpu_trainer_validation(trainer, validation) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_validation), intent(out) :: validation
        type(mgpu_validation), pointer :: kept

        if (c_associated(c_trainer_validation(trainer%handle))) then
            call c_f_pointer(c_trainer_validation(trainer%handle), kept)
            validation = kept
            status = MGPU_OK
        else
            status = refuse('the trainer has no validation; call mgpu_trainer_add_validation')
        end if
    end function

    ! Copies, one an output.
    integer function mgpu_model_output_scores(model, scores) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_output_scores), allocatable, intent(out) :: scores(:)
        type(mgpu_output_scores), pointer :: kept
        type(mgpu_model_info) :: info
        integer(c_int64_t) :: i

        status = mgpu_model_describe(model, info)
        if (status /= MGPU_OK) return
        if (.not. c_associated(c_model_output_scores(model%handle, 0_c_int64_t))) then
            status = refuse('the outputs have no scores; evaluate the model on values first')
            return
        end if
        allocate (scores(info%outputs))
        do i = 1, info%outputs
            call c_f_pointer(c_model_output_scores(model%handle, i - 1), kept)
            scores(i) = kept
        end do
    end function
end module
