! The module mgpu: the Fortran 2008 interface. docs/fortran.md describes it, and the C headers give
! each option's meaning and default. Compile this one file, which includes its neighbours.
!
! No module's name is a macro, since the dependency scanner of CMake's Makefiles expands none.

#include "c_api.inc"
#include "errors.inc"
#include "views.inc"

module mgpu_array_real32
#define ELEMENT real(c_float)
#define DTYPE MGPU_F32
#include "array.inc"
end module

module mgpu_array_real64
#define ELEMENT real(c_double)
#define DTYPE MGPU_F64
#include "array.inc"
end module

module mgpu_array_int32
#define ELEMENT integer(c_int32_t)
#define DTYPE MGPU_I32
#include "array.inc"
end module

module mgpu_arrays
    use mgpu_array_real32
    use mgpu_array_real64
    use mgpu_array_int32
end module

#include "devices.inc"
#include "models.inc"
#include "parameters.inc"
#include "standardize.inc"
#include "bounds.inc"
#include "datasets.inc"
#include "trainers.inc"
#include "validation.inc"
#include "events.inc"

module mgpu_keep_real32
#define ELEMENT real(c_float)
#define DTYPE MGPU_F32
#define WORDS 1
#include "keep.inc"
end module

module mgpu_keep_real64
#define ELEMENT real(c_double)
#define DTYPE MGPU_F64
#define WORDS 1
#include "keep.inc"
end module

module mgpu_keep_complex32
#define ELEMENT complex(c_float)
#define DTYPE MGPU_F32
#define WORDS 2
#include "keep.inc"
end module

module mgpu_keep_complex64
#define ELEMENT complex(c_double)
#define DTYPE MGPU_F64
#define WORDS 2
#include "keep.inc"
end module

module mgpu_keep_int32
#define ELEMENT integer(c_int32_t)
#define DTYPE MGPU_I32
#define WORDS 1
#include "keep.inc"
end module

module mgpu_keep_int64
#define ELEMENT integer(c_int64_t)
#define DTYPE MGPU_U8
#define WORDS 8
#include "keep.inc"
end module

#include "derivatives.inc"

#define WP c_float

module mgpu_values32_1_1
#define X_RANK 1
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values32_2_1
#define X_RANK 2
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values32_2_2
#define X_RANK 2
#define Y_RANK 2
#include "calls.inc"
end module

module mgpu_values32_3_1
#define X_RANK 3
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values32_3_2
#define X_RANK 3
#define Y_RANK 2
#include "calls.inc"
end module

module mgpu_values32_3_3
#define X_RANK 3
#define Y_RANK 3
#include "calls.inc"
end module

#define LABELS

module mgpu_labels32_2_1
#define X_RANK 2
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_labels32_3_1
#define X_RANK 3
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_labels32_3_2
#define X_RANK 3
#define Y_RANK 2
#include "calls.inc"
end module

#undef LABELS
#undef WP

#define WP c_double

module mgpu_values64_1_1
#define X_RANK 1
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values64_2_1
#define X_RANK 2
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values64_2_2
#define X_RANK 2
#define Y_RANK 2
#include "calls.inc"
end module

module mgpu_values64_3_1
#define X_RANK 3
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_values64_3_2
#define X_RANK 3
#define Y_RANK 2
#include "calls.inc"
end module

module mgpu_values64_3_3
#define X_RANK 3
#define Y_RANK 3
#include "calls.inc"
end module

#define LABELS

module mgpu_labels64_2_1
#define X_RANK 2
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_labels64_3_1
#define X_RANK 3
#define Y_RANK 1
#include "calls.inc"
end module

module mgpu_labels64_3_2
#define X_RANK 3
#define Y_RANK 2
#include "calls.inc"
end module

#undef LABELS
#undef WP

module mgpu
    use mgpu_arrays
    use mgpu_bounds
    use mgpu_c, only: mgpu_image_shape, mgpu_model_info, mgpu_progress, mgpu_scores
    use mgpu_c, only: mgpu_output_scores, mgpu_validation
    use mgpu_constants
    use mgpu_datasets, only: mgpu_dataset, mgpu_dataset_create, mgpu_dataset_destroy
    use mgpu_datasets, only: mgpu_model_evaluate
    use mgpu_devices
    use mgpu_differentiating
    use mgpu_errors, only: mgpu_check, mgpu_last_error, mgpu_version
    use mgpu_event_logs
    use mgpu_keep_real32
    use mgpu_keep_real64
    use mgpu_keep_complex32
    use mgpu_keep_complex64
    use mgpu_keep_int32
    use mgpu_keep_int64
    use mgpu_models
    use mgpu_parameters
    use mgpu_standardizing
    use mgpu_trainers
    use mgpu_validating
    use mgpu_views, only: mgpu_view
    use mgpu_values32_1_1
    use mgpu_values32_2_1
    use mgpu_values32_2_2
    use mgpu_values32_3_1
    use mgpu_values32_3_2
    use mgpu_values32_3_3
    use mgpu_labels32_2_1
    use mgpu_labels32_3_1
    use mgpu_labels32_3_2
    use mgpu_values64_1_1
    use mgpu_values64_2_1
    use mgpu_values64_2_2
    use mgpu_values64_3_1
    use mgpu_values64_3_2
    use mgpu_values64_3_3
    use mgpu_labels64_2_1
    use mgpu_labels64_3_1
    use mgpu_labels64_3_2
end module
