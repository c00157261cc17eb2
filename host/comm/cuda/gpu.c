#include <string.h>

#include "host/comm/gpu.h"
#include "host/device/cuda/state.h"

mgpu_status mgpu_gpu_identify(const mgpu_device *device, mgpu_gpu_identity *identity) {
    struct cudaDeviceProp p;
    MGPU_TRY(
        mgpu_cuda_check(cudaGetDeviceProperties(&p, device->info.gpu), "cudaGetDeviceProperties"));
    *identity = (mgpu_gpu_identity){.pci = {p.pciDomainID, p.pciBusID, p.pciDeviceID}};
    memcpy(identity->uuid, p.uuid.bytes, sizeof identity->uuid);
    return mgpu_cuda_check(cudaGetDeviceCount(&identity->visible), "cudaGetDeviceCount");
}

mgpu_status mgpu_gpu_pin(const mgpu_device *device, int64_t bytes, void **memory) {
    MGPU_RETURN_CUDA(device, cudaMallocHost(memory, (size_t)bytes), "cudaMallocHost");
}

void mgpu_gpu_unpin(const mgpu_device *device, void *memory) {
    if (mgpu_cuda_enter(device) == MGPU_OK)
        mgpu_cuda_leave(device, mgpu_cuda_check(cudaFreeHost(memory), "cudaFreeHost"));
}
