#include "tools/common/source.h"

#include "tools/keras/file.h"
#include "tools/keras/isolated.h"

mgpu_status source_read(const char *path, mgpu_layer_hints hints, mgpu_source *source) {
    if (!keras_is_file(path))
        return mgpu_source_read(path, hints, source);
    *source = (mgpu_source){.step = -1};
    mgpu_buffer onnx = {0};
    mgpu_status status = keras_to_onnx_in_child(path, &onnx);
    if (status == MGPU_OK)
        status = mgpu_source_from_onnx((mgpu_bytes){onnx.data, (int64_t)onnx.bytes}, path, hints,
                                       source);
    mgpu_buffer_free(&onnx);
    return status;
}
