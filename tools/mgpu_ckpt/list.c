#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/tool_api/checkpoints.h"
#include "tools/common/source.h"
#include "tools/mgpu_ckpt/commands.h"

enum { MAX_NAME_COLUMNS = 72 };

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

/* Only dense layers can be told from their weights. */
static void print_layers(const mgpu_source *source) {
    mgpu_description d;
    mgpu_widths widths;
    if (mgpu_checkpoint_is_ours(&source->contents) &&
        mgpu_description_read(&source->contents, source->path.text, &d) == MGPU_OK && !d.is_dense)
        print_network(d.info.inputs, d.layers, d.info.outputs);
    else if (mgpu_layers_widths(&source->layers, &widths) == MGPU_OK)
        print_network(widths.inputs, widths.hidden, widths.outputs);
    else if (source->layers.count > 0)
        print_doubt(mgpu_last_error());
}

static void print_metadata(const mgpu_tensors *contents) {
    const char *key;
    json_t *value;
    json_object_foreach(contents->metadata, key, value) {
        if (mgpu_checkpoint_is_ours(contents) && strstr(key, "_checksum"))
            continue;
        print_name(key, 0);
        fputs(": ", stdout);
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
    print_metadata(contents);
    putchar('\n');
    for (int64_t i = 0; i < contents->count; i++)
        print_tensor(&contents->tensors[i], (int)mgpu_min(width, MAX_NAME_COLUMNS));
}

static int run(console *c, const void *values) {
    const list_options *o = values;
    mgpu_source source;
    const mgpu_status status = source_read(o->file.text, (mgpu_layer_hints){0}, &source);
    if (status == MGPU_OK)
        print_source(&source);
    mgpu_source_free(&source);
    return program_end(c, as_bad_input(status));
}

const command list_command = {"list",
                              "FILE",
                              "Checks a checkpoint, and prints its metadata and its tensors.",
                              {flags, sizeof flags / sizeof *flags},
                              sizeof(list_options),
                              run};
