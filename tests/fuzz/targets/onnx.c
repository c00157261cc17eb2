/* Parts: an ONNX model, and the file "data" beside it. Half of the mutations change only a number
 * in place, which keeps the lengths of the messages right. */
#include <stdlib.h>

#include "host/checkpoint/description.h"
#include "host/checkpoint/state.h"
#include "host/convert/source.h"
#include "host/network/network.h"
#include "tests/fuzz/models.h"

enum { ROWS = 3, MOST_COLUMNS = 256 };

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

static void check_network(const mgpu_tensors *contents) {
    mgpu_network network;
    CHECK_OK(mgpu_description_network(contents, "the import", NULL, &network));
    CHECK_OK(mgpu_state_check(&network.parameters, contents, "the import"));
    mgpu_network_release(&network);
}

static void check_rows(mgpu_model *model) {
    static float x[ROWS * MOST_COLUMNS], y[ROWS * MOST_COLUMNS], last[MOST_COLUMNS];
    const int64_t in = mgpu_model_describe(model)->inputs,
                  out = mgpu_model_describe(model)->outputs;
    if (in > MOST_COLUMNS || out > MOST_COLUMNS)
        return;
    for (int i = 0; i < ROWS * in; i++)
        x[i] = (float)(i % 7) - 2.5f;
    if (!ACCEPTS(mgpu_model_predict(model, mgpu_matrix_packed(x, MGPU_F32, ROWS, in),
                                    mgpu_matrix_packed(y, MGPU_F32, ROWS, out))))
        return;
    CHECK_OK(mgpu_model_predict(model, mgpu_matrix_packed(x + (ROWS - 1) * in, MGPU_F32, 1, in),
                                mgpu_matrix_packed(last, MGPU_F32, 1, out)));
    for (int64_t j = 0; j < out; j++)
        CHECK(last[j] == y[(ROWS - 1) * out + j] || __builtin_isnan(last[j]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const char *path = scratch_write("given.onnx", input_part(&in));
    scratch_write("data", input_part(&in));
    mgpu_source source;
    mgpu_model *model = NULL;
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.inference_batch_size = ROWS;
    if (ACCEPTS(mgpu_source_read(path, (mgpu_layer_hints){0}, &source))) {
        check_network(&source.contents);
        if (ACCEPTS(mgpu_source_make_model(&source, the_device(), &options, &model)))
            check_rows(model);
    }
    mgpu_model_destroy(model);
    mgpu_source_free(&source);
    return 0;
}
