/* The state of one import. It owns all the memory, so a refusal leaves by longjmp from any depth,
 * and the importer's functions return their results and no status. */
#ifndef MGPU_HOST_CONVERT_ONNX_IMPORTER_H
#define MGPU_HOST_CONVERT_ONNX_IMPORTER_H

#include <setjmp.h>

#include "host/formats/json.h"
#include "host/formats/onnx/onnx.pb-c.h"
#include "host/network/network.h"

typedef struct mgpu_importer {
    const char *path;
    const Mgpu__Onnx__Model *model;
    const Mgpu__Onnx__Node *node; /* that messages name, or NULL */
    int64_t nodes_seen;
    json_t *external_bytes; /* by file: how many have raised the allowance */

    int64_t fixed_rows; /* the batch size, or 0 if the file leaves it open */
    /* Fixed sizes may not show where the rows lie. A file that is refused when it is read in the
     * likelier way is then read in the other: see columns.c, and Reshape in ops_shape.c. */
    bool has_other_reading, is_other_reading;
    struct mgpu_term **terms;
    int32_t term_count, term_room;
    mgpu_network network;

    int64_t allowance; /* the bytes that it may still allocate or go through */
    struct mgpu_importer_block *blocks;
    json_t *tables; /* an array of all that mgpu_importer_table has made */
    mgpu_status status;
    jmp_buf exit;
} mgpu_importer;

/* The message follows the path and the node's operator and name. */
_Noreturn void mgpu_importer_fail(mgpu_importer *im, mgpu_status status, const char *format, ...)
    MGPU_PRINTF(3, 4);

/* The first is for what a sound file may ask, and the second for what none does. */
#define MGPU_SUPPORTED(im, condition, ...)                                                         \
    ((condition) ? (void)0 : mgpu_importer_fail(im, MGPU_ERROR_UNSUPPORTED, __VA_ARGS__))
#define MGPU_VALID(im, condition, ...)                                                             \
    ((condition) ? (void)0 : mgpu_importer_fail(im, MGPU_ERROR_DATA, __VA_ARGS__))

/* Refuses the node as one that mixes rows, unless they stay apart. */
#define MGPU_ROWS_APART(im, condition)                                                             \
    MGPU_SUPPORTED(im, condition,                                                                  \
                   "it mixes the rows of a batch or treats them differently, and mgpu computes "   \
                   "each row by itself; export the network without it, in evaluation mode")

/* Passes on a failure of the library's, with its message. */
void mgpu_importer_try(mgpu_importer *im, mgpu_status status);

/* Work counts against the allowance as memory does, which bounds the time too. */
void mgpu_importer_spend(mgpu_importer *im, int64_t bytes);

/* Raises the allowance for so many bytes of the model's files. */
void mgpu_importer_allow_for(mgpu_importer *im, int64_t bytes);

/* Zeroed, and never NULL. */
void *mgpu_importer_allocate(mgpu_importer *im, int64_t count, size_t item_bytes)
    __attribute__((returns_nonnull));
#define MGPU_NEW(im, type, count) ((type *)mgpu_importer_allocate(im, count, sizeof(type)))

void *mgpu_importer_unpack(mgpu_importer *im, const ProtobufCMessageDescriptor *type,
                           const void *bytes, size_t size);

/* Pointers by name. `get` gives NULL for a name that is not there. */
json_t *mgpu_importer_table(mgpu_importer *im);
void mgpu_importer_put(mgpu_importer *im, json_t *table, const char *name, const void *pointer);
void *mgpu_importer_get(mgpu_importer *im, const json_t *table, const char *name);

void mgpu_importer_free(mgpu_importer *im);

/* A string that a message lacks is NULL. */
static inline const char *mgpu_or_empty(const char *text) {
    return text ? text : "";
}

#endif
