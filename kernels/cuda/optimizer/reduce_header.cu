// Writing and reading the header of a step's all-reduce: a few words, so one thread.
#include "kernels/cuda/common/launch.cuh"
#include "kernels/reduce_header.h"

namespace mgpu {

__global__ void
write_reduce_header_kernel(const __grid_constant__ mgpu_write_reduce_header_args args) {
    mgpu_reduce_header_write(&args);
}

__global__ void
read_reduce_header_kernel(const __grid_constant__ mgpu_read_reduce_header_args args) {
    mgpu_reduce_header_read(&args);
}

} // namespace mgpu

cudaError_t mgpu_cuda_write_reduce_header(const mgpu_cuda *gpu,
                                          const mgpu_write_reduce_header_args *args) {
    return mgpu::launch(gpu, mgpu::write_reduce_header_kernel, {1, 1}, *args);
}

cudaError_t mgpu_cuda_read_reduce_header(const mgpu_cuda *gpu,
                                         const mgpu_read_reduce_header_args *args) {
    return mgpu::launch(gpu, mgpu::read_reduce_header_kernel, {1, 1}, *args);
}
