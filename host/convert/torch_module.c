#include "host/convert/torch_module.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/formats/json.h"
#include "host/network/network.h"
#include "kernels/ops.h"

static const char *class_of(mgpu_activation activation) {
    switch (activation) {
    case MGPU_ACTIVATION_RELU:
        return "nn.ReLU(";
    case MGPU_ACTIVATION_TANH:
        return "nn.Tanh(";
    case MGPU_ACTIVATION_SIGMOID:
        return "nn.Sigmoid(";
    case MGPU_ACTIVATION_GELU:
        return "nn.GELU(";
    case MGPU_ACTIVATION_SILU:
        return "nn.SiLU(";
    case MGPU_ACTIVATION_LEAKY_RELU:
        return "nn.LeakyReLU(";
    default: /* a network with any other is no plain chain, and goes out as ONNX */
        break;
    }
    return "nn.Identity(";
}

/* ---- Writing ---- */

static void print_function(FILE *out, mgpu_activation activation, float leaky_slope) {
    fputs(class_of(activation), out);
    if (activation == MGPU_ACTIVATION_LEAKY_RELU)
        fprintf(out, "%g", (double)leaky_slope);
    fputc(')', out);
}

/* Whatever follows a layer takes one place, so that the names do not depend on it. */
static void print_activation(FILE *out, mgpu_activation activation, float leaky_slope,
                             float keep_prob) {
    fputs(keep_prob < 1 ? ", nn.Sequential(" : ", ", out);
    print_function(out, activation, leaky_slope);
    if (keep_prob < 1)
        fprintf(out, ", nn.Dropout(%g))", 1 - (double)keep_prob);
}

char *mgpu_torch_module_text(const mgpu_found_layer *layers, int count,
                             const mgpu_model_options *o) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    for (int i = 0; i < count; i++) {
        fprintf(out, "%snn.Linear(%" PRId64 ", %" PRId64 ")", i ? ", " : "nn.Sequential(",
                layers[i].in, layers[i].out);
        if (i < count - 1)
            print_activation(out, o->activation, o->leaky_slope, o->dropout_keep_prob);
    }
    if (o->output_activation != MGPU_ACTIVATION_NONE)
        print_activation(out, o->output_activation, o->leaky_slope, 1);
    fputc(')', out);
    fclose(out);
    return text;
}

/* ---- Reading. Each of these moves `at` past what it reads. ---- */

static bool skip(const char **at, const char *text) {
    const bool found = mgpu_starts_with(*at, text);
    *at += found ? strlen(text) : 0;
    return found;
}

/* Up to the closing parenthesis. As JSON, since strtod follows the host program's locale. */
static bool read_number(const char **at, float *value) {
    const size_t length = strspn(*at, "0123456789.e+-");
    json_t *number = json_loadb(*at, length, JSON_DECODE_ANY, NULL);
    const bool found = json_is_number(number);
    *value = (float)json_number_value(number);
    json_decref(number);
    *at += length;
    return found;
}

static bool read_function(const char **at, mgpu_activation *activation, float *leaky_slope) {
    for (*activation = 0; mgpu_is_basic_activation(*activation); ++*activation)
        if (skip(at, class_of(*activation)))
            return (*activation != MGPU_ACTIVATION_LEAKY_RELU || read_number(at, leaky_slope)) &&
                   skip(at, ")");
    return false;
}

static bool read_activation(const char **at, mgpu_activation *activation, float *leaky_slope) {
    if (!skip(at, ", nn.Sequential("))
        return skip(at, ", ") && read_function(at, activation, leaky_slope);
    float dropout;
    return read_function(at, activation, leaky_slope) && skip(at, ", nn.Dropout(") &&
           read_number(at, &dropout) && skip(at, "))");
}

static bool read_linear(const char **at, const mgpu_found_layer *layer) {
    char text[64];
    snprintf(text, sizeof text, "nn.Linear(%" PRId64 ", %" PRId64 ")", layer->in, layer->out);
    return skip(at, text);
}

/* What follows a layer, which must agree with `known` and the slope so far. */
static bool read_alike(const char **at, mgpu_activation *known, mgpu_model_options *o) {
    mgpu_activation activation;
    float slope = o->leaky_slope;
    if (!read_activation(at, &activation, &slope) ||
        activation != mgpu_activation_or(*known, activation) ||
        (o->activation == MGPU_ACTIVATION_LEAKY_RELU && slope != o->leaky_slope))
        return false;
    *known = activation;
    o->leaky_slope = slope;
    return true;
}

bool mgpu_torch_module_read(const char *text, const mgpu_layers *layers, mgpu_model_options *o) {
    mgpu_model_options_init(o, sizeof *o);
    bool good =
        layers->count > 0 && skip(&text, "nn.Sequential(") && read_linear(&text, &layers->list[0]);
    for (int i = 1; good && i < layers->count; i++)
        good = read_alike(&text, &o->activation, o) && skip(&text, ", ") &&
               read_linear(&text, &layers->list[i]);
    return good && (*text == ')' || read_alike(&text, &o->output_activation, o)) &&
           strcmp(text, ")") == 0;
}
