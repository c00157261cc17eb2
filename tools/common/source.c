#include "tools/common/source.h"

#include "tools/common/isolated.h"
#include "tools/datafiles/file_names.h"
#include "tools/keras/file.h"
#include "tools/keras/model.h"

mgpu_status source_read(const char *path, mgpu_layer_hints hints, mgpu_source *source) {
    *source = (mgpu_source){.step = -1};
    MGPU_REQUIRE(!mgpu_is_netcdf_name(path) || !mgpu_is_file(path),
                 "%s is a NetCDF file; if it holds weights, convert it with: mgpu_ckpt import",
                 path);
    if (!keras_is_file(path))
        return mgpu_source_read(path, hints, source);
    mgpu_buffer onnx = {0};
    mgpu_status status = isolated_run(keras_to_onnx, path, path, &onnx);
    if (status == MGPU_OK)
        status = mgpu_source_from_onnx((mgpu_bytes){onnx.data, (int64_t)onnx.bytes}, path, hints,
                                       source);
    mgpu_buffer_free(&onnx);
    return status;
}
