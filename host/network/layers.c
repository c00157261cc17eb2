/* From a model's options to a network: the nodes that `layers` spells, and the output layer.
 *
 *     list:       item, item, ...
 *     item:       word[=number][:activation]  or  res(list)[:activation]
 *     activation: name[=number]
 *
 * Each word takes the next key. The sums and activations between them take none. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/formats/json.h"
#include "host/network/network.h"
#include "host/network/ops/window.h"
#include "host/ops/names.h"

static const int64_t max_width = INT32_MAX; /* as for a dense layer */
enum { MOST_NESTED = 16, NODES_AN_ITEM = 4 };

typedef struct parser {
    mgpu_network *network;
    const mgpu_model_options *options;
    const char *at;
    int words;
    bool is_plain; /* so far the text holds only what checkpoint format 1 can */
} parser;

/* A word or an activation. */
typedef struct term {
    mgpu_text name, whole;
    float number; /* NaN unless it has one */
} term;

/* ---- Text ---- */

static bool take(parser *p, const char *text) {
    p->at += strspn(p->at, " \t");
    const bool found = mgpu_starts_with(p->at, text);
    p->at += found ? strlen(text) : 0;
    return found;
}

static mgpu_text take_until(parser *p, const char *ends) {
    p->at += strspn(p->at, " \t");
    mgpu_text text = {p->at, strcspn(p->at, ends)};
    p->at += text.length;
    while (text.length > 0 && strchr(" \t", text.start[text.length - 1]))
        text.length--;
    return text;
}

static mgpu_status refuse(const parser *p, mgpu_text item) {
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "the layers '%.200s' hold '%.*s', which is not a width from 1 to %" PRId64
                     "%s, a convolution or a pooling, nor another layer of mgpu's; write them as "
                     "in 256,128 or fourier32,128:sin,res(128,128),norm or "
                     "conv32k3,pool2,conv64k5s2v,pool3s2,128, or none",
                     p->options->layers, (int)(item.length < 40 ? item.length : 40), item.start,
                     max_width, p->options->layer_types ? ", one of the layer types" : "");
}

/* The number is read as JSON, which does not follow the host program's locale. */
static mgpu_status take_term(parser *p, term *t) {
    t->whole = t->name = take_until(p, ",:=)");
    t->number = NAN;
    if (!take(p, "="))
        return MGPU_OK;
    const mgpu_text digits = take_until(p, ",:)");
    t->whole.length = (size_t)(p->at - t->whole.start);
    json_t *number = json_loadb(digits.start, digits.length, JSON_DECODE_ANY, NULL);
    t->number = json_is_number(number) ? (float)json_number_value(number) : NAN;
    json_decref(number);
    p->is_plain = false;
    return isfinite(t->number) ? MGPU_OK : refuse(p, t->whole);
}

static bool is_called(term t, const char *name) {
    return mgpu_text_equal(t.name, mgpu_text_of(name));
}

static float number_or(term t, float fallback) {
    return isnan(t.number) ? fallback : t.number;
}

/* ---- Nodes ---- */

/* On the latest value. */
static mgpu_status add(parser *p, const char *word, int key, mgpu_attributes attributes) {
    const mgpu_node_spec spec = {word, key, {p->network->count}, 1, attributes};
    return mgpu_network_add(p->network, &spec);
}

static mgpu_status add_pair(parser *p, const char *word, int first) {
    const mgpu_node_spec spec = {word, MGPU_NO_KEY, {first, p->network->count}, 2, {0}};
    return mgpu_network_add(p->network, &spec);
}

static mgpu_status set_activation(parser *p, mgpu_activation activation, float number) {
    const float usual = activation == MGPU_ACTIVATION_LEAKY_RELU ? p->options->leaky_slope : 1;
    p->is_plain &= mgpu_is_basic_activation(activation);
    return mgpu_network_activate(p->network, activation, isnan(number) ? usual : number,
                                 mgpu_network_last(p->network)->after.keep_prob);
}

/* A slope for each column. */
static mgpu_status add_prelu(parser *p, term t) {
    const int input = p->network->count;
    const mgpu_node_spec slopes = {
        .word = "constant",
        .key = p->words++,
        .attributes = {.cols = p->network->values[input].cols, .initial = number_or(t, 0.25f)}};
    MGPU_TRY(mgpu_network_add(p->network, &slopes));
    return add_pair(p, "prelu", input);
}

/* With `is_own_node`, it does not take the place of the latest node's activation. */
static mgpu_status add_activation(parser *p, term t, bool is_own_node) {
    if (is_called(t, "prelu"))
        return add_prelu(p, t);
    mgpu_activation activation = MGPU_ACTIVATION_NONE;
    if ((!is_called(t, "linear") && !mgpu_activation_named(t.name, &activation)) ||
        (!isnan(t.number) && !mgpu_activation_has_alpha(activation)))
        return MGPU_ERROR_NOT_FOUND;
    if (activation == MGPU_ACTIVATION_NONE)
        return is_own_node ? MGPU_ERROR_NOT_FOUND : MGPU_OK;
    const mgpu_node *last = is_own_node ? NULL : mgpu_network_last(p->network);
    if (!last || !last->op->takes_activation || last->after.activation != MGPU_ACTIVATION_NONE)
        MGPU_TRY(add(p, "identity", MGPU_NO_KEY, (mgpu_attributes){0}));
    return set_activation(p, activation, t.number);
}

/* "fourier32=10" is a fixed dense layer of 64 sines: see mgpu_attributes. */
static mgpu_status add_fourier(parser *p, const char *word, term t) {
    int32_t frequencies;
    if (!mgpu_take_number(&word, "fourier", &frequencies) || *word || frequencies > max_width / 2)
        return MGPU_ERROR_NOT_FOUND;
    char width[MGPU_WORD_BYTES];
    snprintf(width, sizeof width, "%" PRId32, 2 * frequencies);
    MGPU_TRY(add(p, width, p->words++,
                 (mgpu_attributes){.fixed_kernel = true, .fixed_bias = true, .is_fourier = true}));
    return set_activation(p, MGPU_ACTIVATION_SIN, t.number);
}

/* An operation's own word comes first, since a user's layer may have any name. */
static mgpu_status add_word(parser *p, term t) {
    char word[MGPU_WORD_BYTES] = "";
    if (t.name.length < sizeof word)
        memcpy(word, t.name.start, t.name.length);
    const mgpu_attributes of_norms = {.epsilon = number_or(t, 1e-5f), .initial = 1};
    const mgpu_status status = *word ? add(p, word, p->words, of_norms) : MGPU_ERROR_NOT_FOUND;
    if (status == MGPU_ERROR_NOT_FOUND) {
        p->is_plain = false;
        return mgpu_starts_with(word, "fourier") ? add_fourier(p, word, t)
                                                 : add_activation(p, t, true);
    }
    MGPU_TRY(status);
    p->words++;
    const mgpu_op *op = mgpu_network_last(p->network)->op;
    p->is_plain &= op->is_in_format_1;
    if (!isnan(t.number) && !op->vector_name)
        return MGPU_ERROR_NOT_FOUND;
    return mgpu_network_activate(p->network, MGPU_ACTIVATION_NONE, 0,
                                 op->has_dropout ? p->options->dropout_keep_prob : 1);
}

/* ---- Items ---- */

static mgpu_status add_list(parser *p, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): the depth is limited. */
static mgpu_status add_residual_block(parser *p, int depth) {
    const mgpu_network *n = p->network;
    const mgpu_value *input = &n->values[n->count];
    MGPU_REQUIRE(depth < MOST_NESTED, "res() may be nested at most %d deep", MOST_NESTED);
    p->is_plain = false;
    MGPU_TRY(add_list(p, depth + 1));
    MGPU_REQUIRE(take(p, ")"), "the layers '%.200s' have a res( that is not closed",
                 p->options->layers);
    MGPU_REQUIRE(n->values[n->count].cols == input->cols,
                 "res() adds its layers' result to their input, so both need one width, but in "
                 "'%.200s' it takes %s and gives %s; put a layer of that width before it",
                 p->options->layers, mgpu_value_text(input).text,
                 mgpu_value_text(&n->values[n->count]).text);
    return add_pair(p, "add", input->number);
}

static mgpu_status add_named_activation(parser *p) {
    term t;
    p->is_plain = false;
    MGPU_TRY(take_term(p, &t));
    const mgpu_status status = add_activation(p, t, false);
    MGPU_REQUIRE(status != MGPU_ERROR_NOT_FOUND,
                 "the layers '%.200s' hold ':%.*s', which is no activation; write one as in "
                 "128:tanh, 128:sin=30 or 128:none",
                 p->options->layers, (int)(t.whole.length < 40 ? t.whole.length : 40),
                 t.whole.start);
    return status;
}

/* The model's activation follows a dense layer, a convolution or a residual block. The last layer
 * in a block has none, as in ResNet. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static mgpu_status add_item(parser *p, int depth) {
    MGPU_REQUIRE(p->words < MGPU_MAX_LAYERS - 1, "a model has at most %d hidden layers",
                 MGPU_MAX_LAYERS - 1);
    const bool is_block = take(p, "res(");
    if (is_block) {
        MGPU_TRY(add_residual_block(p, depth));
    } else {
        term t;
        MGPU_TRY(take_term(p, &t));
        const mgpu_status status = add_word(p, t);
        MGPU_TRY(status == MGPU_ERROR_NOT_FOUND ? refuse(p, t.whole) : status);
    }
    if (take(p, ":"))
        return add_named_activation(p);
    const mgpu_node *last = mgpu_network_last(p->network);
    const bool is_layer = mgpu_op_multiplies(last->op) && !last->attributes.is_fourier;
    return (is_block || is_layer) && *p->at != ')'
               ? set_activation(p, p->network->options.activation, NAN)
               : MGPU_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static mgpu_status add_list(parser *p, int depth) {
    do
        MGPU_TRY(add_item(p, depth));
    while (take(p, ","));
    return MGPU_OK;
}

/* ---- The whole ---- */

static bool has_hidden_layers(const char *layers) {
    mgpu_text item;
    return mgpu_next_item(&layers, &item) &&
           (layers || (item.length > 0 && !mgpu_text_equal(item, mgpu_text_of("none"))));
}

static mgpu_status add_output_layer(parser *p, int64_t outputs) {
    const mgpu_model_options *o = p->options;
    const mgpu_layer_options *kept = &p->network->options;
    char width[MGPU_WORD_BYTES];
    snprintf(width, sizeof width, "%" PRId64, outputs);
    MGPU_TRY(add(p, width, p->words, (mgpu_attributes){0}));
    /* The hidden layers' options are checked even where no layer takes them. */
    MGPU_TRY(mgpu_network_activate(p->network, MGPU_ACTIVATION_LEAKY_RELU, o->leaky_slope,
                                   o->dropout_keep_prob));
    MGPU_TRY(mgpu_network_activate(p->network, kept->activation, 1, 1));
    MGPU_REQUIRE(mgpu_activation_name(kept->output_activation), "unknown output_activation %d",
                 (int)o->output_activation);
    p->is_plain &= mgpu_is_basic_activation(kept->activation);
    return set_activation(p, kept->output_activation, NAN);
}

/* A plain chain's words as the operations have tidied them, and else the text without its blanks.
 */
static mgpu_status keep_text(const parser *p) {
    mgpu_network *n = p->network;
    const char *text = p->options->layers ? p->options->layers : "";
    MGPU_REQUIRE(p->is_plain || strlen(text) < (size_t)MGPU_WORD_BYTES * MGPU_MAX_LAYERS,
                 "the layers may take at most %d characters",
                 MGPU_WORD_BYTES * MGPU_MAX_LAYERS - 1);
    char *end = n->options.layers = calloc(strlen(text) + 1, 1);
    if (!end)
        return MGPU_OUT_OF_MEMORY("the layers");
    n->options.is_plain = p->is_plain;
    for (int i = 0; p->is_plain && i < n->count - 1; i++)
        end += sprintf(end, "%s%s", i > 0 ? "," : "", n->nodes[i].word);
    for (; !p->is_plain && n->count > 1 && *text; text++)
        if (!strchr(" \t", *text))
            *end++ = *text;
    return MGPU_OK;
}

mgpu_layer_options mgpu_layer_options_in(const mgpu_model_options *o) {
    return (mgpu_layer_options){
        .activation = mgpu_activation_or(o->activation, MGPU_ACTIVATION_RELU),
        .output_activation = mgpu_activation_or(o->output_activation, MGPU_ACTIVATION_NONE),
        .names_activation = o->activation != MGPU_ACTIVATION_DEFAULT,
        .leaky_slope = o->leaky_slope,
        .dropout_keep_prob = o->dropout_keep_prob};
}

static int most_nodes(const char *layers) {
    int64_t items = 2;
    for (; layers && *layers; layers++)
        items += *layers == ',' || *layers == '(';
    return (int)mgpu_min(items * NODES_AN_ITEM, MGPU_MAX_NODES);
}

mgpu_status mgpu_network_from_options(mgpu_network *n, int64_t inputs, int64_t outputs,
                                      const mgpu_model_options *o) {
    *n = (mgpu_network){0};
    MGPU_REQUIRE(inputs >= 1 && inputs <= max_width && outputs >= 1 && outputs <= max_width,
                 "the model has %" PRId64 " inputs and %" PRId64
                 " outputs, but needs from 1 to %" PRId64 " of each",
                 inputs, outputs, max_width);
    MGPU_TRY(mgpu_network_begin(n, inputs, most_nodes(o->layers), o));
    n->options = mgpu_layer_options_in(o);
    parser p = {.network = n, .options = o, .at = o->layers, .is_plain = true};
    if (has_hidden_layers(o->layers)) {
        MGPU_TRY(add_list(&p, 0));
        MGPU_TRY(*p.at ? refuse(&p, mgpu_text_of(p.at)) : MGPU_OK);
    }
    MGPU_TRY(add_output_layer(&p, outputs));
    MGPU_TRY(keep_text(&p));
    MGPU_TRY(mgpu_network_end(n));
    return mgpu_network_set_members(n, o->members);
}
