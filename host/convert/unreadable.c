#include "host/convert/unreadable.h"

#include <stdlib.h>

#include "host/core/buffer.h"
#include "host/core/files.h"
#include "host/core/sizes.h"
#include "host/core/text.h"

/* A file is told by the names that it holds, and is never unpickled. Both zip archives and pickles
 * have those near one end. */
enum { SAMPLE_BYTES = 1 << 20 };

typedef struct sample {
    char bytes[2 * SAMPLE_BYTES];
    size_t count;
} sample;

static void read_ends(const char *path, sample *s) {
    mgpu_file file;
    if (mgpu_file_open(path, &file) == MGPU_OK) {
        s->count = fread(s->bytes, 1, SAMPLE_BYTES, file.stream);
        if (fseeko(file.stream, mgpu_max(SAMPLE_BYTES, file.bytes - SAMPLE_BYTES), SEEK_SET) == 0)
            s->count += fread(s->bytes + s->count, 1, SAMPLE_BYTES, file.stream);
    }
    mgpu_file_close(&file);
}

static bool starts_with(const sample *s, const char *magic) {
    return memcmp(s->bytes, magic, strlen(magic)) == 0;
}

static bool holds(const sample *s, const char *name) {
    return memmem(s->bytes, s->count, name, strlen(name)) != NULL;
}

/* For a module `m`. A row of its first matrix has the shape of an input, if that is a dense
 * layer's. Only the older exporter takes TorchScript, and PyTorch has had a choice since 2.5. */
#define TO_ONNX                                                                                    \
    "x = next(p for p in m.parameters() if p.ndim == 2).detach()[[0, 0]]; "                        \
    "torch.onnx.export(m.eval(), x, sys.argv[1] + \".onnx\", input_names=[\"input\"], "            \
    "output_names=[\"output\"], dynamic_axes={\"input\": {0: \"batch\"}}, "                        \
    "**({\"dynamo\": False} if torch.__version__ >= \"2.5\" else {}))"
#define EXAMPLE "(x is an example of its input)"

/* Later versions of PyTorch no longer call this function torch.jit.load. */
static const char from_torchscript[] =
    "is TorchScript, which mgpu does not read; convert it to ONNX " EXAMPLE " with: python -c '"
    "import sys, torch; from torch.jit._serialization import load; "
    "m = load(sys.argv[1], map_location=\"cpu\"); " TO_ONNX "'";

static const char from_module[] =
    "is a whole module from torch.save. Loading that runs code from the file, which mgpu never "
    "does. If you trust it, convert it to ONNX " EXAMPLE
    ", where Python finds its classes, with: python -c '"
    "import sys, torch; m = torch.load(sys.argv[1], map_location=\"cpu\", "
    "weights_only=False); " TO_ONNX "'";

/* A training checkpoint has its state_dict under one of a few usual keys. */
static const char from_state_dict[] =
    "holds weights from torch.save, which mgpu does not read. They do not record their network, so "
    "it is best to export the module, by torch.onnx.export. For a plain chain of dense layers, "
    "convert them to safetensors with: python -c '"
    "import sys, torch, safetensors.torch as s; "
    "d = torch.load(sys.argv[1], map_location=\"cpu\", weights_only=True); "
    "d = next((d[k] for k in (\"state_dict\", \"model_state_dict\", \"model\") if k in d), d); "
    "s.save_file({k: v.contiguous().clone() for k, v in d.items()}, sys.argv[1] + "
    "\".safetensors\")'";

static const char from_keras[] =
    "is a Keras or HDF5 file, which only the tools read; convert it with: mgpu_ckpt import";

static const char *remedy_for(const sample *s, const char *path) {
    const bool is_zip = starts_with(s, "PK\3\4");
    if (starts_with(s, "\x89HDF") || (is_zip && holds(s, "model.weights.h5")))
        return from_keras;
    const bool is_named_so = mgpu_has_extension(path, ".pt") || mgpu_has_extension(path, ".pth");
    if (!starts_with(s, "\x80\2\x8a") && !(is_zip && (is_named_so || holds(s, "/data.pkl"))))
        return NULL;
    if (holds(s, "/constants.pkl"))
        return from_torchscript;
    return holds(s, "_forward_hooks") ? from_module : from_state_dict;
}

static mgpu_status refuse(const char *path, const char *remedy) {
    mgpu_buffer quoted = {0}; /* for a shell, between single quotes */
    for (const char *c = path; *c; c++)
        mgpu_buffer_add(&quoted, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    mgpu_buffer_add(&quoted, "", 1);
    const mgpu_status status =
        quoted.failed ? MGPU_OUT_OF_MEMORY(path)
                      : MGPU_FAIL(MGPU_ERROR_DATA, "%s %s '%s'%s", path, remedy, quoted.data,
                                  remedy == from_keras ? " imported.safetensors" : "");
    mgpu_buffer_free(&quoted);
    return status;
}

mgpu_status mgpu_refuse_unreadable(const char *path) {
    sample *s = calloc(1, sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY(path);
    read_ends(path, s);
    const char *remedy = remedy_for(s, path);
    free(s);
    return remedy ? refuse(path, remedy) : MGPU_OK;
}
