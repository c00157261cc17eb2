#include <inttypes.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "tools/common/source.h"
#include "tools/mgpu_ckpt/commands.h"

enum { MAX_NAME_COLUMNS = 72, MAX_BOUNDS_SHOWN = 32 };

typedef struct list_options {
    flag_value file;
} list_options;

static const flag flags[] = {FLAG_OPERAND_OF(list_options, file, "FILE")};

static void print_tensor(const mgpu_tensor *t, int width) {
    print_name(t->name, width);
    printf("  %-6s %s", mgpu_element_name(t->array.type), mgpu_array_shape_text(&t->array).text);
    if (t->array.rank == 0 && mgpu_element_is_number(t->array.type))
        printf(mgpu_element_is_float(t->array.type) ? " = %.9g" : " = %.0f",
               mgpu_array_get(&t->array, 0));
    putchar('\n');
}

static void print_network(int64_t inputs, const char *layers, int64_t outputs) {
    printf("network: %" PRId64 " inputs, --layers ", inputs);
    print_name(layers, 0);
    printf(", %" PRId64 " outputs\n", outputs);
}

static void print_doubt(const char *reason) {
    fputs("network: not known, as ", stdout);
    print_name(reason, 0);
    putchar('\n');
}

static void print_json(const json_t *value) {
    char *text = json_is_string(value)
                     ? strdup(json_string_value(value))
                     : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(7));
    if (text && strlen(text) > MAX_NAME_COLUMNS)
        memcpy(text + MAX_NAME_COLUMNS - 4, "...", 4);
    print_name(text ? text : "?", 0);
    free(text);
}

/* Node i makes value i + 1, and value 0 is the input. */
static void print_nodes(const json_t *nodes, const char *name) {
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i), *value;
        const char *word = json_string_value(json_object_get(node, "word")), *key;
        printf("  value %zu: ", i + 1);
        print_name(name, 0);
        printf("_l%lld, ", json_integer_value(json_object_get(node, "key")));
        print_name(!word ? "?" : mgpu_parse_integer(word) > 0 ? "dense" : word, 0);
        json_object_foreach(node, key, value) {
            if (mgpu_is_one_of(mgpu_text_of(key), "word,key"))
                continue;
            fputs(", ", stdout);
            print_name(key, (int)strlen(key) + 1);
            print_json(value);
        }
        putchar('\n');
    }
}

static void print_ranges(const json_t *ranges, const char *side) {
    json_int_t first = 0, count;
    const char *name;
    for (size_t i = 0; json_unpack(json_array_get(ranges, i), "[s, I]", &name, &count) == 0 &&
                       count > 0 && count <= INT32_MAX;
         i++, first += count) {
        printf("%s ", side);
        print_name(name, 0);
        if (count == 1)
            printf(": column %lld\n", first);
        else
            printf(": columns %lld to %lld\n", first, first + count - 1);
    }
}

static void print_listed_network(const json_t *model, const mgpu_description *d) {
    const json_t *nodes = json_object_get(model, "nodes");
    if (*d->layers)
        print_network(d->info.inputs, d->layers, d->info.outputs);
    else
        printf("network: %" PRId64 " inputs, %zu nodes, %" PRId64 " outputs\n", d->info.inputs,
               json_array_size(nodes), d->info.outputs);
    if (d->info.members > 1)
        printf("an ensemble of %d members, each with:\n", d->info.members);
    print_nodes(nodes, d->name);
    print_ranges(json_object_get(model, "input_names"), "input");
    print_ranges(json_object_get(model, "output_names"), "output");
}

/* Only dense layers can be told from their weights. */
static void print_layers(const mgpu_source *source) {
    mgpu_description d;
    mgpu_widths widths;
    const bool is_described =
        mgpu_checkpoint_is_ours(&source->contents) &&
        mgpu_description_read(&source->contents, source->path.text, &d) == MGPU_OK;
    if (is_described && d.has_nodes)
        print_listed_network(json_object_get(source->provenance, "model"), &d);
    else if (is_described && !d.is_dense)
        print_network(d.info.inputs, d.layers, d.info.outputs);
    else if (mgpu_layers_widths(&source->layers, &widths) == MGPU_OK)
        print_network(widths.inputs, widths.hidden, widths.outputs);
    else if (source->layers.count > 0)
        print_doubt(mgpu_last_error());
}

/* Without the lists that have been printed. */
static void print_description(const mgpu_tensors *contents) {
    json_t *model = mgpu_checkpoint_json(contents, "model");
    json_object_del(model, "nodes");
    json_object_del(model, "input_names");
    json_object_del(model, "output_names");
    char *text = json_dumps(model, 0);
    print_name(text ? text : mgpu_tensors_metadata(contents, "model"), 0);
    free(text);
    json_decref(model);
}

/* Without the bounds, which are printed on their own. */
static void print_export(const json_t *provenance) {
    json_t *rest = json_deep_copy(provenance);
    json_object_del(rest, MGPU_BOUNDS_KEY);
    char *text = json_dumps(rest, 0);
    print_name(text ? text : "?", 0);
    free(text);
    json_decref(rest);
}

static void print_bounds(const json_t *provenance) {
    const json_t *bounds = json_object_get(provenance, MGPU_BOUNDS_KEY);
    const json_t *lowest = json_object_get(bounds, "lowest"),
                 *highest = json_object_get(bounds, "highest");
    const json_t *names = json_object_get(json_object_get(provenance, "schema"), "features");
    const int64_t count = mgpu_list_length(lowest);
    if (count > 0)
        puts("bounds of the scaled inputs:");
    for (int64_t i = 0; i < mgpu_min(count, MAX_BOUNDS_SHOWN); i++) {
        const json_t *low = json_array_get(lowest, (size_t)i);
        fputs("  ", stdout);
        if (mgpu_name_at(names, i))
            print_name(mgpu_name_at(names, i), 0);
        else
            printf("%" PRId64, i);
        if (json_is_number(low))
            printf(": %.7g to %.7g\n", json_number_value(low),
                   json_number_value(json_array_get(highest, (size_t)i)));
        else
            puts(": none");
    }
    if (count > MAX_BOUNDS_SHOWN)
        printf("  and %" PRId64 " more\n", count - MAX_BOUNDS_SHOWN);
}

static void print_metadata(const mgpu_source *source) {
    const mgpu_tensors *contents = &source->contents;
    const char *key;
    json_t *value;
    json_object_foreach(contents->metadata, key, value) {
        if (mgpu_checkpoint_is_ours(contents) &&
            (strstr(key, "_checksum") || strcmp(key, MGPU_BOUNDS_KEY) == 0))
            continue;
        print_name(key, 0);
        fputs(": ", stdout);
        if (mgpu_checkpoint_has_nodes(contents) && strcmp(key, "model") == 0)
            print_description(contents);
        else if (source->provenance && strcmp(key, MGPU_EXPORT_KEY) == 0)
            print_export(source->provenance);
        else
            print_name(json_string_value(value), 0);
        putchar('\n');
    }
}

static void print_source(const mgpu_source *source) {
    const mgpu_tensors *contents = &source->contents;
    int64_t width = 0, bytes = 0;
    for (int64_t i = 0; i < contents->count; i++) {
        width = mgpu_max(width, (int64_t)strlen(contents->tensors[i].name));
        bytes += mgpu_array_bytes(&contents->tensors[i].array);
    }
    print_name(source->path.text, 0);
    printf(": %" PRId64 " tensor%s, %" PRId64 " bytes\n", contents->count,
           contents->count == 1 ? "" : "s", bytes);
    if (source->step >= 0)
        printf("step: %" PRId64 "\n", source->step);
    print_layers(source);
    print_metadata(source);
    print_bounds(source->provenance);
    putchar('\n');
    for (int64_t i = 0; i < contents->count; i++)
        print_tensor(&contents->tensors[i], (int)mgpu_min(width, MAX_NAME_COLUMNS));
}

static int run(console *c, const void *values) {
    const list_options *o = values;
    mgpu_source source;
    const mgpu_status status = source_read(o->file.text, (mgpu_layer_hints){0}, &source);
    if (status == MGPU_OK) {
        mgpu_source_log_choice(&source, &(mgpu_logger){console_log, c});
        print_source(&source);
    }
    mgpu_source_free(&source);
    return program_end(c, as_bad_input(status));
}

const command list_command = {
    "list",
    "FILE",
    "Checks a checkpoint, and prints its network, its metadata and its tensors.",
    {flags, sizeof flags / sizeof *flags},
    sizeof(list_options),
    run};
