/* The most that mgpu takes from a file. docs/limits.md states the same, and is tested.
 *
 * Each is far above what real data needs, and low enough that whatever passes it is refused before
 * it has taken a second or a gibibyte. */
#ifndef MGPU_HOST_CORE_LIMITS_H
#define MGPU_HOST_CORE_LIMITS_H

enum {
    /* A compressed file may expand to the greater of these. Deflate reaches 1,032 times, but only
     * on a short pattern that repeats. */
    MGPU_MAX_EXPANDED_BYTES = 1 << 30,
    MGPU_MAX_EXPANSION = 1000,

    MGPU_MAX_RANK = 32,
    MGPU_MAX_NPY_HEADER_BYTES = 65535,

    MGPU_MAX_COLUMNS = 1 << 20,
    MGPU_MAX_ROW_BYTES = 32 << 20,
    MGPU_MAX_CLASS_NAMES = 1 << 17,
    MGPU_MAX_CLASS_NAME_BYTES = 1000,

    MGPU_MAX_LAYERS = 1024,
    MGPU_MAX_NODES = 4096,
    MGPU_MAX_GATHERED = 1 << 24,     /* columns that all of a network's gathers read and write */
    MGPU_MAX_NAMED_RANGES = 1 << 12, /* of a network's inputs, and of its outputs */
    MGPU_MAX_MEMBERS = 1024,
    MGPU_MAX_PARAMETERS = 1 << 14,     /* of all an ensemble's members */
    MGPU_MAX_BOUNDED_INPUTS = 1 << 19, /* whose bounds a checkpoint holds */
    MGPU_MAX_SCOPE = 128,
    MGPU_WORD_BYTES = 32,  /* of a layer, as in "conv8k3" */
    MGPU_NAME_BYTES = 512, /* of a parameter */
    MGPU_MAX_TENSORS = 1 << 16,
    MGPU_MAX_HEADER_BYTES = 100000000, /* as in the safetensors library */
    MGPU_MAX_TF_KEY_BYTES = 4096,
    MGPU_MAX_TF_ENTRY_BYTES = 4 << 20,

    MGPU_MAX_ONNX_BYTES = 2147483647, /* protobuf's own limit */
    MGPU_MAX_ONNX_NODES = 1 << 16,    /* with those of each call of a function */
    MGPU_MAX_ONNX_NESTING = 32,
    MGPU_MAX_ONNX_RANK = 8,
    /* An import may allocate and go through the first, and the second times its files' size. */
    MGPU_MAX_ONNX_WORK_BYTES = 256 << 20,
    MGPU_MAX_ONNX_EXPANSION = 20,

    MGPU_MAX_KERAS_BYTES = 2147483647, /* of its HDF5 file */
    /* Its weights, as floats, may take the greater of these. HDF5 can compress them. */
    MGPU_MAX_KERAS_EXPANDED_BYTES = 64 << 20,
    MGPU_MAX_KERAS_EXPANSION = 16,
    MGPU_MAX_KERAS_CALLS = 1 << 14, /* layers and their calls, a nested model's at each call */
    MGPU_MAX_KERAS_DEPTH = 16,

    MGPU_MAX_SETTINGS_BYTES = 16 << 20, /* of options, a variable map, or another such text */
    MGPU_MAX_JSON_VALUES = 2500000,     /* enough for a name and a number for every column */

    MGPU_MAX_WORD_LIST_BYTES = 128 << 20,
    MGPU_MAX_WORDS = 1 << 22,
    MGPU_MAX_PICKLE_DEPTH = 1 << 20
};

#endif
