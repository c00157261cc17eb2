#include <inttypes.h>
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "tools/mgpu_ckpt/commands.h"
#include "tools/mgpu_ckpt/weights.h"

enum { EXIT_SAME = 0, EXIT_DIFFERENT = 1, EXIT_TROUBLE = 2 };

typedef struct diff_options {
    flag_value a, b, weights, tolerance;
} diff_options;

static const flag flags[] = {
    FLAG_OPERAND_OF(diff_options, a, "A"),
    FLAG_OPERAND_OF(diff_options, b, "B"),
    FLAG_OF(diff_options, SWITCH, weights, NULL,
            "compare only the layers, in order, and their standardising, whatever their names, "
            "layouts and types"),
    FLAG_OF(diff_options, REAL, tolerance, "X", "let values differ by up to X (the same bits)"),
};

typedef struct side {
    mgpu_source source;
    mgpu_tensors layers; /* for --weights */
    const mgpu_tensors *tensors;
} side;

static mgpu_status read_sides(console *c, const diff_options *o, side *a, side *b) {
    const mgpu_logger logger = {console_log, c};
    MGPU_TRY(mgpu_source_read(o->a.text, &logger, &a->source));
    MGPU_TRY(mgpu_source_read(o->b.text, &logger, &b->source));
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

static int64_t compare(console *c, const diff_options *o, const side *a, const side *b) {
    int64_t count = find_unpaired(a, b);
    count += find_unpaired(b, a);
    for (int64_t i = 0; i < a->tensors->count; i++) {
        const mgpu_tensor *t = &a->tensors->tensors[i];
        const mgpu_array *other = mgpu_tensors_find(b->tensors, t->name);
        count += other ? compare_arrays(c, o, t->name, &t->array, other) : 0;
    }
    /* The same weights with another activation or input scale are another model. */
    const char *a_model = mgpu_tensors_metadata(a->tensors, "model");
    const char *b_model = mgpu_tensors_metadata(b->tensors, "model");
    if (!a_model || !b_model || strcmp(a_model, b_model) == 0)
        return count;
    fputs("the model: ", stdout);
    print_name(a_model, 0);
    fputs(" against ", stdout);
    print_name(b_model, 0);
    putchar('\n');
    return count + 1;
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
        exit_status = compare(c, o, &a, &b) > 0 ? EXIT_DIFFERENT : EXIT_SAME;
    else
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
