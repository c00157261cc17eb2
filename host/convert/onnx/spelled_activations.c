/* Activations that a file spells out. Exporters order and group the arithmetic in many ways, so it
 * is not matched but evaluated. A short expression of one value is an activation if it has just the
 * activation's ingredients, each once, and its values at twenty points. It has no ingredient to
 * spare, and no kink but at 0, with which it could differ between them. */
#include <math.h>

#include "host/convert/onnx/terms.h"

enum { MOST_STEPS = 16, MOST_DEPTH = 10, WORK_PER_STEP = 16 };

/* What an expression has besides sums and products. */
enum {
    KINK = 1,
    QUOTIENT = 2,
    EXP = 4,
    LOG = 8,
    ERF = 16,
    TANH = 32,
    SIGMOID = 64,
    SOFTPLUS = 128,
    OTHER = 256
};

static const struct {
    unsigned ingredients;
    mgpu_activation activation;
} recipes[] = {{ERF, MGPU_ACTIVATION_GELU},
               {TANH, MGPU_ACTIVATION_GELU_TANH},
               {SIGMOID, MGPU_ACTIVATION_SILU},
               {EXP | QUOTIENT, MGPU_ACTIVATION_SILU},
               {EXP | QUOTIENT, MGPU_ACTIVATION_SIGMOID},
               {TANH | SOFTPLUS, MGPU_ACTIVATION_MISH},
               {EXP | LOG, MGPU_ACTIVATION_SOFTPLUS},
               {KINK | QUOTIENT, MGPU_ACTIVATION_SOFTSIGN},
               {KINK, MGPU_ACTIVATION_RELU},
               {KINK, MGPU_ACTIVATION_LEAKY_RELU},
               {KINK | EXP, MGPU_ACTIVATION_ELU},
               {KINK | EXP, MGPU_ACTIVATION_SELU},
               {KINK | EXP, MGPU_ACTIVATION_CELU}};

/* Slot 0 is the variable, and each step or number fills the next. */
typedef struct expression {
    mgpu_view variable;
    unsigned ingredients;
    int length;
    struct step {
        const mgpu_term *map; /* NULL for a number */
        double number;
        int arguments[MGPU_MAX_ARGUMENTS];
    } slots[2 * MOST_STEPS];
} expression;

static bool is_zero(const expression *e, int slot) {
    return slot > 0 && !e->slots[slot].map && e->slots[slot].number == 0;
}

static bool is_comparison(const mgpu_term *map) {
    return map &&
           (map->function == MGPU_FUNCTION_less || map->function == MGPU_FUNCTION_less_equal);
}

static unsigned ingredient_of_activation(const struct step *s) {
    /* clang-format off */
    switch (s->map->activation) {
    case MGPU_ACTIVATION_TANH:     return TANH;
    case MGPU_ACTIVATION_SIGMOID:  return SIGMOID;
    case MGPU_ACTIVATION_SOFTPLUS: return SOFTPLUS;
    case MGPU_ACTIVATION_RELU:     return s->arguments[0] == 0 ? KINK : OTHER;
    case MGPU_ACTIVATION_ELU:      return s->arguments[0] == 0 ? KINK | EXP : OTHER;
    default:                       return OTHER;
    }
    /* clang-format on */
}

static unsigned ingredient_of(const expression *e, const struct step *s) {
    const int a = s->arguments[0], b = s->arguments[1];
    /* clang-format off */
    switch (s->map->function) {
    case MGPU_FUNCTION_identity:   return ingredient_of_activation(s);
    case MGPU_FUNCTION_neg:
    case MGPU_FUNCTION_add:
    case MGPU_FUNCTION_sub:
    case MGPU_FUNCTION_mul:        return 0;
    case MGPU_FUNCTION_div:        return s->map->in[1].varies ? QUOTIENT : 0;
    case MGPU_FUNCTION_reciprocal: return QUOTIENT;
    case MGPU_FUNCTION_exp:        return EXP;
    case MGPU_FUNCTION_log:        return LOG;
    case MGPU_FUNCTION_erf:        return ERF;
    case MGPU_FUNCTION_abs:        return a == 0 ? KINK : OTHER;
    case MGPU_FUNCTION_where:      return is_comparison(e->slots[a].map) ? KINK : OTHER;
    case MGPU_FUNCTION_min:
    case MGPU_FUNCTION_max:
    case MGPU_FUNCTION_less:
    case MGPU_FUNCTION_less_equal: return (a == 0 && is_zero(e, b)) || (b == 0 && is_zero(e, a)) ? KINK : OTHER;
    default:                       return OTHER;
    }
    /* clang-format on */
}

/* These two give the slot, or -1 if it is no such expression of the variable. */
static int add_map(mgpu_importer *im, expression *e, const mgpu_term *map, int depth);

static int add_operand(mgpu_importer *im, expression *e, mgpu_view operand, int depth) {
    if (mgpu_views_equal(im, operand, e->variable))
        return 0;
    if (operand.varies)
        return add_map(im, e, mgpu_view_term(im, operand), depth + 1);
    double number;
    if (e->length == 2 * MOST_STEPS || !mgpu_view_is_uniform(im, operand, &number))
        return -1;
    e->slots[e->length] = (struct step){.number = number};
    return e->length++;
}

static int add_map(mgpu_importer *im, expression *e, const mgpu_term *map, int depth) {
    mgpu_importer_spend(im, WORK_PER_STEP);
    if (!map || map->kind != MGPU_TERM_MAP || map->is_trained || depth == MOST_DEPTH)
        return -1;
    for (int slot = 1; slot < e->length; slot++)
        if (e->slots[slot].map == map)
            return slot;
    struct step s = {.map = map};
    for (int i = 0; i < MGPU_MAX_ARGUMENTS && map->in[i].count > 0; i++)
        if ((s.arguments[i] = add_operand(im, e, map->in[i], depth)) < 0)
            return -1;
    const unsigned ingredient = ingredient_of(e, &s);
    if (e->length == 2 * MOST_STEPS || ingredient == OTHER ||
        (ingredient & e->ingredients & ~(unsigned)KINK))
        return -1;
    e->ingredients |= ingredient;
    e->slots[e->length] = s;
    return e->length++;
}

static double evaluate(const expression *e, double x) {
    double values[2 * MOST_STEPS] = {x};
    for (int slot = 1; slot < e->length; slot++) {
        const struct step *s = &e->slots[slot];
        const double arguments[] = {values[s->arguments[0]], values[s->arguments[1]],
                                    values[s->arguments[2]]};
        values[slot] = s->map ? mgpu_fold_number(s->map, arguments) : s->number;
    }
    return values[e->length - 1];
}

/* The tolerance is for constants that were rounded to fp32. Far out it is only relative, so that
 * a tiny number that guards a later logarithm is not lost. And NaN must pass through. */
static bool agrees(const expression *e, mgpu_activation activation, double alpha) {
    static const double points[] = {1, 0, 0.01, 0.37, 1.7, 2.9, 4.3, 7.1, 13, 40, 600};
    for (size_t i = 0; i < 2 * sizeof points / sizeof *points; i++) {
        const double x = i % 2 ? -points[i / 2] : points[i / 2];
        const double y = mgpu_fold_activation(activation, alpha, x);
        const double least_size = fabs(x) > 100 ? 1e-100 : fmin(fabs(x), 1);
        if (!(fabs(evaluate(e, x) - y) <= 4e-7 * fmax(fabs(y), least_size)))
            return false;
    }
    return isnan(evaluate(e, NAN));
}

/* Far below 0, the leaky ReLU is alpha x, and ELU and CELU are -alpha. 0 if ours takes no such. */
static float alpha_for(const expression *e, mgpu_activation activation) {
    if (!mgpu_activation_has_alpha(activation))
        return 1;
    const bool is_leaky = activation == MGPU_ACTIVATION_LEAKY_RELU;
    const float alpha = (float)-evaluate(e, is_leaky ? -1 : -600);
    return isnormal(alpha) && alpha > 0 && (!is_leaky || alpha < 1) ? alpha : 0;
}

static bool find_recipe(const expression *e, mgpu_term *found) {
    for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++) {
        if (recipes[i].ingredients != e->ingredients)
            continue;
        *found = (mgpu_term){.kind = MGPU_TERM_MAP,
                             .cols = e->variable.count,
                             .in = {e->variable},
                             .function = MGPU_FUNCTION_identity,
                             .activation = recipes[i].activation,
                             .alpha = alpha_for(e, recipes[i].activation)};
        if (found->alpha > 0 && agrees(e, found->activation, found->alpha))
            return true;
    }
    return false;
}

/* Every path from the map leads to its variable, so following one finds all that it could be. */
bool mgpu_patterns_find_activation(mgpu_importer *im, const mgpu_term *map, mgpu_term *found) {
    const mgpu_term *below = map;
    for (int depth = 0; depth < MOST_DEPTH && below && below->kind == MGPU_TERM_MAP; depth++) {
        expression e = {.variable = below->in[below->in[0].varies ? 0 : 1], .length = 1};
        if (add_map(im, &e, map, 0) > 0 && find_recipe(&e, found))
            return true;
        below = mgpu_view_term(im, e.variable);
    }
    return false;
}
