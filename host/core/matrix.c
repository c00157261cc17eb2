#include "host/core/matrix.h"

#include <inttypes.h>
#include <string.h>

#include "host/core/sizes.h"

static const struct {
    const char *name;
    int64_t size;
} dtypes[] = {[MGPU_F32] = {"MGPU_F32", 4},
              [MGPU_U8] = {"MGPU_U8", 1},
              [MGPU_I32] = {"MGPU_I32", 4},
              [MGPU_BF16] = {"MGPU_BF16", 2},
              [MGPU_F64] = {"MGPU_F64", 8}};

typedef enum layout { ROW_MAJOR, EITHER_MAJOR, ANY_STRIDES, NO_OVERLAP } layout;

enum {
    F32 = 1 << MGPU_F32,
    U8 = 1 << MGPU_U8,
    I32 = 1 << MGPU_I32,
    BF16 = 1 << MGPU_BF16,
    F64 = 1 << MGPU_F64
};

static const struct {
    unsigned types;
    layout layout;
    const char *types_in_words;
} roles[] = {[MGPU_ROLE_PLAIN] = {F32, ROW_MAJOR, "MGPU_F32"},
             [MGPU_ROLE_ACTIVATIONS] = {F32 | BF16, ROW_MAJOR, "MGPU_F32 or MGPU_BF16"},
             [MGPU_ROLE_WEIGHTS] = {F32, EITHER_MAJOR, "MGPU_F32"},
             [MGPU_ROLE_FACTOR] = {F32 | BF16, EITHER_MAJOR, "MGPU_F32 or MGPU_BF16"},
             [MGPU_ROLE_INPUTS] = {F32 | U8, ANY_STRIDES, "MGPU_F32 or MGPU_U8"},
             [MGPU_ROLE_TARGETS] = {F32 | U8 | I32, ANY_STRIDES, "MGPU_F32, MGPU_U8 or MGPU_I32"},
             [MGPU_ROLE_VALUES] = {F32 | BF16, ANY_STRIDES, "MGPU_F32 or MGPU_BF16"},
             [MGPU_ROLE_LABELS] = {U8 | I32, ANY_STRIDES, "MGPU_U8 or MGPU_I32"},
             [MGPU_ROLE_IMAGES] = {F32 | BF16 | U8, ANY_STRIDES, "MGPU_F32, MGPU_BF16 or MGPU_U8"},
             [MGPU_ROLE_PICTURE] = {F32 | BF16 | U8, ROW_MAJOR, "MGPU_F32, MGPU_BF16 or MGPU_U8"},
             [MGPU_ROLE_GIVEN] = {F32 | F64 | U8, ANY_STRIDES, "MGPU_F32, MGPU_F64 or MGPU_U8"},
             [MGPU_ROLE_GIVEN_TARGETS] = {F32 | F64 | U8 | I32, ANY_STRIDES,
                                          "MGPU_F32, MGPU_F64, MGPU_U8 or MGPU_I32"},
             [MGPU_ROLE_REALS] = {F32 | F64, ANY_STRIDES, "MGPU_F32 or MGPU_F64"},
             [MGPU_ROLE_RESULTS] = {F32 | F64, NO_OVERLAP, "MGPU_F32 or MGPU_F64"},
             [MGPU_ROLE_COUNTS] = {I32 | F32 | F64, NO_OVERLAP, "MGPU_I32, MGPU_F32 or MGPU_F64"}};

int64_t mgpu_dtype_size(mgpu_dtype type) {
    return dtypes[type].size;
}

const char *mgpu_dtype_name(mgpu_dtype type) {
    return dtypes[type].name;
}

int64_t mgpu_matrix_span(mgpu_matrix m) {
    if (m.rows == 0 || m.cols == 0)
        return 0;
    const int64_t last = mgpu_size_add(mgpu_size_mul(m.rows - 1, m.row_stride),
                                       mgpu_size_mul(m.cols - 1, m.col_stride));
    return mgpu_size_mul(mgpu_size_add(last, 1), mgpu_dtype_size(m.type));
}

/* With a constant size, each element is one move. */
static inline void copy_elements(mgpu_matrix to, mgpu_matrix from, int64_t size) {
    for (int64_t row = 0; row < from.rows; row++) {
        char *target = (char *)to.data + row * to.row_stride * size;
        const char *source = (const char *)from.data + row * from.row_stride * size;
        if (to.col_stride == 1 && from.col_stride == 1)
            memcpy(target, source, (size_t)(from.cols * size));
        else
            for (int64_t col = 0; col < from.cols; col++)
                memcpy(target + col * to.col_stride * size, source + col * from.col_stride * size,
                       (size_t)size);
    }
}

void mgpu_matrix_copy(mgpu_matrix to, mgpu_matrix from) {
    const int64_t size = mgpu_dtype_size(from.type);
    if (size == 4)
        copy_elements(to, from, 4);
    else if (size == 8)
        copy_elements(to, from, 8);
    else
        copy_elements(to, from, size);
}

mgpu_status mgpu_count_check(const char *name, int64_t count) {
    MGPU_REQUIRE(count >= 0, "%s is negative (%" PRId64 ")", name, count);
    MGPU_REQUIRE(count <= MGPU_MOST_ELEMENTS, "%s is %" PRId64 ", but must be at most 2^56", name,
                 count);
    return MGPU_OK;
}

static mgpu_status check_type(const char *name, mgpu_dtype type, mgpu_matrix_role role) {
    MGPU_REQUIRE((size_t)type < sizeof dtypes / sizeof *dtypes, "%s has the unknown type %d", name,
                 (int)type);
    MGPU_REQUIRE(roles[role].types >> type & 1, "%s is %s, but must be %s", name, dtypes[type].name,
                 roles[role].types_in_words);
    return MGPU_OK;
}

static bool make_row_major(mgpu_matrix *m) {
    const bool empty = m->rows == 0 || m->cols == 0;
    if (!empty && ((m->cols > 1 && m->col_stride != 1) || (m->rows > 1 && m->row_stride < m->cols)))
        return false;
    m->col_stride = 1;
    m->row_stride = mgpu_max(m->row_stride, m->cols);
    return true;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The nearest two such elements are col_stride / d rows and row_stride / d columns apart. */
static bool has_overlap(const mgpu_matrix *m) {
    const int64_t d = common_divisor(m->row_stride, m->col_stride);
    return d == 0 ? m->rows * m->cols > 1
                  : m->col_stride / d < m->rows && m->row_stride / d < m->cols;
}

static mgpu_status check_layout(const char *name, mgpu_matrix *m, mgpu_matrix_role role) {
    if (make_row_major(m) || roles[role].layout == ANY_STRIDES)
        return MGPU_OK;
    if (roles[role].layout == NO_OVERLAP) {
        MGPU_REQUIRE(!has_overlap(m),
                     "%s is [%" PRId64 ", %" PRId64 "] with strides (%" PRId64 ", %" PRId64
                     "), which put two elements in one place; check the leading dimension",
                     name, m->rows, m->cols, m->row_stride, m->col_stride);
        return MGPU_OK;
    }
    mgpu_matrix stored = mgpu_matrix_transposed(*m);
    MGPU_REQUIRE(roles[role].layout == EITHER_MAJOR && make_row_major(&stored),
                 "%s is [%" PRId64 ", %" PRId64 "] with strides (%" PRId64 ", %" PRId64
                 "), but must be row-major%s, with a leading dimension that holds a whole row",
                 name, m->rows, m->cols, m->row_stride, m->col_stride,
                 roles[role].layout == EITHER_MAJOR ? " or transposed" : "");
    *m = mgpu_matrix_transposed(stored);
    return MGPU_OK;
}

/* Kernels multiply sizes and strides even where a side has one element, or none. */
static bool is_addressable(mgpu_matrix m) {
    const int64_t rows = mgpu_max(m.rows, 1), cols = mgpu_max(m.cols, 1);
    const int64_t reach =
        mgpu_max(mgpu_size_mul(rows, m.row_stride), mgpu_size_mul(cols, m.col_stride));
    return mgpu_max(mgpu_size_mul(rows, cols), reach) <= MGPU_MOST_ELEMENTS;
}

mgpu_status mgpu_matrix_check(const char *name, mgpu_matrix *m, mgpu_matrix_role role) {
    MGPU_TRY(check_type(name, m->type, role));
    MGPU_REQUIRE(m->rows >= 0 && m->cols >= 0 && m->row_stride >= 0 && m->col_stride >= 0,
                 "%s is [%" PRId64 ", %" PRId64 "] with strides (%" PRId64 ", %" PRId64
                 "): none may be negative",
                 name, m->rows, m->cols, m->row_stride, m->col_stride);
    MGPU_REQUIRE(is_addressable(*m),
                 "%s is [%" PRId64 ", %" PRId64 "] with strides (%" PRId64 ", %" PRId64
                 "), which overflows any memory",
                 name, m->rows, m->cols, m->row_stride, m->col_stride);
    MGPU_REQUIRE(m->data || m->rows == 0 || m->cols == 0,
                 "%s is [%" PRId64 ", %" PRId64 "], but its data is NULL", name, m->rows, m->cols);
    MGPU_REQUIRE((uintptr_t)m->data % (uintptr_t)mgpu_dtype_size(m->type) == 0,
                 "%s starts at %p, which is not aligned for its type", name, m->data);
    return check_layout(name, m, role);
}

mgpu_status mgpu_matrix_check_shape(const char *name, mgpu_matrix *m, mgpu_matrix_role role,
                                    int64_t rows, int64_t cols) {
    MGPU_TRY(mgpu_matrix_check(name, m, role));
    MGPU_REQUIRE(m->rows == rows && m->cols == cols,
                 "%s is [%" PRId64 ", %" PRId64 "], but must have the shape [%" PRId64 ", %" PRId64
                 "] to fit the other arguments",
                 name, m->rows, m->cols, rows, cols);
    return MGPU_OK;
}
