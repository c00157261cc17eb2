! mgpu_array() for one type of element: the body of a module for ELEMENT, which C calls DTYPE.
! A dummy of assumed shape takes a section as it is, and c_loc reads nothing.

    use mgpu_c
    use mgpu_views
    implicit none
    private
    public :: mgpu_array

    interface mgpu_array
        module procedure of_rank_1, of_rank_2, of_rank_3
    end interface

contains

    type(mgpu_view) function of_rank_1(x, samples_first) result(view)
        ELEMENT, intent(in), target :: x(:)
        logical, intent(in), optional :: samples_first
        type(c_ptr) :: corners(2)
        integer(c_int64_t) :: next(1)

        next = min(shape(x, c_int64_t), 2_c_int64_t)
        corners = c_null_ptr
        if (all(next > 0)) corners = [c_loc(x(1)), c_loc(x(next(1)))]
        view = new_view(DTYPE, shape(x, c_int64_t), corners, samples_first)
    end function

    type(mgpu_view) function of_rank_2(x, samples_first) result(view)
        ELEMENT, intent(in), target :: x(:, :)
        logical, intent(in), optional :: samples_first
        type(c_ptr) :: corners(3)
        integer(c_int64_t) :: next(2)

        next = min(shape(x, c_int64_t), 2_c_int64_t)
        corners = c_null_ptr
        if (all(next > 0)) corners = [c_loc(x(1, 1)), c_loc(x(next(1), 1)), c_loc(x(1, next(2)))]
        view = new_view(DTYPE, shape(x, c_int64_t), corners, samples_first)
    end function

    type(mgpu_view) function of_rank_3(x, samples_first) result(view)
        ELEMENT, intent(in), target :: x(:, :, :)
        logical, intent(in), optional :: samples_first
        type(c_ptr) :: corners(4)
        integer(c_int64_t) :: next(3)

        next = min(shape(x, c_int64_t), 2_c_int64_t)
        corners = c_null_ptr
        if (all(next > 0)) corners = [c_loc(x(1, 1, 1)), c_loc(x(next(1), 1, 1)), &
                                      c_loc(x(1, next(2), 1)), c_loc(x(1, 1, next(3)))]
        view = new_view(DTYPE, shape(x, c_int64_t), corners, samples_first)
    end function

#undef ELEMENT
#undef DTYPE
