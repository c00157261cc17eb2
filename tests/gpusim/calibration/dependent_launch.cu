// Programmatic dependent launch, through the runtime's own device functions.
#include "calibration/inputs.cuh"

__global__ void double_and_add(int *values, int term) {
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    values[threadIdx.x] = 2 * values[threadIdx.x] + term;
}

CASE(dependent_launches_keep_their_order) {
    Buffer<int> values(64);
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {1, 64, 0, nullptr, &overlap, 1};
    for (const int term : {1, 2, 3})
        require(cudaLaunchKernelEx(&config, double_and_add, values.data(), term));
    return holds(values, std::vector<int>(64, 11));
}
