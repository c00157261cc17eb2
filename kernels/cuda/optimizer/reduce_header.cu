// The two ends of a step's sum over the ranks: a few words, so one thread.
#include "kernels/cuda/common/launch.cuh"
#include "kernels/reduce_header.h"

namespace mgpu {

__global__ void write_message_kernel(const __grid_constant__ mgpu_write_message_args args) {
    mgpu_message_write(&args);
}

__global__ void read_message_kernel(const __grid_constant__ mgpu_read_message_args args) {
    mgpu_message_read(&args);
}

} // namespace mgpu

cudaError_t mgpu_cuda_write_message(const mgpu_cuda *gpu, const mgpu_write_message_args *args) {
    return mgpu::launch(gpu, mgpu::write_message_kernel, {1, 1}, *args);
}

cudaError_t mgpu_cuda_read_message(const mgpu_cuda *gpu, const mgpu_read_message_args *args) {
    return mgpu::launch(gpu, mgpu::read_message_kernel, {1, 1}, *args);
}
