// cuDNN's calls that need no GPU. GPUSIM_CUDNN_MAJOR=N makes it claim another version.
#include "cudnn/standin.h"

#include <climits>
#include <cstdlib>

using namespace gpusim;
using namespace gpusim::dnn;

namespace {

Descriptors<cudnnStatus_t> descriptors = {checked};

[[gnu::destructor]] void report_leaks() {
    descriptors.report_leaks();
}

template <class Descriptor>
cudnnStatus_t set_tensor(const char *call, Descriptor descriptor, cudnnTensorFormat_t format,
                         cudnnDataType_t type, int n, int c, int h, int w) {
    return checked(call, [&] {
        require(format == CUDNN_TENSOR_NHWC, "a format is not NHWC");
        require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16,
                "a type is neither fp32 nor bf16");
        require(n > 0 && c > 0 && h > 0 && w > 0, "a dimension is not above 0");
        require(static_cast<double>(n) * c * h * w <= INT_MAX,
                "a tensor has 2^31 elements or more");
        behind<Tensor>(descriptor) = {type == CUDNN_DATA_BFLOAT16, n, c, h, w};
        return CUDNN_STATUS_SUCCESS;
    });
}

} // namespace

#define LIFE_OF(Kind, Object, parameter)                                                           \
    cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t *(parameter)) {          \
        return descriptors.create<Object>(__func__, parameter, {});                                \
    }                                                                                              \
    cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t parameter) {            \
        return descriptors.destroy<Object>(__func__, parameter);                                   \
    }
LIFE_OF(Tensor, Tensor, tensorDesc)
LIFE_OF(Filter, Tensor, filterDesc)
LIFE_OF(Convolution, Window, convDesc)
LIFE_OF(Pooling, Window, poolingDesc)

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int *value) {
    return checked(__func__, [&] {
        const char *claimed = getenv("GPUSIM_CUDNN_MAJOR");
        const int major = claimed ? atoi(claimed) : CUDNN_MAJOR;
        behind<int>(value) = type == MAJOR_VERSION   ? major
                             : type == MINOR_VERSION ? CUDNN_MINOR
                                                     : CUDNN_PATCHLEVEL;
        return CUDNN_STATUS_SUCCESS;
    });
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
#define NAME(code)                                                                                 \
    case code:                                                                                     \
        return #code
        NAME(CUDNN_STATUS_SUCCESS);
        NAME(CUDNN_STATUS_NOT_INITIALIZED);
        NAME(CUDNN_STATUS_BAD_PARAM);
        NAME(CUDNN_STATUS_NOT_SUPPORTED);
        NAME(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
        NAME(CUDNN_STATUS_EXECUTION_FAILED);
#undef NAME
    default:
        return "CUDNN_UNKNOWN_STATUS";
    }
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
    if (message && max_size > 0)
        *message = 0;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnTensorFormat_t format, cudnnDataType_t dataType,
                                         int n, int c, int h, int w) {
    return set_tensor(__func__, tensorDesc, format, dataType, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int k, int c, int h, int w) {
    return set_tensor(__func__, filterDesc, format, dataType, k, c, h, w);
}

// It puts the math type back to the default, which allows TF32.
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
    return checked(__func__, [&] {
        require(pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0, "a padding or stride is out of range");
        require(dilation_h == 1 && dilation_w == 1, "dilation is not simulated");
        require(mode == CUDNN_CROSS_CORRELATION, "CUDNN_CONVOLUTION flips the filters");
        require(computeType == CUDNN_DATA_FLOAT, "the compute type is not fp32");
        behind<Window>(convDesc) = {pad_h, pad_w, u, v, 0, 0};
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
    return checked(__func__, [&] {
        behind<Window>(convDesc).math = mathType;
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t poolingDesc,
                                          cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t maxpoolingNanOpt, int windowHeight,
                                          int windowWidth, int verticalPadding,
                                          int horizontalPadding, int verticalStride,
                                          int horizontalStride) {
    return checked(__func__, [&] {
        require(mode == CUDNN_POOLING_MAX_DETERMINISTIC, "only MAX_DETERMINISTIC pooling repeats");
        require(maxpoolingNanOpt == CUDNN_PROPAGATE_NAN, "the maximum would hide a NaN");
        require(windowHeight > 0 && windowWidth > 0 && verticalStride > 0 && horizontalStride > 0,
                "a window or stride is out of range");
        require(verticalPadding == 0 && horizontalPadding == 0, "padded pooling is not simulated");
        behind<Window>(poolingDesc) = {
            0, 0, verticalStride, horizontalStride, windowHeight, windowWidth};
        return CUDNN_STATUS_SUCCESS;
    });
}
