! From Fortran's arrays to mgpu's matrices, by addresses and shapes alone.

module mgpu_views
    use mgpu_c
    use mgpu_errors
    implicit none
    private
    public :: mgpu_view, section_copies, new_view, to_input, to_output, to_packed, release_copies
    public :: to_lasting

    ! What mgpu_array() gives. Rank 0 stands for an array that is left out.
    type :: mgpu_view
        type(c_ptr) :: data = c_null_ptr
        integer(c_int) :: type = MGPU_F32
        integer :: rank = 0
        integer(c_int64_t) :: shape(3) = 1
        integer(c_int64_t) :: strides(3) = 0 ! in bytes
        logical :: samples_first = .false.
    end type

    ! The packed copies that stand in for sections during one call, which has at most 5 arrays.
    type :: section_copies
        type(c_ptr) :: model = c_null_ptr
        integer :: count = 0
        type(mgpu_section) :: sections(5)
        type(c_ptr) :: packed(5)
        logical :: is_output(5)
    end type

contains

    ! `corners` has the addresses of the first element, and of its neighbour along each axis.
    function new_view(type, shape, corners, samples_first) result(view)
        integer(c_int), intent(in) :: type
        integer(c_int64_t), intent(in) :: shape(:)
        type(c_ptr), intent(in) :: corners(0:)
        logical, intent(in), optional :: samples_first
        type(mgpu_view) :: view
        integer :: axis

        view%data = corners(0)
        view%type = type
        view%rank = size(shape)
        do axis = 1, view%rank
            view%shape(axis) = shape(axis)
            view%strides(axis) = transfer(corners(axis), 0_c_intptr_t) &
                                 - transfer(corners(0), 0_c_intptr_t)
        end do
        if (present(samples_first)) view%samples_first = samples_first
    end function

    ! These three do nothing after a failure, so calls can be chained until release_copies.
    subroutine to_input(view, width, name, copies, matrix, status)
        type(mgpu_view), intent(in), optional :: view
        integer(c_int64_t), intent(in) :: width
        character(*), intent(in) :: name
        type(section_copies), intent(inout) :: copies
        type(mgpu_matrix), intent(out) :: matrix
        integer, intent(inout) :: status

        call to_matrix(view, width, name, .false., copies, matrix, status)
    end subroutine

    subroutine to_output(view, width, name, copies, matrix, status)
        type(mgpu_view), intent(in), optional :: view
        integer(c_int64_t), intent(in) :: width
        character(*), intent(in) :: name
        type(section_copies), intent(inout) :: copies
        type(mgpu_matrix), intent(out) :: matrix
        integer, intent(inout) :: status

        call to_matrix(view, width, name, .true., copies, matrix, status)
    end subroutine

    ! For an array that the library goes on using, and so cannot take a copy of.
    subroutine to_lasting(view, width, name, matrix, status)
        type(mgpu_view), intent(in) :: view
        integer(c_int64_t), intent(in) :: width
        character(*), intent(in) :: name
        type(mgpu_matrix), intent(out) :: matrix
        integer, intent(inout) :: status
        logical :: even

        matrix = mgpu_matrix(c_null_ptr, 0, 0, 0, 0, 0)
        if (status /= MGPU_OK) return
        call describe(view, width, matrix, even)
        if (matrix%cols /= width) then
            status = refuse_width(view, name, width)
        else if (.not. even) then
            status = refuse(name//' is a section with uneven gaps, which a data set cannot use ' &
                            //'in place; copy it to an array of its own')
        end if
    end subroutine

    ! The address of the values with no gaps.
    subroutine to_packed(view, is_output, copies, data, status)
        type(mgpu_view), intent(in) :: view
        logical, intent(in) :: is_output
        type(section_copies), intent(inout) :: copies
        type(c_ptr), intent(out) :: data
        integer, intent(inout) :: status
        type(mgpu_view) :: copy
        integer(c_int64_t) :: count, stride
        logical :: even

        copy = view
        stride = 1
        call merge_axes(view, [.true., .true., .true.], count, stride, even)
        if (status == MGPU_OK .and. (stride /= 1 .or. .not. even)) &
            call use_copy(copy, is_output, copies, status)
        data = copy%data
    end subroutine

    ! Takes the call's status. Only a call that worked writes to its sections.
    subroutine release_copies(copies, status)
        type(section_copies), intent(in) :: copies
        integer, intent(inout) :: status
        integer :: i, released

        do i = 1, copies%count
            released = c_section_release(copies%model, copies%sections(i), &
                logical(copies%is_output(i) .and. status == MGPU_OK, c_bool), copies%packed(i))
            if (status == MGPU_OK) status = released
        end do
    end subroutine

    ! The first axes that hold `width` values between them are a row, and the others count the rows.
    ! With samples_first it is the last axes.
    subroutine to_matrix(view, width, name, is_output, copies, matrix, status)
        type(mgpu_view), intent(in), optional :: view
        integer(c_int64_t), intent(in) :: width
        character(*), intent(in) :: name
        logical, intent(in) :: is_output
        type(section_copies), intent(inout) :: copies
        type(mgpu_matrix), intent(out) :: matrix
        integer, intent(inout) :: status
        type(mgpu_view) :: copy
        logical :: even

        matrix = mgpu_matrix(c_null_ptr, 0, 0, 0, 0, 0)
        if (status /= MGPU_OK .or. .not. present(view)) return
        if (view%rank == 0) return
        call describe(view, width, matrix, even)
        if (matrix%cols /= width) then
            status = refuse_width(view, name, width)
        else if (.not. even) then
            copy = view
            call use_copy(copy, is_output, copies, status)
            call describe(copy, width, matrix, even)
        end if
    end subroutine

    ! The strides hold only if the view is `even`.
    subroutine describe(view, width, matrix, even)
        type(mgpu_view), intent(in) :: view
        integer(c_int64_t), intent(in) :: width
        type(mgpu_matrix), intent(out) :: matrix
        logical, intent(out) :: even
        logical :: in_row(3), even_rows, even_cols

        matrix%data = view%data
        matrix%type = view%type
        in_row = row_axes(view, width)
        matrix%col_stride = 1
        call merge_axes(view, in_row, matrix%cols, matrix%col_stride, even_cols)
        matrix%row_stride = matrix%cols*matrix%col_stride
        call merge_axes(view, .not. in_row, matrix%rows, matrix%row_stride, even_rows)
        even = even_rows .and. even_cols
    end subroutine

    ! Turns the view to a packed copy, which the library makes wherever the section is.
    subroutine use_copy(view, is_output, copies, status)
        type(mgpu_view), intent(inout) :: view
        logical, intent(in) :: is_output
        type(section_copies), intent(inout) :: copies
        integer, intent(out) :: status
        integer :: next

        if (any(mod(view%strides, element_bytes(view)) /= 0)) then
            status = refuse('a section''s strides must be whole elements; copy it to an array')
            return
        end if
        next = copies%count + 1
        copies%sections(next) = mgpu_section(view%data, view%type, view%shape, &
                                             view%strides/element_bytes(view))
        copies%is_output(next) = is_output
        status = c_section_acquire(copies%model, copies%sections(next), &
                                   logical(.not. is_output, c_bool), view%data)
        if (status /= MGPU_OK) return
        copies%count = next
        copies%packed(next) = view%data
        view%strides = element_bytes(view)*[1_c_int64_t, view%shape(1), product(view%shape(:2))]
    end subroutine

    integer(c_int64_t) function element_bytes(view)
        type(mgpu_view), intent(in) :: view

        element_bytes = merge(8, 4, view%type == MGPU_F64)
    end function

    ! All of them, if none will do.
    function row_axes(view, width) result(in_row)
        type(mgpu_view), intent(in) :: view
        integer(c_int64_t), intent(in) :: width
        logical :: in_row(3)
        integer :: taken

        in_row = .false.
        do taken = 1, view%rank
            if (product(view%shape, mask=in_row) == width) return
            in_row(merge(view%rank + 1 - taken, taken, view%samples_first)) = .true.
        end do
    end function

    ! Those axes as one. `stride`, in elements, stays as it is where any would do. They are
    ! `even` if one stride, which is not negative, leads from each element to the next.
    subroutine merge_axes(view, axes, count, stride, even)
        type(mgpu_view), intent(in) :: view
        logical, intent(in) :: axes(3)
        integer(c_int64_t), intent(out) :: count
        integer(c_int64_t), intent(inout) :: stride
        logical, intent(out) :: even
        integer(c_int64_t) :: bytes
        integer :: axis

        bytes = element_bytes(view)
        count = 1
        even = .true.
        do axis = 1, view%rank
            if (.not. axes(axis)) cycle
            if (view%shape(axis) > 1 .and. c_associated(view%data)) then
                if (count == 1) stride = view%strides(axis)/bytes
                even = even .and. stride >= 0 .and. view%strides(axis) == count*stride*bytes
            end if
            count = count*view%shape(axis)
        end do
    end subroutine

    integer function refuse_width(view, name, width) result(status)
        type(mgpu_view), intent(in) :: view
        character(*), intent(in) :: name
        integer(c_int64_t), intent(in) :: width
        character(80) :: found, wanted

        write (found, '(3(i0, :, ", "))') view%shape(:view%rank)
        write (wanted, '(i0)') width
        status = refuse(name//' has the shape ('//trim(found)//'), but a sample has ' &
            //trim(wanted)//' values, in the '//trim(merge('last ', 'first', view%samples_first)) &
            //' axes; see samples_first')
    end function
end module
