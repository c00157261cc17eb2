#include "kernels/cuda/elementwise/map.cuh"

namespace mgpu {

struct Add {
    __device__ static float value(float a, float b) { return a + b; }
    __device__ static float slope(int, float, float) { return 1.0f; }
};

} // namespace mgpu

cudaError_t mgpu_cuda_add(const mgpu_cuda *gpu, const mgpu_add_args *args) {
    return mgpu::launch_map<mgpu::Add>(gpu, args);
}
