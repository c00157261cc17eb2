#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/tool_api/checkpoints.h"
#include "tools/common/inference.h"
#include "tools/common/source.h"
#include "tools/mgpu_ckpt/commands.h"

enum { EXIT_SAME = 0, EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2 };

typedef struct diff_options {
    flag_value a, b, weights, tolerance, numbers_only;
    flag_value layer_order, kernel_layout, ignore_weights;
} diff_options;

static const flag flags[] = {
    FLAG_OPERAND_OF(diff_options, a, "A"),
    FLAG_OPERAND_OF(diff_options, b, "B"),
    FLAG_OF(diff_options, SWITCH, weights, NULL,
            "compare only the layers, in order, and their standardising, whatever their names, "
            "layouts and types"),
    FLAG_OF(diff_options, REAL, tolerance, "X", "let values differ by up to X (the same bits)"),
    FLAG_OF(diff_options, SWITCH, numbers_only, NULL, "skip tensors whose values mgpu cannot read"),
    LAYER_FLAGS_OF(diff_options),
};

typedef struct side {
    mgpu_source source;
    mgpu_tensors layers; /* for --weights */
    const mgpu_tensors *tensors;
} side;

/* --weights compares layers under the names of a model without a scope. */
static mgpu_status add_copy(mgpu_tensors *out, const char *start, const char *end,
                            const mgpu_array *array) {
    char name[MGPU_NAME_BYTES];
    snprintf(name, sizeof name, "mlp/%s%s", start, end);
    return mgpu_tensors_add_copy(out, name, array);
}

static mgpu_status add_statistics(mgpu_side which, mgpu_saved_statistics saved, mgpu_tensors *out) {
    mgpu_array column = {.type = MGPU_ELEMENT_F64, .rank = 1, .shape = {saved.count}};
    column.data = (void *)saved.mean;
    MGPU_TRY(add_copy(out, mgpu_side_name(which), "/mean", &column));
    column.data = (void *)saved.deviation;
    return add_copy(out, mgpu_side_name(which), "/deviation", &column);
}

/* Of our own checkpoint: the parameters of any kind of layer, and the statistics beside them. */
static mgpu_status weights_as_saved(const mgpu_source *source, mgpu_tensors *out) {
    const bool is_ensemble = mgpu_source_members(source) > 1;
    for (int64_t i = 0; i < source->layers.weight_count; i++) {
        const mgpu_tensor *tensor = source->layers.weights[i].tensor;
        const char *place = strrchr(tensor->name, '_'); /* as in "_l2/kernel" */
        const int member = is_ensemble ? (int)strcspn(tensor->name, "/") + 1 : 0;
        char name[MGPU_NAME_BYTES];
        snprintf(name, sizeof name, "%.*smlp/mlp%s", member, tensor->name,
                 place ? place : tensor->name);
        MGPU_TRY(mgpu_tensors_add_copy(out, name, &tensor->array));
    }
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(&source->contents, source->path.text, saved));
    for (mgpu_side which = 0; which < MGPU_SIDES; which++)
        if (saved[which].mean)
            MGPU_TRY(add_statistics(which, saved[which], out));
    return MGPU_OK;
}

/* Of any: dense layers that include their standardising, as another framework's must. */
static mgpu_status weights_as_exported(const mgpu_source *source, const mgpu_logger *logger,
                                       mgpu_tensors *out) {
    mgpu_plain plain;
    MGPU_TRY(mgpu_plain_read(source, NULL, true, &plain));
    return mgpu_plain_add_layers(&plain, MGPU_NAMING_OURS, logger, out);
}

/* The options are for bare weights, and would contradict a file of ours beside them. */
static mgpu_status read_side(const diff_options *o, const char *path, mgpu_source *source) {
    MGPU_TRY(source_read(path, (mgpu_layer_hints){0}, source));
    if (source->provenance)
        return MGPU_OK;
    mgpu_layers_free(&source->layers);
    return mgpu_layers_find(&source->contents, source->path.text, false, LAYER_HINTS_IN(o),
                            &source->layers);
}

/* Two files are not known to be the same while they hold values that were not read. A string is
 * TensorFlow's bookkeeping. */
static mgpu_status require_readable(const diff_options *o, const side *s) {
    for (int64_t i = 0; !o->numbers_only.integer && i < s->tensors->count; i++)
        MGPU_REQUIRE(s->tensors->tensors[i].array.type != MGPU_ELEMENT_OTHER,
                     "%s of %s has a type whose values mgpu cannot compare; skip it with "
                     "--numbers-only",
                     s->tensors->tensors[i].name, s->source.path.text);
    return MGPU_OK;
}

static void log_to_stderr(void *c, mgpu_log_level level, const char *message) {
    (void)level;
    console_warning(c, message);
}

static mgpu_status read_sides(console *c, const diff_options *o, side *a, side *b) {
    const mgpu_logger logger = {console_log, c};
    MGPU_REQUIRE(o->weights.integer ||
                     !(o->layer_order.set || o->kernel_layout.set || o->ignore_weights.set),
                 "--layer-order, --kernel-layout and --ignore-weights have no effect without "
                 "--weights; add that, or drop them");
    MGPU_TRY(read_side(o, o->a.text, &a->source));
    MGPU_TRY(read_side(o, o->b.text, &b->source));
    mgpu_source_log_choice(&a->source, &(mgpu_logger){log_to_stderr, c});
    mgpu_source_log_choice(&b->source, &(mgpu_logger){log_to_stderr, c});
    a->tensors = o->weights.integer ? &a->layers : &a->source.contents;
    b->tensors = o->weights.integer ? &b->layers : &b->source.contents;
    if (!o->weights.integer)
        return MGPU_OK;
    if (mgpu_checkpoint_is_ours(&a->source.contents) &&
        mgpu_checkpoint_is_ours(&b->source.contents)) {
        MGPU_TRY(weights_as_saved(&a->source, &a->layers));
        return weights_as_saved(&b->source, &b->layers);
    }
    MGPU_TRY(weights_as_exported(&a->source, &logger, &a->layers));
    return weights_as_exported(&b->source, &logger, &b->layers);
}

/* This and the next three print each difference, and return how many there are. */
static int64_t compare_values(const char *name, const mgpu_array *a, const mgpu_array *b,
                              const flag_value *tolerance) {
    const int64_t count = mgpu_array_count(a), size = mgpu_element_bytes(a->type);
    int64_t different = 0;
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (memcmp((char *)a->data + i * size, (char *)b->data + i * size, (size_t)size) == 0)
            continue;
        const double gap = fabs(mgpu_array_get(a, i) - mgpu_array_get(b, i));
        different += !(tolerance->set && gap <= tolerance->real);
        largest = isnan(largest) || gap <= largest ? largest : gap;
    }
    if (different == 0)
        return 0;
    print_name(name, 0);
    printf(": %" PRId64 " of %" PRId64 " values differ, by up to %.9g\n", different, count,
           largest);
    return 1;
}

static int64_t compare_arrays(console *c, const diff_options *o, const char *name,
                              const mgpu_array *a, const mgpu_array *b) {
    const mgpu_shape_text a_shape = mgpu_array_shape_text(a), b_shape = mgpu_array_shape_text(b);
    if (a->type != b->type || strcmp(a_shape.text, b_shape.text) != 0) {
        print_name(name, 0);
        printf(": %s %s against %s %s\n", mgpu_element_name(a->type), a_shape.text,
               mgpu_element_name(b->type), b_shape.text);
        return 1;
    }
    if (mgpu_element_is_number(a->type))
        return compare_values(name, a, b, &o->tolerance);
    mgpu_log(&(mgpu_logger){console_log, c}, MGPU_LOG_WARNING,
             "the values of %s are not compared, as its type is %s", name,
             mgpu_element_name(a->type));
    return 0;
}

static int64_t find_unpaired(const side *s, const side *other) {
    int64_t count = 0;
    for (int64_t i = 0; i < s->tensors->count; i++) {
        if (mgpu_tensors_find(other->tensors, s->tensors->tensors[i].name))
            continue;
        print_name(s->tensors->tensors[i].name, 0);
        printf(": only in %s\n", s->source.path.text);
        count++;
    }
    return count;
}

static void print_json(const json_t *value) {
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    print_name(text ? text : "none", 0);
    free(text);
}

static int64_t compare_nodes(const json_t *a, const json_t *b) {
    for (size_t i = 0; a && b && (i < json_array_size(a) || i < json_array_size(b)); i++) {
        if (json_equal(json_array_get(a, i), json_array_get(b, i)))
            continue;
        printf("the node of value %zu: ", i + 1);
        print_json(json_array_get(a, i));
        fputs(" against ", stdout);
        print_json(json_array_get(b, i));
        putchar('\n');
        return 1;
    }
    return 0;
}

/* What only one of them records, as an export leaves out the standardising, is no difference. */
static int64_t compare_models(const mgpu_source *a, const mgpu_source *b) {
    json_t *a_model = json_object_get(a->provenance, "model"), *value;
    const json_t *b_model = json_object_get(b->provenance, "model");
    if (compare_nodes(json_object_get(a_model, "nodes"), json_object_get(b_model, "nodes")))
        return 1;
    bool same = true;
    const char *key;
    json_object_foreach(a_model, key, value) {
        const json_t *other = json_object_get(b_model, key);
        same &= !other || json_equal(value, other);
    }
    if (same)
        return 0;
    fputs("the model: ", stdout);
    print_json(a_model);
    fputs(" against ", stdout);
    print_json(b_model);
    putchar('\n');
    return 1;
}

static int64_t compare(console *c, const diff_options *o, const side *a, const side *b) {
    int64_t count = find_unpaired(a, b);
    count += find_unpaired(b, a);
    for (int64_t i = 0; i < a->tensors->count; i++) {
        const mgpu_tensor *t = &a->tensors->tensors[i];
        const mgpu_array *other = mgpu_tensors_find(b->tensors, t->name);
        count += other ? compare_arrays(c, o, t->name, &t->array, other) : 0;
    }
    /* The same weights with another activation or input scale are another model. */
    return count + (o->weights.integer ? 0 : compare_models(&a->source, &b->source));
}

static void free_side(side *s) {
    mgpu_tensors_free(&s->layers);
    mgpu_source_free(&s->source);
}

static int run(console *c, const void *values) {
    const diff_options *o = values;
    c->quiet = true; /* stdout has only the differences */
    side a = {0}, b = {0};
    int exit_status = EXIT_TROUBLE;
    if (read_sides(c, o, &a, &b) == MGPU_OK)
        exit_status = compare(c, o, &a, &b) > 0            ? EXIT_DIFFERENT
                      : require_readable(o, &a) == MGPU_OK ? EXIT_SAME
                                                           : EXIT_TROUBLE;
    if (exit_status == EXIT_TROUBLE)
        console_error(c, mgpu_last_error());
    free_side(&b);
    free_side(&a);
    return exit_status;
}

const command diff_command = {"diff",
                              "[OPTION]... A B",
                              "Prints a line for each tensor in which two checkpoints differ.",
                              {flags, sizeof flags / sizeof *flags},
                              sizeof(diff_options),
                              run};
