/* Parts: an ONNX model, and the file "data" beside it. Half of the mutations change only a number
 * in place, which keeps the lengths of the messages right. */
#include <stdlib.h>

#include "tests/fuzz/models.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    if (seed % 2 || size == 0)
        return LLVMFuzzerMutate(data, size, room);
    for (size_t i = 0, first = (size_t)rand_r(&seed) % size; i < size; i++) {
        uint8_t *byte = &data[(first + i) % size];
        if (byte > data &&
            (byte[-1] == 0x08 || byte[-1] == 0x18 || byte[-1] == 0x38 || byte[-1] == 0x40)) {
            *byte = (uint8_t)(rand_r(&seed) % 5);
            break;
        }
    }
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const char *path = scratch_write("given.onnx", input_part(&in));
    scratch_write("data", input_part(&in));
    mgpu_source source;
    if (ACCEPTS(mgpu_source_read(path, (mgpu_layer_hints){0}, &source)) && source.is_graph)
        check_import(&source);
    mgpu_source_free(&source);
    return 0;
}
