/* Elementwise functions, and the kernels that evaluate several of them in one pass over memory. */
#ifndef MGPU_KERNELS_EXPRESSION_H
#define MGPU_KERNELS_EXPRESSION_H

#include "kernels/batch.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_EXPRESSION_OPERATIONS(X) X(map) X(map_backward)

/* X(word, ONNX's operator, operands). Each is also a node of a network. A comparison gives 1 or 0,
 * `where` takes any condition but 0 as true, `round` goes to even, and `min` and `max` pass NaN on.
 * kernels/function_values.h has the arithmetic. */
/* clang-format off */
#define MGPU_FUNCTIONS(X)                                                                          \
    X(identity, "Identity", 1) X(neg, "Neg", 1) X(abs, "Abs", 1) X(sign, "Sign", 1)                \
    X(floor, "Floor", 1) X(ceil, "Ceil", 1) X(round, "Round", 1) X(reciprocal, "Reciprocal", 1)    \
    X(sqrt, "Sqrt", 1) X(exp, "Exp", 1) X(log, "Log", 1) X(erf, "Erf", 1)                          \
    X(cos, "Cos", 1) X(tan, "Tan", 1) X(asin, "Asin", 1) X(acos, "Acos", 1) X(atan, "Atan", 1)     \
    X(sinh, "Sinh", 1) X(cosh, "Cosh", 1) X(asinh, "Asinh", 1) X(acosh, "Acosh", 1)                \
    X(atanh, "Atanh", 1)                                                                           \
    X(add, "Add", 2) X(sub, "Sub", 2) X(mul, "Mul", 2) X(div, "Div", 2) X(pow, "Pow", 2)           \
    X(min, "Min", 2) X(max, "Max", 2) X(prelu, "PRelu", 2)                                         \
    X(less, "Less", 2) X(less_equal, "LessOrEqual", 2) X(equal, "Equal", 2) X(where, "Where", 3)

typedef enum mgpu_function {
#define MGPU_ENTRY(word, onnx, operands) MGPU_FUNCTION_##word,
    MGPU_FUNCTIONS(MGPU_ENTRY)
#undef MGPU_ENTRY
    MGPU_FUNCTION_ACTIVATION /* of one operand; the instruction says which */
} mgpu_function;
/* clang-format on */

enum { MGPU_MAX_ARGUMENTS = 3, MGPU_MAX_OPERANDS = 12, MGPU_MAX_INSTRUCTIONS = 20 };

typedef struct mgpu_instruction {
    uint8_t function, activation; /* a mgpu_function and a mgpu_activation */
    uint8_t count;                /* of its arguments; the others are 0 */
    uint8_t arguments[MGPU_MAX_ARGUMENTS];
    float alpha; /* of the activation */
} mgpu_instruction;

/* Instructions read slots. The operands are in the first slots, each instruction's result is in the
 * next, and the last is the expression's value. */
typedef struct mgpu_expression {
    int operands, length;
    mgpu_instruction code[MGPU_MAX_INSTRUCTIONS];
} mgpu_expression;

MGPU_INLINE int mgpu_expression_slots(const mgpu_expression *e) {
    return e->operands + e->length;
}

/* y = the expression of x. All the matrices have one shape, and each is MGPU_F32 or MGPU_BF16. An
 * operand of MGPU_F32 is broadcast down the rows by a row_stride of 0, and to every element by a
 * col_stride of 0 too. */
typedef struct mgpu_map_args {
    mgpu_expression expression;
    mgpu_matrix x[MGPU_MAX_OPERANDS];
    /* Optional. A row of weight 0 becomes zeros: a trainer has cleared its inputs, and their
     * logarithm must not reach the next layer's gradient. */
    const float *row_weights;
    mgpu_matrix y;
} mgpu_map_args;

/* dx[i] (+)= dy times the expression's slope by x[i]. A gradient of 0 stays 0 through any slope, so
 * the branch that `where` does not take may hold NaN. */
typedef struct mgpu_map_backward_args {
    mgpu_expression expression;
    mgpu_matrix x[MGPU_MAX_OPERANDS];
    mgpu_matrix dy;
    mgpu_matrix dx[MGPU_MAX_OPERANDS]; /* each is optional */
    uint32_t accumulate;               /* a bit for each */
} mgpu_map_backward_args;

/* A bit for each slot that depends on an operand whose gradient is wanted. */
MGPU_INLINE uint32_t mgpu_slots_with_gradients(const mgpu_map_backward_args *args) {
    const mgpu_expression *e = &args->expression;
    uint32_t slots = 0;
    for (int i = e->operands - 1; i >= 0; i--)
        slots = 2 * slots + (args->dx[i].data != NULL);
    for (int i = 0; i < e->length; i++)
        for (int j = 0; j < e->code[i].count; j++)
            slots |= (slots >> e->code[i].arguments[j] & 1u) << (e->operands + i);
    return slots;
}

#endif
