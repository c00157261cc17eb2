/* The operators of the domain ai.onnx.ml that scikit-learn's scalers, linear models and networks
 * are written with. */
#include <math.h>

#include "host/convert/onnx/call.h"

#define F(name) MGPU_FUNCTION_##name

/* An input of [rows, features], as reals. */
static mgpu_nd features(mgpu_call *c, int64_t input) {
    const mgpu_nd x = mgpu_call_input(c, input);
    MGPU_SUPPORTED(c->im, x.rank == 2 && x.type != MGPU_ND_STRING,
                   "its input must be numbers of the shape [rows, features]");
    MGPU_ROWS_APART(c->im, x.row_axis != 1);
    return mgpu_nd_type_is_real(x.type) ? x : mgpu_nd_as(x, MGPU_ND_FLOAT);
}

/* An attribute with one number for all features, or one for each. */
static mgpu_nd by_feature(mgpu_call *c, const char *name, const mgpu_nd *x) {
    const mgpu_nd list = mgpu_call_floats(c, name);
    MGPU_VALID(c->im, list.view.count == 1 || list.view.count == x->dims[1],
               "its attribute '%s' does not suit its input", name);
    return list;
}

static mgpu_nd scaler(mgpu_call *c) {
    const mgpu_nd x = features(c, 0);
    const mgpu_nd centred = mgpu_nd_binary(c->im, F(sub), x, by_feature(c, "offset", &x));
    return mgpu_nd_binary(c->im, F(mul), centred, by_feature(c, "scale", &x));
}

static mgpu_nd imputer(mgpu_call *c) {
    const mgpu_nd x = features(c, 0), values = by_feature(c, "imputed_value_floats", &x);
    const float missing = mgpu_call_float(c, "replaced_value_float", 0);
    if (isnan(missing))
        return mgpu_nd_where(c->im, mgpu_nd_binary(c->im, F(equal), x, x), x, values);
    return mgpu_nd_where(c->im, mgpu_nd_with(c->im, F(equal), x, missing), values, x);
}

static mgpu_nd binarizer(mgpu_call *c) {
    const mgpu_nd x = mgpu_call_input(c, 0);
    const mgpu_nd threshold = mgpu_nd_number(c->im, mgpu_call_float(c, "threshold", 0));
    return mgpu_nd_as(mgpu_nd_binary(c->im, F(less), threshold, x), x.type);
}

/* MAX divides by the largest value in ONNX, but by the largest magnitude in scikit-learn. */
static mgpu_nd normalizer(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd x = features(c, 0);
    const char *norm = mgpu_call_text(c, "norm", "MAX");
    const bool is_l2 = strcmp(norm, "L2") == 0;
    MGPU_SUPPORTED(im, is_l2 || strcmp(norm, "L1") == 0,
                   "mgpu has the norms L1 and L2, but not '%.40s'", norm);
    const mgpu_nd terms = is_l2 ? mgpu_nd_binary(im, F(mul), x, x) : mgpu_nd_unary(im, F(abs), x);
    const mgpu_nd size = mgpu_nd_along(im, MGPU_ROW_SUM, terms, 1u << 1);
    return mgpu_nd_divide_unless_zero(im, x, is_l2 ? mgpu_nd_unary(im, F(sqrt), size) : size);
}

static mgpu_nd feature_vectorizer(mgpu_call *c) {
    const mgpu_ints widths = mgpu_call_ints(c, "inputdimensions", MGPU_NO_INPUT);
    MGPU_VALID(c->im, widths.count > 0 && widths.count == c->input_count,
               "it needs a width for each input");
    mgpu_nd *parts = MGPU_NEW(c->im, mgpu_nd, widths.count);
    for (int64_t i = 0; i < widths.count; i++) {
        parts[i] = mgpu_nd_as(features(c, i), MGPU_ND_FLOAT);
        MGPU_SUPPORTED(c->im, parts[i].dims[1] == widths.at[i],
                       "an input is not of the width that it states");
    }
    return mgpu_nd_concat(c->im, parts, widths.count, 1);
}

/* From a list it gives one row, which skl2onnx then reshapes to a column of labels. */
static mgpu_nd array_feature_extractor(mgpu_call *c) {
    mgpu_importer *im = c->im;
    mgpu_nd x = mgpu_call_input(c, 0), indices = mgpu_call_input(c, 1);
    MGPU_VALID(im, x.rank > 0, "its input is a scalar");
    if (indices.view.varies && x.rank == 1) {
        MGPU_ROWS_APART(im, mgpu_nd_span(&indices, 0, indices.row_axis) == 1);
        indices = (mgpu_nd){indices.type,
                            2,
                            {1, indices.view.count},
                            indices.row_axis == MGPU_NO_AXIS ? MGPU_NO_AXIS : 1,
                            indices.view};
        return mgpu_nd_look_up(im, x, indices, false);
    }
    const mgpu_ints list = mgpu_call_ints(c, NULL, 1);
    x = x.rank == 1 ? mgpu_nd_insert_axis(im, x, 0) : x;
    return mgpu_nd_pick(im, x, x.rank - 1, list.at, list.count);
}

/* The map's values, in the order of its classes. */
static mgpu_nd zip_map(mgpu_call *c) {
    mgpu_call_attribute(c, "classlabels_int64s"), mgpu_call_attribute(c, "classlabels_strings");
    return mgpu_call_input(c, 0);
}

static mgpu_nd linear_scores(mgpu_call *c, int64_t count) {
    const mgpu_nd x = features(c, 0), intercepts = mgpu_call_floats(c, "intercepts");
    mgpu_nd weights = mgpu_call_floats(c, "coefficients");
    MGPU_SUPPORTED(c->im,
                   count > 0 && weights.view.count == mgpu_size_mul(count, x.dims[1]) &&
                       (intercepts.view.count == 0 || intercepts.view.count == count),
                   "it needs coefficients for each feature of each target or class");
    weights = (mgpu_nd){weights.type, 2, {count, x.dims[1]}, MGPU_NO_AXIS, weights.view};
    const mgpu_nd y = mgpu_nd_contract(c->im, x, "mk", weights, "nk", "mn");
    return intercepts.view.count > 0 ? mgpu_nd_trained(c->im, F(add), y, intercepts) : y;
}

static mgpu_nd linear_regressor(mgpu_call *c) {
    const char *transform = mgpu_call_text(c, "post_transform", "NONE");
    MGPU_SUPPORTED(c->im, strcmp(transform, "NONE") == 0,
                   "mgpu does not have its post_transform '%.40s'", transform);
    return linear_scores(c, mgpu_call_int(c, "targets", 1));
}

static mgpu_nd class_labels(mgpu_call *c) {
    const Mgpu__Onnx__Attribute *names = mgpu_call_attribute(c, "classlabels_strings");
    const mgpu_ints numbers = mgpu_call_ints(c, "classlabels_ints", MGPU_NO_INPUT);
    if (names && names->n_strings > 0)
        return mgpu_nd_as(mgpu_nd_range(c->im, 0, 1, (int64_t)names->n_strings), MGPU_ND_STRING);
    return mgpu_nd_integers(c->im, numbers.at, numbers.count);
}

static mgpu_nd linear_classifier(mgpu_call *c) {
    mgpu_importer *im = c->im;
    const mgpu_nd labels = class_labels(c), scores = linear_scores(c, labels.view.count);
    const char *transform = mgpu_call_text(c, "post_transform", "NONE");
    mgpu_call_attribute(c, "multi_class"); /* how it was trained */
    MGPU_SUPPORTED(im, labels.view.count > 1, "it has one class");
    if (strcmp(transform, "SOFTMAX") == 0)
        mgpu_call_set_output(c, 1, mgpu_nd_along(im, MGPU_ROW_SOFTMAX, scores, 1u << 1));
    else if (strcmp(transform, "LOGISTIC") == 0)
        mgpu_call_set_output(c, 1, mgpu_nd_activate(im, MGPU_ACTIVATION_SIGMOID, 1, scores));
    else if (strcmp(transform, "NONE") == 0)
        mgpu_call_set_output(c, 1, scores);
    const mgpu_nd best = mgpu_nd_drop_axes(mgpu_nd_argmax(im, scores, 1, false), 1u << 1);
    return mgpu_nd_look_up(im, labels, best, false);
}

/* clang-format off */
const mgpu_operator mgpu_ml_operators[] = {
    {"Scaler", scaler, 1, 0},         {"Imputer", imputer, 1, 0}, {"Binarizer", binarizer, 1, 0},
    {"Normalizer", normalizer, 1, 0}, {"ZipMap", zip_map, 1, 0},
    {"FeatureVectorizer", feature_vectorizer, MGPU_ANY_INPUTS, 0},
    {"ArrayFeatureExtractor", array_feature_extractor, 2, 0},
    {"LinearRegressor", linear_regressor, 1, 0}, {"LinearClassifier", linear_classifier, 1, 0},
    {0}};
/* clang-format on */
