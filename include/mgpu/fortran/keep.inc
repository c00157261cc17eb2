! mgpu_trainer_keep_array() for one type of element: a module's body for ELEMENT, each of which
! is WORDS elements of what C calls DTYPE. The library keeps the address. So the dummy is a pointer,
! for which the compiler makes no copy, and takes only a variable with the target attribute.

    use mgpu_c
    use mgpu_errors
    use mgpu_trainers
    implicit none
    private
    public :: mgpu_trainer_keep_array

    interface mgpu_trainer_keep_array
        module procedure of_rank_0, of_rank_1, of_rank_2, of_rank_3, of_rank_4, of_rank_5
    end interface

contains

    integer function keep(trainer, name, address, is_whole, count) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        type(c_ptr), intent(in) :: address
        logical, intent(in) :: is_whole
        integer(c_int64_t), intent(in) :: count

        if (is_whole) then
            status = c_trainer_keep_array(trainer%handle, trim(name)//c_null_char, address, DTYPE, &
                                          WORDS*count)
        else
            status = refuse('the array '//trim(name)//' has gaps; keep all of it, halo included')
        end if
    end function

    integer function of_rank_0(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x

        status = keep(trainer, name, c_loc(x), .true., 1_c_int64_t)
    end function

    integer function of_rank_1(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x(:)

        status = keep(trainer, name, c_loc(x), is_contiguous(x), size(x, kind=c_int64_t))
    end function

    integer function of_rank_2(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x(:, :)

        status = keep(trainer, name, c_loc(x), is_contiguous(x), size(x, kind=c_int64_t))
    end function

    integer function of_rank_3(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x(:, :, :)

        status = keep(trainer, name, c_loc(x), is_contiguous(x), size(x, kind=c_int64_t))
    end function

    integer function of_rank_4(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x(:, :, :, :)

        status = keep(trainer, name, c_loc(x), is_contiguous(x), size(x, kind=c_int64_t))
    end function

    integer function of_rank_5(trainer, name, x) result(status)
        type(mgpu_trainer), intent(in) :: trainer
        character(*), intent(in) :: name
        ELEMENT, pointer, intent(in) :: x(:, :, :, :, :)

        status = keep(trainer, name, c_loc(x), is_contiguous(x), size(x, kind=c_int64_t))
    end function

#undef ELEMENT
#undef DTYPE
#undef WORDS
