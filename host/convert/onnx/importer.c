#include "host/convert/onnx/importer.h"

#include <stdarg.h>
#include <stdlib.h>

typedef struct mgpu_importer_block {
    struct mgpu_importer_block *next;
    max_align_t data[];
} block;

enum { BLOCK_OVERHEAD = 32, ENTRY_BYTES = 128, TABLE_BYTES = 256 };

/* Names come from the file, and a message is one line. */
static void make_printable(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            *text = '?';
}

void mgpu_importer_fail(mgpu_importer *im, mgpu_status status, const char *format, ...) {
    char text[1024] = "";
    const Mgpu__Onnx__Node *node = im->node;
    if (node) {
        const bool is_named = *mgpu_or_empty(node->name) || node->n_output == 0;
        snprintf(text, sizeof text, "the %.80s node %s'%.200s': ", mgpu_or_empty(node->op_type),
                 is_named ? "" : "that makes ",
                 is_named ? mgpu_or_empty(node->name) : node->output[0]);
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    make_printable(text);
    im->status = MGPU_FAIL(status, "%s: %s", im->path, text);
    longjmp(im->exit, 1);
}

void mgpu_importer_try(mgpu_importer *im, mgpu_status status) {
    if (status != MGPU_OK)
        mgpu_importer_fail(im, status == MGPU_ERROR_MEMORY ? status : MGPU_ERROR_DATA, "%s",
                           mgpu_last_error());
}

void mgpu_importer_spend(mgpu_importer *im, int64_t bytes) {
    MGPU_VALID(im, bytes <= im->allowance,
               "the model's tensors and folded constants pass the limit of %d MiB and %d times the "
               "size of its files",
               MGPU_MAX_ONNX_WORK_BYTES >> 20, MGPU_MAX_ONNX_EXPANSION);
    im->allowance -= bytes;
}

void mgpu_importer_allow_for(mgpu_importer *im, int64_t bytes) {
    im->allowance = mgpu_size_add(im->allowance, mgpu_size_mul(bytes, MGPU_MAX_ONNX_EXPANSION));
}

static void require_memory(mgpu_importer *im, bool has_it) {
    if (!has_it)
        mgpu_importer_fail(im, MGPU_ERROR_MEMORY, "out of host memory");
}

void *mgpu_importer_allocate(mgpu_importer *im, int64_t count, size_t item_bytes) {
    const int64_t bytes = mgpu_size_mul(count, (int64_t)item_bytes);
    mgpu_importer_spend(im, mgpu_size_add(bytes, BLOCK_OVERHEAD));
    block *made = calloc(1, sizeof *made + (size_t)bytes);
    require_memory(im, made);
    made->next = im->blocks;
    im->blocks = made;
    return made->data;
}

static void *allocate_for_protobuf(void *im, size_t bytes) {
    return mgpu_importer_allocate(im, 1, bytes);
}

static void free_later(void *im, void *pointer) {
    (void)im, (void)pointer;
}

void *mgpu_importer_unpack(mgpu_importer *im, const ProtobufCMessageDescriptor *type,
                           const void *bytes, size_t size) {
    ProtobufCAllocator allocator = {allocate_for_protobuf, free_later, im};
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    MGPU_VALID(im, message, "it is not a whole ONNX file; copy or export it again");
    return message;
}

json_t *mgpu_importer_table(mgpu_importer *im) {
    mgpu_importer_spend(im, TABLE_BYTES);
    if (!im->tables)
        im->tables = json_array();
    json_t *table = json_object();
    require_memory(im, json_array_append_new(im->tables, table) == 0);
    return table;
}

void mgpu_importer_put(mgpu_importer *im, json_t *table, const char *name, const void *pointer) {
    mgpu_importer_spend(im, ENTRY_BYTES + (int64_t)strlen(name));
    require_memory(im,
                   json_object_set_new_nocheck(table, name, json_integer((intptr_t)pointer)) == 0);
}

void *mgpu_importer_get(mgpu_importer *im, const json_t *table, const char *name) {
    mgpu_importer_spend(im, BLOCK_OVERHEAD + (int64_t)strlen(name));
    return (void *)(intptr_t)json_integer_value(json_object_get(table, name));
}

void mgpu_importer_free(mgpu_importer *im) {
    mgpu_network_release(&im->network);
    json_decref(im->tables);
    for (block *next; im->blocks; im->blocks = next) {
        next = im->blocks->next;
        free(im->blocks);
    }
}
