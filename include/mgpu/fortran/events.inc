! The event log, and a trainer's summaries: mgpu/events.h.

module mgpu_event_logs
    use mgpu_c
    use mgpu_datasets
    use mgpu_devices
    use mgpu_errors
    use mgpu_trainers
    implicit none
    private
    public :: mgpu_events_create, mgpu_events_destroy, mgpu_events_start, mgpu_events_flush
    public :: mgpu_events_scalar, mgpu_events_text, mgpu_trainer_add_summaries

    type, public :: mgpu_events
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! A step may be a counter of your own, or that of a mgpu_progress.
    interface mgpu_events_start
        module procedure start_32, start_64
    end interface

    interface mgpu_events_scalar
        module procedure scalar_32, scalar_64
    end interface

    interface mgpu_events_text
        module procedure text_32, text_64
    end interface

contains

    integer function mgpu_events_create(device, folder, events, comm) result(status)
        type(mgpu_device), intent(in) :: device
        character(*), intent(in) :: folder
        type(mgpu_events), intent(inout) :: events
        type(mgpu_comm), intent(in), optional :: comm
        type(mgpu_events_options) :: options

        call c_events_options_init(options, c_sizeof(options))
        if (present(comm)) options%comm = comm%handle
        status = c_events_create(device%handle, trim(folder)//c_null_char, options, events%handle)
    end function

    subroutine mgpu_events_destroy(events)
        type(mgpu_events), intent(inout) :: events

        call c_events_destroy(events%handle)
        events%handle = c_null_ptr
    end subroutine

    integer function mgpu_events_flush(events) result(status)
        type(mgpu_events), intent(in) :: events

        status = c_events_flush(events%handle)
    end function

    integer function start_64(events, first_step) result(status)
        type(mgpu_events), intent(in) :: events
        integer(c_int64_t), intent(in) :: first_step

        status = c_events_start(events%handle, first_step)
    end function

    integer function start_32(events, first_step) result(status)
        type(mgpu_events), intent(in) :: events
        integer(c_int32_t), intent(in) :: first_step

        status = start_64(events, int(first_step, c_int64_t))
    end function

    integer function scalar_64(events, tag, step, value) result(status)
        type(mgpu_events), intent(in) :: events
        character(*), intent(in) :: tag
        integer(c_int64_t), intent(in) :: step
        real(c_double), intent(in) :: value

        status = c_events_scalar(events%handle, trim(tag)//c_null_char, step, value)
    end function

    integer function scalar_32(events, tag, step, value) result(status)
        type(mgpu_events), intent(in) :: events
        character(*), intent(in) :: tag
        integer(c_int32_t), intent(in) :: step
        real(c_double), intent(in) :: value

        status = scalar_64(events, tag, int(step, c_int64_t), value)
    end function

    integer function text_64(events, tag, step, text) result(status)
        type(mgpu_events), intent(in) :: events
        character(*), intent(in) :: tag, text
        integer(c_int64_t), intent(in) :: step

        status = c_events_text(events%handle, trim(tag)//c_null_char, step, trim(text)//c_null_char)
    end function

    integer function text_32(events, tag, step, text) result(status)
        type(mgpu_events), intent(in) :: events
        character(*), intent(in) :: tag, text
        integer(c_int32_t), intent(in) :: step

        status = text_64(events, tag, int(step, c_int64_t), text)
    end function

    integer function mgpu_trainer_add_summaries(trainer, events, every_steps, trace_steps, image, &
            test_set, eval_steps, pr_thresholds, output_names) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        type(mgpu_events), intent(in) :: events
        integer, intent(in), optional :: every_steps, trace_steps, eval_steps, pr_thresholds
        type(mgpu_image_shape), intent(in), optional :: image
        type(mgpu_dataset), intent(in), optional :: test_set
        character(*), intent(in), optional :: output_names
        type(mgpu_summary_options) :: options
        character(c_char), allocatable, target :: c_names(:)

        call c_summary_options_init(options, c_sizeof(options))
        if (present(every_steps)) options%every_steps = every_steps
        if (present(trace_steps)) options%trace_steps = trace_steps
        if (present(image)) options%image = image
        if (present(eval_steps)) options%eval_steps = eval_steps
        if (present(pr_thresholds)) options%pr_thresholds = pr_thresholds
        call point_to(options%output_names, output_names, c_names)
        status = handle_of(test_set, options%test_set)
        if (status == MGPU_OK) &
            status = c_trainer_add_summaries(trainer%handle, events%handle, options)
    end function
end module
