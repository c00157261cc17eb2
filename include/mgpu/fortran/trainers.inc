! Trainers: mgpu/trainer.h, mgpu/step.h, mgpu/online.h, mgpu/checkpoint.h and mgpu/signals.h.

module mgpu_trainers
    use mgpu_arrays
    use mgpu_c
    use mgpu_datasets
    use mgpu_devices
    use mgpu_errors
    use mgpu_models
    use mgpu_views
    implicit none
    private
    public :: mgpu_trainer_create, mgpu_trainer_destroy, mgpu_trainer_step, mgpu_trainer_accumulate
    public :: mgpu_trainer_forward, mgpu_trainer_backward, mgpu_trainer_update, mgpu_trainer_wait
    public :: mgpu_trainer_finish, mgpu_trainer_progress, mgpu_trainer_save, mgpu_trainer_load
    public :: mgpu_trainer_use_folder, mgpu_trainer_set_note, mgpu_trainer_note
    public :: mgpu_trainer_discard, mgpu_signals_catch, mgpu_signals_caught, mgpu_signals_release
    public :: mgpu_trainer_run, mgpu_trainer_add_replay, mgpu_trainer_remember, mgpu_trainer_replay
    public :: mgpu_trainer_save_if_due, mgpu_trainer_should_stop

    type, public :: mgpu_trainer
        type(c_ptr) :: handle = c_null_ptr
        type(mgpu_model) :: model ! whose widths tell an array's features from its samples
    end type

    interface mgpu_trainer_step
        module procedure step_views
    end interface

    interface mgpu_trainer_accumulate
        module procedure accumulate_views
    end interface

    interface mgpu_trainer_remember
        module procedure remember_views
    end interface

    interface mgpu_trainer_replay
        module procedure replay_view, replay_32, replay_64
    end interface

    interface mgpu_trainer_run
        module procedure run_32, run_64
    end interface

    interface mgpu_trainer_forward
        module procedure forward_views
    end interface

    interface mgpu_trainer_backward
        module procedure backward_views
    end interface

contains

    integer function mgpu_trainer_create(model, trainer, loss, huber_delta, batch_size, seed, &
            trainable_scopes, clip_norm, skip_non_finite, comm, optimizer, lr, &
            momentum, beta1, beta2, eps, weight_decay, schedule, warmup_steps, decay_steps, &
            decay_factor, final_lr, accept_changes, derivative_weight, dataset, shuffle) &
            result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_trainer), intent(inout) :: trainer
        integer(c_int), intent(in), optional :: loss, optimizer, schedule
        integer, intent(in), optional :: batch_size, seed, warmup_steps, decay_steps
        real(c_double), intent(in), optional :: huber_delta, clip_norm, lr, momentum, beta1, beta2
        real(c_double), intent(in), optional :: eps, weight_decay, decay_factor, final_lr
        real(c_double), intent(in), optional :: derivative_weight
        character(*), intent(in), optional :: trainable_scopes, accept_changes
        logical, intent(in), optional :: skip_non_finite, shuffle
        type(mgpu_dataset), intent(in), optional :: dataset
        type(mgpu_comm), intent(in), optional :: comm
        type(c_ptr) :: rows
        type(mgpu_trainer_options) :: options
        type(mgpu_optimizer_options), target :: rule
        character(c_char), allocatable, target :: c_scopes(:), c_accepted(:)

        call c_optimizer_options_init(rule, c_sizeof(rule))
        if (present(optimizer)) rule%kind = optimizer
        if (present(lr)) rule%lr = lr
        if (present(momentum)) rule%momentum = momentum
        if (present(beta1)) rule%beta1 = beta1
        if (present(beta2)) rule%beta2 = beta2
        if (present(eps)) rule%eps = eps
        if (present(weight_decay)) rule%weight_decay = weight_decay
        if (present(schedule)) rule%schedule = schedule
        if (present(warmup_steps)) rule%warmup_steps = warmup_steps
        if (present(decay_steps)) rule%decay_steps = decay_steps
        if (present(decay_factor)) rule%decay_factor = decay_factor
        if (present(final_lr)) rule%final_lr = final_lr

        call c_trainer_options_init(options, c_sizeof(options))
        options%optimizer = c_loc(rule)
        if (present(loss)) options%loss = loss
        if (present(huber_delta)) options%huber_delta = real(huber_delta, c_float)
        if (present(derivative_weight)) options%derivative_weight = real(derivative_weight, c_float)
        if (present(batch_size)) options%batch_size = batch_size
        if (present(seed)) options%seed = seed
        call point_to(options%trainable_scopes, trainable_scopes, c_scopes)
        call point_to(options%accept_changes, accept_changes, c_accepted)
        if (present(clip_norm)) options%clip_norm = clip_norm
        if (present(skip_non_finite)) options%skip_non_finite = skip_non_finite
        if (present(comm)) options%comm = comm%handle
        if (present(shuffle)) options%shuffle = shuffle

        status = handle_of(dataset, rows)
        if (status == MGPU_OK .and. options%derivative_weight > 0) status = check_by_input(model)
        if (status == MGPU_OK) &
            status = c_trainer_create(model%handle, rows, options, trainer%handle)
        if (status == MGPU_OK) trainer%model = model
    end function

    integer function check_by_input(model) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_model_info) :: info

        status = mgpu_model_describe(model, info)
        if (status /= MGPU_OK) return
        if (.not. info%targets_by_input) status = refuse('a model from C takes Fortran''s ' &
            //'Jacobians as targets only if its options had targets_by_input')
    end function

    subroutine mgpu_trainer_destroy(trainer)
        type(mgpu_trainer), intent(inout) :: trainer

        call c_trainer_destroy(trainer%handle)
        trainer = mgpu_trainer(c_null_ptr, mgpu_model())
    end subroutine

    integer function run_64(trainer, last_step) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer(c_int64_t), intent(in) :: last_step

        status = c_trainer_run(trainer%handle, last_step)
    end function

    integer function run_32(trainer, last_step) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer(c_int32_t), intent(in) :: last_step

        status = run_64(trainer, int(last_step, c_int64_t))
    end function

    ! ---- Steps ----

    integer function add_rows(add, trainer, inputs, targets, row_weights, column_weights, &
            input_gradient) result(status)
        procedure(c_trainer_step) :: add
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs, targets
        type(mgpu_view), intent(in), optional :: row_weights, column_weights, input_gradient
        integer(c_int64_t), parameter :: one = 1
        integer(c_int64_t) :: width
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, y
        type(mgpu_step_options) :: options

        call c_step_options_init(options, c_sizeof(options))
        copies%model = trainer%model%handle
        status = mgpu_model_describe(trainer%model, info)
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        width = merge(one, info%outputs, targets%type == MGPU_I32)
        if (status == MGPU_OK) then
            if (info%derivative_weight > 0) width = info%outputs*(1 + info%inputs)
        end if
        call to_input(targets, width, 'targets', copies, y, status)
        call to_input(row_weights, one, 'row_weights', copies, options%row_weights, status)
        call to_input(column_weights, one, 'column_weights', copies, options%column_weights, status)
        call to_output(input_gradient, info%inputs, 'input_gradient', &
                       copies, options%input_gradient, status)
        if (status == MGPU_OK) status = add(trainer%handle, x, y, options)
        call release_copies(copies, status)
    end function

    integer function step_views(trainer, inputs, targets, row_weights, column_weights, &
            input_gradient) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs, targets
        type(mgpu_view), intent(in), optional :: row_weights, column_weights, input_gradient

        status = add_rows(c_trainer_step, trainer, inputs, targets, row_weights, column_weights, &
                          input_gradient)
    end function

    integer function accumulate_views(trainer, inputs, targets, row_weights, column_weights, &
            input_gradient) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs, targets
        type(mgpu_view), intent(in), optional :: row_weights, column_weights, input_gradient

        status = add_rows(c_trainer_accumulate, trainer, inputs, targets, row_weights, &
                          column_weights, input_gradient)
    end function

    integer function forward_views(trainer, inputs, outputs, instance) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs, outputs
        type(mgpu_model), intent(in), optional :: instance
        type(mgpu_model) :: model
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, y

        if (present(instance)) model = instance
        copies%model = trainer%model%handle
        status = mgpu_model_describe(trainer%model, info)
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_output(outputs, info%outputs, 'outputs', copies, y, status)
        if (status == MGPU_OK) status = c_trainer_forward(trainer%handle, model%handle, x, y)
        call release_copies(copies, status)
    end function

    integer function backward_views(trainer, output_gradient, input_gradient, instance) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: output_gradient
        type(mgpu_view), intent(in), optional :: input_gradient
        type(mgpu_model), intent(in), optional :: instance
        type(mgpu_model) :: model
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: dx, dy

        if (present(instance)) model = instance
        copies%model = trainer%model%handle
        status = mgpu_model_describe(trainer%model, info)
        call to_input(output_gradient, info%outputs, 'output_gradient', copies, dy, status)
        call to_output(input_gradient, info%inputs, 'input_gradient', copies, dx, status)
        if (status == MGPU_OK) status = c_trainer_backward(trainer%handle, model%handle, dy, dx)
        call release_copies(copies, status)
    end function

    integer function mgpu_trainer_update(trainer) result(status)
        type(mgpu_trainer), intent(in) :: trainer

        status = c_trainer_update(trainer%handle)
    end function

    integer function mgpu_trainer_discard(trainer) result(status)
        type(mgpu_trainer), intent(in) :: trainer

        status = c_trainer_discard(trainer%handle)
    end function

    integer function mgpu_trainer_wait(trainer, scores) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_scores), intent(inout), target, optional :: scores
        type(c_ptr) :: address

        address = c_null_ptr
        if (present(scores)) address = c_loc(scores)
        status = c_trainer_wait(trainer%handle, address)
    end function

    integer function mgpu_trainer_finish(trainer) result(status)
        type(mgpu_trainer), intent(in) :: trainer

        status = c_trainer_finish(trainer%handle)
    end function

    ! A copy, as of the latest wait.
    integer function mgpu_trainer_progress(trainer, progress) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_progress), intent(out) :: progress
        type(mgpu_progress), pointer :: kept

        if (c_associated(trainer%handle)) then
            call c_f_pointer(c_trainer_progress(trainer%handle), kept)
            progress = kept
            status = MGPU_OK
        else
            status = refuse('the trainer has not been created')
        end if
    end function

    ! ---- The replay buffer ----

    integer function mgpu_trainer_add_replay(trainer, capacity) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer, intent(in) :: capacity

        status = c_trainer_add_replay(trainer%handle, int(capacity, c_int64_t))
    end function

    integer function remember_views(trainer, inputs, targets, row_weights, column_weights) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_view), intent(in) :: inputs, targets
        type(mgpu_view), intent(in), optional :: row_weights, column_weights

        status = add_rows(c_trainer_remember, trainer, inputs, targets, row_weights, column_weights)
    end function

    integer function replay_view(trainer, rows, column_weights) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer, intent(in) :: rows
        type(mgpu_view), intent(in), optional :: column_weights
        type(section_copies) :: copies
        type(mgpu_step_options) :: options

        call c_step_options_init(options, c_sizeof(options))
        copies%model = trainer%model%handle
        status = MGPU_OK
        call to_input(column_weights, 1_c_int64_t, 'column_weights', copies, &
                      options%column_weights, status)
        if (status == MGPU_OK) &
            status = c_trainer_replay(trainer%handle, int(rows, c_int64_t), options)
        call release_copies(copies, status)
    end function

    integer function replay_32(trainer, rows, column_weights) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer, intent(in) :: rows
        real(c_float), intent(in), target :: column_weights(:)

        status = replay_view(trainer, rows, mgpu_array(column_weights))
    end function

    integer function replay_64(trainer, rows, column_weights) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        integer, intent(in) :: rows
        real(c_double), intent(in), target :: column_weights(:)

        status = replay_view(trainer, rows, mgpu_array(column_weights))
    end function

    ! ---- Checkpoints ----

    integer function mgpu_trainer_save_if_due(trainer) result(status)
        type(mgpu_trainer), intent(in) :: trainer

        status = c_trainer_save_if_due(trainer%handle)
    end function

    integer function mgpu_trainer_save(trainer, path) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: path

        status = c_trainer_save(trainer%handle, trim(path)//c_null_char)
    end function

    integer function mgpu_trainer_load(trainer, path) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: path

        status = c_trainer_load(trainer%handle, trim(path)//c_null_char)
    end function

    integer function mgpu_trainer_use_folder(trainer, folder, every_steps, every_seconds, keep) &
            result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: folder
        integer, intent(in), optional :: every_steps, keep
        real(c_double), intent(in), optional :: every_seconds
        type(mgpu_checkpoint_options) :: options

        call c_checkpoint_options_init(options, c_sizeof(options))
        if (present(every_steps)) options%every_steps = every_steps
        if (present(every_seconds)) options%every_seconds = every_seconds
        if (present(keep)) options%keep = keep
        status = c_trainer_use_folder(trainer%handle, trim(folder)//c_null_char, options)
    end function

    integer function mgpu_trainer_set_note(trainer, note) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: note

        status = c_trainer_set_note(trainer%handle, trim(note)//c_null_char)
    end function

    function mgpu_trainer_note(trainer) result(note)
        type(mgpu_trainer), intent(in) :: trainer
        character(:), allocatable :: note

        call copy_string(c_trainer_note(trainer%handle), note)
    end function

    ! ---- Signals ----

    integer function mgpu_signals_catch(signals) result(status)
        integer, intent(in), optional :: signals(:)
        integer(c_int), allocatable, target :: numbers(:)

        if (present(signals)) then
            allocate (numbers(size(signals) + 1)) ! c_loc needs an element
            numbers(:size(signals)) = signals
            status = c_signals_catch(c_loc(numbers), size(signals, kind=c_int))
        else
            status = c_signals_catch(c_null_ptr, 0_c_int)
        end if
    end function

    integer function mgpu_signals_caught()
        mgpu_signals_caught = c_signals_caught()
    end function

    integer function mgpu_trainer_should_stop(trainer, stop) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        logical, intent(out) :: stop
        logical(c_bool) :: answer

        answer = .false.
        status = c_trainer_should_stop(trainer%handle, answer)
        stop = answer
    end function

    subroutine mgpu_signals_release()
        call c_signals_release()
    end subroutine
end module
