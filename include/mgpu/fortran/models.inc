! Models: mgpu/model.h, mgpu/load.h and mgpu/ensemble.h.

module mgpu_models
    use mgpu_c
    use mgpu_devices
    use mgpu_errors
    use mgpu_views
    implicit none
    private
    public :: mgpu_model_create, mgpu_model_load, mgpu_model_share, mgpu_model_destroy
    public :: mgpu_model_save, mgpu_model_warm_start, mgpu_model_describe, mgpu_model_predict
    public :: mgpu_model_range_name, mgpu_model_find_range, mgpu_model_live_weights

    type, public :: mgpu_model
        type(c_ptr) :: handle = c_null_ptr
    end type

    interface mgpu_model_predict
        module procedure predict_views
    end interface

contains

    integer function mgpu_model_create(device, inputs, outputs, model, layers, activation, &
            output_activation, leaky_slope, dropout_keep_prob, scope, name, seed, &
            inference_batch_size, precision, executor, standardize_inputs, standardize_targets, &
            input_scale, image, members) result(status)
        type(mgpu_device), intent(in) :: device
        integer, intent(in) :: inputs, outputs
        type(mgpu_model), intent(inout) :: model
        character(*), intent(in), optional :: layers, scope, name
        integer(c_int), intent(in), optional :: activation, output_activation, precision, executor
        integer, intent(in), optional :: seed, inference_batch_size, members
        real(c_double), intent(in), optional :: leaky_slope, dropout_keep_prob, input_scale
        logical, intent(in), optional :: standardize_inputs, standardize_targets
        type(mgpu_image_shape), intent(in), optional :: image
        type(mgpu_model_options) :: options
        character(c_char), allocatable, target :: c_layers(:), c_scope(:), c_name(:)

        options = model_options(activation, output_activation, leaky_slope, inference_batch_size, &
                                precision, executor)
        call point_to(options%layers, layers, c_layers)
        call point_to(options%scope, scope, c_scope)
        call point_to(options%name, name, c_name)
        if (present(dropout_keep_prob)) options%dropout_keep_prob = real(dropout_keep_prob, c_float)
        if (present(seed)) options%seed = seed
        if (present(standardize_inputs)) options%standardize_inputs = standardize_inputs
        if (present(standardize_targets)) options%standardize_targets = standardize_targets
        if (present(input_scale)) options%input_scale = real(input_scale, c_float)
        if (present(image)) options%image = image
        if (present(members)) options%members = members
        status = c_model_create(device%handle, int(inputs, c_int64_t), int(outputs, c_int64_t), &
                                options, model%handle)
    end function

    ! Another framework's weights need `activation`, which asserts a plain chain: see mgpu/load.h.
    integer function mgpu_model_load(device, path, model, activation, output_activation, &
            leaky_slope, inference_batch_size, precision, executor, input_scale, layer_order, &
            ignore_weights, kernel_layout) result(status)
        type(mgpu_device), intent(in) :: device
        character(*), intent(in) :: path
        type(mgpu_model), intent(inout) :: model
        integer(c_int), intent(in), optional :: activation, output_activation, precision, executor
        real(c_double), intent(in), optional :: leaky_slope, input_scale
        integer, intent(in), optional :: inference_batch_size
        character(*), intent(in), optional :: layer_order, ignore_weights
        integer(c_int), intent(in), optional :: kernel_layout
        type(mgpu_model_options) :: options
        character(c_char), allocatable, target :: c_order(:), c_ignored(:)

        options = model_options(activation, output_activation, leaky_slope, inference_batch_size, &
                                precision, executor)
        if (present(input_scale)) options%input_scale = real(input_scale, c_float)
        call point_to(options%layer_order, layer_order, c_order)
        call point_to(options%ignore_weights, ignore_weights, c_ignored)
        if (present(kernel_layout)) options%kernel_layout = kernel_layout
        status = c_model_load(device%handle, trim(path)//c_null_char, options, model%handle)
    end function

    function model_options(activation, output_activation, leaky_slope, inference_batch_size, &
            precision, executor) result(options)
        integer(c_int), intent(in), optional :: activation, output_activation, precision, executor
        real(c_double), intent(in), optional :: leaky_slope
        integer, intent(in), optional :: inference_batch_size
        type(mgpu_model_options) :: options

        call c_model_options_init(options, c_sizeof(options))
        options%targets_by_input = .true.
        if (present(activation)) options%activation = activation
        if (present(output_activation)) options%output_activation = output_activation
        if (present(leaky_slope)) options%leaky_slope = real(leaky_slope, c_float)
        if (present(inference_batch_size)) options%inference_batch_size = inference_batch_size
        if (present(precision)) options%precision = precision
        if (present(executor)) options%executor = executor
    end function

    integer function mgpu_model_share(model, device, instance) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_device), intent(in) :: device
        type(mgpu_model), intent(inout) :: instance

        status = c_model_share(model%handle, device%handle, instance%handle)
    end function

    subroutine mgpu_model_destroy(model)
        type(mgpu_model), intent(inout) :: model

        call c_model_destroy(model%handle)
        model = mgpu_model()
    end subroutine

    integer function mgpu_model_save(model, path) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: path

        status = c_model_save(model%handle, trim(path)//c_null_char)
    end function

    integer function mgpu_model_warm_start(model, path, exclude, var_map, ignore_missing, reshape, &
            layer_order, ignore_weights, kernel_layout, allow_other_function) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: path
        character(*), intent(in), optional :: exclude, var_map, layer_order, ignore_weights
        logical, intent(in), optional :: ignore_missing, reshape, allow_other_function
        integer(c_int), intent(in), optional :: kernel_layout
        type(mgpu_warm_start_options) :: options
        character(c_char), allocatable, target :: c_exclude(:), c_var_map(:)
        character(c_char), allocatable, target :: c_order(:), c_ignored(:)

        call c_warm_start_options_init(options, c_sizeof(options))
        call point_to(options%exclude, exclude, c_exclude)
        call point_to(options%var_map, var_map, c_var_map)
        if (present(ignore_missing)) options%ignore_missing = ignore_missing
        if (present(reshape)) options%reshape = reshape
        call point_to(options%layer_order, layer_order, c_order)
        call point_to(options%ignore_weights, ignore_weights, c_ignored)
        if (present(kernel_layout)) options%kernel_layout = kernel_layout
        if (present(allow_other_function)) options%allow_other_function = allow_other_function
        status = c_model_warm_start(model%handle, trim(path)//c_null_char, options)
    end function

    integer function mgpu_model_describe(model, info) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_model_info), intent(out) :: info
        type(mgpu_model_info), pointer :: kept

        if (c_associated(model%handle)) then
            call c_f_pointer(c_model_describe(model%handle), kept)
            info = kept
            status = MGPU_OK
        else
            status = refuse('the model or trainer has not been created')
        end if
    end function

    ! The last two are for an ensemble, whose outputs are its mean.
    integer function predict_views(model, inputs, outputs, spread, members) result(status)
        type(mgpu_model), intent(in) :: model
        type(mgpu_view), intent(in) :: inputs, outputs
        type(mgpu_view), intent(in), optional :: spread, members
        type(mgpu_model_info) :: info
        type(section_copies) :: copies
        type(mgpu_matrix) :: x, y, deviations, each

        copies%model = model%handle
        status = mgpu_model_describe(model, info)
        call to_input(inputs, info%inputs, 'inputs', copies, x, status)
        call to_output(outputs, info%outputs, 'outputs', copies, y, status)
        call to_output(spread, info%outputs, 'spread', copies, deviations, status)
        call to_output(members, info%members*info%outputs, 'members', copies, each, status)
        if (status == MGPU_OK .and. deviations%cols + each%cols > 0) then
            status = c_model_predict_ensemble(model%handle, x, y, deviations, each)
        else if (status == MGPU_OK) then
            status = c_model_predict(model%handle, x, y)
        end if
        call release_copies(copies, status)
    end function

    ! For the module from mgpu_ckpt export, whose <prefix>_layout this takes: see mgpu/model.h.
    integer function mgpu_model_live_weights(model, layout, weights) result(status)
        type(mgpu_model), intent(in) :: model
        character(*), intent(in) :: layout
        type(c_ptr), intent(inout) :: weights

        status = c_model_live_weights(model%handle, trim(layout)//c_null_char, weights)
    end function

    ! ---- Named inputs and outputs ----

    ! In the file's order, from index 1. '' past the last.
    function mgpu_model_range_name(model, side, index) result(name)
        type(mgpu_model), intent(in) :: model
        integer(c_int), intent(in) :: side
        integer, intent(in) :: index
        character(:), allocatable :: name
        type(mgpu_column_range), pointer :: found
        type(c_ptr) :: address

        name = ''
        address = c_model_range(model%handle, side, int(index - 1, c_int))
        if (.not. c_associated(address)) return
        call c_f_pointer(address, found)
        call copy_string(found%name, name)
    end function

    ! It is the features first:last, counted from 1. After a failure that section is empty.
    integer function mgpu_model_find_range(model, side, name, first, last) result(status)
        type(mgpu_model), intent(in) :: model
        integer(c_int), intent(in) :: side
        character(*), intent(in) :: name
        integer, intent(out) :: first, last
        type(mgpu_column_range), pointer :: found
        type(c_ptr) :: address

        first = 1
        last = 0
        status = c_model_find_range(model%handle, side, trim(name)//c_null_char, address)
        if (status /= MGPU_OK) return
        call c_f_pointer(address, found)
        first = int(found%first) + 1
        last = int(found%first + found%count)
    end function
end module
