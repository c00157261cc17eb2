// A stand-in for the part of cuDNN that mgpu uses. It fails the run on anything that NVIDIA's
// documentation forbids or leaves open, and on whatever would cost repeatability.
#pragma once

#include "runtime/library.h"
#include "runtime/library_rules.h"

#include <cudnn.h>

#include <set>

namespace gpusim::dnn {

// Images or filters, which lie as [n][h][w][c]. All zeros until it is set.
struct Tensor {
    bool bf16;
    int n, c, h, w;

    int64_t elements() const { return int64_t{n} * c * h * w; }
};

// Of a convolution, or of pooling.
struct Window {
    int pad_h, pad_w, stride_h, stride_w;
    int height, width; // a convolution's come from its filters
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

enum Pass { kForward, kBackwardData, kBackwardFilter, kPoolForward, kPoolBackward };

// A gradient has the shape of its array. Pooling has no w.
struct Problem {
    Pass pass;
    Tensor x, w, y;
    Window window;
    int algorithm = 0;
};

inline constexpr Checked<cudnnStatus_t> checked = {"cuDNN", CUDNN_STATUS_BAD_PARAM};

// ---- handle.cpp

struct Handle {
    int device;
    void *memory; // so that making one obeys the rules for allocations, and a leak shows
    bool has_stream = false;
    cudaStream_t stream = nullptr;
    std::set<std::vector<int>> offered = {}, have_run = {};
};

Handle &handle_of(cudnnHandle_t opaque);
std::vector<int> key_of(const Problem &problem);
void check_shapes(const Problem &problem);
bool has_tensor_cores(const Handle &handle);
Operand operand(const char *name, Operand::Use use, const void *pointer, const Tensor &tensor);
// Puts the kernel on the handle's stream.
cudnnStatus_t launch(const char *call, Handle &handle, const Problem &problem,
                     const LibraryKernel &kernel);

// ---- arithmetic.cpp, on host addresses

struct Scales {
    float alpha, beta; // the result is not read if beta is 0
};

// x, w and y, or their gradients. The pass says which is the result.
void convolve(const Problem &problem, bool tf32, Scales scales, uint8_t *x, uint8_t *w, uint8_t *y);
void pool(const Problem &problem, Scales scales, const uint8_t *x, uint8_t *y);
bool is_pooled(const Problem &problem, const uint8_t *x, const uint8_t *y);
void unpool(const Problem &problem, Scales scales, const uint8_t *x, const uint8_t *dy,
            uint8_t *dx);

} // namespace gpusim::dnn
