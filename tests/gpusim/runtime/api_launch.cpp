// Runtime calls: kernels, and the entry points that nvcc's generated code uses.
#include "runtime/runtime.h"

#include <cstring>

using namespace gpusim;

namespace {

struct CallConfiguration {
    dim3 grid, block;
    size_t dynamic_shared;
    cudaStream_t stream;
    unsigned cluster = 0;
};

// A stack, because a kernel's arguments may themselves launch kernels.
thread_local std::vector<CallConfiguration> configurations;

Kernel &find_kernel(const void *handle) {
    const bool loaded = runtime().modules.is_loaded(handle, current_device());
    Kernel &kernel = runtime().modules.kernel(handle, current_device());
    if (!loaded)
        runtime().load_kernel(kernel.program.name, current_device());
    return kernel;
}

unsigned largest_cluster(const Kernel &kernel) {
    const unsigned most = settings().architecture->cluster_blocks;
    return kernel.large_clusters ? most : std::min(most, kClusterWithoutOptIn);
}

CallConfiguration read_configuration(const cudaLaunchConfig_t *from) {
    const cudaLaunchConfig_t &config = output(from);
    CallConfiguration call{config.gridDim, config.blockDim, config.dynamicSmemBytes, config.stream};
    for (unsigned i = 0; i < config.numAttrs; i++) {
        const cudaLaunchAttribute &attribute = config.attrs[i];
        // It permits an overlap with the kernel before, and promises none.
        if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization)
            continue;
        const auto &size = attribute.val.clusterDim;
        if (attribute.id != cudaLaunchAttributeClusterDimension || size.y != 1 || size.z != 1)
            fail(cudaErrorNotSupported,
                 "launch attribute %d is not simulated, or not with that value", attribute.id);
        call.cluster = size.x;
    }
    return call;
}

void check_limits(const Kernel &kernel, const Shape &shape) {
    const Extent grid = shape.grid, block = shape.block;
    const auto refuse = [&](cudaError_t code, const std::string &why) {
        fail(code, "launch limit: %s\n  in kernel %s<<<(%u,%u,%u), (%u,%u,%u), %zu>>>", why.c_str(),
             kernel.program.name.c_str(), grid.x, grid.y, grid.z, block.x, block.y, block.z,
             shape.dynamic_shared);
    };
    if (grid.count() == 0 || block.count() == 0)
        refuse(cudaErrorInvalidConfiguration, "the grid or the block is empty");
    if (grid.x > kMaxGridWidth || grid.y > kMaxGridHeight || grid.z > kMaxGridHeight)
        refuse(cudaErrorInvalidConfiguration, "the grid is too large");
    if (block.count() > kMaxThreadsPerBlock || block.z > kMaxBlockDepth)
        refuse(cudaErrorInvalidConfiguration, "the block is too large");
    if (block.count() > kernel.max_threads())
        refuse(cudaErrorLaunchOutOfResources,
               format("its launch bounds and %u registers allow %u threads", kernel.registers,
                      kernel.max_threads()));
    if (shape.cluster > largest_cluster(kernel) || (shape.cluster && grid.x % shape.cluster))
        refuse(cudaErrorInvalidClusterSize,
               format("a cluster of %u blocks must divide the grid, and have at most %u",
                      shape.cluster, largest_cluster(kernel)));
    if (shape.dynamic_shared > kernel.max_dynamic_shared)
        refuse(cudaErrorInvalidValue,
               format("it may have %zu bytes of dynamic shared memory", kernel.max_dynamic_shared));
}

void launch(const void *handle, const CallConfiguration &config, void **arguments) {
    Stream &stream = find_stream(config.stream);
    const int device = current_device();
    if (stream.device != device)
        fail(cudaErrorInvalidResourceHandle, "a launch on a stream of device %d from device %d",
             stream.device, device);
    Kernel &kernel = find_kernel(handle);
    Shape shape{{config.grid.x, config.grid.y, config.grid.z},
                {config.block.x, config.block.y, config.block.z},
                config.dynamic_shared};
    shape.cluster = config.cluster;
    check_limits(kernel, shape);
    shape.resident_blocks =
        uint64_t(settings().sms) * kernel.occupancy(shape.block.count(), shape.dynamic_shared);

    // The arguments are copied now; what they point to is read when the kernel runs.
    std::vector<uint8_t> parameters(kernel.program.parameter_bytes);
    for (const Span &parameter : kernel.program.parameters)
        memcpy(&parameters[parameter.start], *arguments++, parameter.size);
    runtime().host_launches += !stream.capture;
    submit(stream, {[&kernel, device, shape, parameters](const Work::Submit &report) {
               const uint64_t before = kernel.counters.warp_instructions;
               Launch run(runtime().machine, device, kernel.program, kernel.counters, shape,
                          parameters);
               run.run();
               runtime().ticks += kernel.counters.warp_instructions - before;
               if (report)
                   report(Footprint(run));
           }});
}

void register_symbol(void **binary, const void *handle, const char *name) {
    locked([&] { runtime().modules.add_symbol(handle, reinterpret_cast<Binary *>(binary), name); });
}

} // namespace

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
    return call(__func__, [&] { launch(func, {gridDim, blockDim, sharedMem, stream}, args); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
    return call("cudaLaunchKernel", [&] { launch(func, read_configuration(config), args); });
}

// A cluster of any size that the architecture allows can run, however few the SMs are.
cudaError_t cudaOccupancyMaxActiveClusters(int *numClusters, const void *func,
                                           const cudaLaunchConfig_t *launchConfig) {
    return call(__func__, [&] {
        const CallConfiguration config = read_configuration(launchConfig);
        const Kernel &kernel = find_kernel(func);
        const int per_sm = kernel.occupancy(config.block.x * config.block.y * config.block.z,
                                            config.dynamic_shared);
        const bool fits =
            per_sm > 0 && config.cluster > 0 && config.cluster <= largest_cluster(kernel);
        output(numClusters) = fits ? std::max<int>(1, per_sm * settings().sms / config.cluster) : 0;
    });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void *func) {
    return call(__func__, [&] {
        const Kernel &kernel = find_kernel(func);
        cudaFuncAttributes &result = output(attr) = {};
        result.sharedSizeBytes = kernel.program.static_shared_bytes;
        result.maxDynamicSharedSizeBytes = kernel.max_dynamic_shared;
        result.maxThreadsPerBlock = kernel.max_threads();
        result.numRegs = kernel.registers;
        result.ptxVersion = kernel.program.module->target;
        result.binaryVersion = settings().architecture->number;
    });
}

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value) {
    return call(__func__, [&] {
        Kernel &kernel = find_kernel(func);
        if (attr == cudaFuncAttributePreferredSharedMemoryCarveout)
            return; // a hint
        if (attr == cudaFuncAttributeNonPortableClusterSizeAllowed) {
            kernel.large_clusters = value != 0;
            return;
        }
        if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize)
            fail(cudaErrorNotSupported, "function attribute %d is not simulated", attr);
        const size_t room =
            settings().architecture->shared_per_block - kernel.program.static_shared_bytes;
        if (value < 0 || size_t(value) > room)
            fail(cudaErrorInvalidValue,
                 "launch limit: %d bytes of dynamic shared memory, with room for %zu\n  in kernel "
                 "%s",
                 value, room, kernel.program.name.c_str());
        kernel.max_dynamic_shared = value;
    });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func,
                                                          int blockSize, size_t dynamicSMemSize) {
    return call(__func__, [&] {
        output(numBlocks) = find_kernel(func).occupancy(blockSize, dynamicSMemSize);
    });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned /*flags*/) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize,
                                                         dynamicSMemSize);
}

extern "C" {

void **__cudaRegisterFatBinary(void *wrapper) {
    const char *fatbin = static_cast<const char *const *>(wrapper)[1]; // after magic and version
    Binary *binary = nullptr;
    locked([&] { binary = runtime().modules.add_binary(fatbin); });
    return reinterpret_cast<void **>(binary);
}

void __cudaRegisterFatBinaryEnd(void **) {}

// The program is ending. Work that nobody waited for must still run, or its faults would hide.
void __cudaUnregisterFatBinary(void **) {
    cleanup_call("the program's exit", [] { runtime().advance(runtime().scheduler.everything()); });
}

void __cudaRegisterFunction(void **binary, const char *handle, char *, const char *name, int,
                            uint3 *, uint3 *, dim3 *, dim3 *, int *) {
    register_symbol(binary, handle, name);
}

void __cudaRegisterVar(void **binary, char *handle, char *, const char *name, int, size_t, int,
                       int) {
    register_symbol(binary, handle, name);
}

// Modules load at first use, so there is nothing to do ahead of that.
char __cudaInitModule(void **) {
    return 1;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t dynamic_shared,
                                     cudaStream_t stream) {
    configurations.push_back({grid, block, dynamic_shared, stream});
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *dynamic_shared,
                                       cudaStream_t *stream) {
    if (configurations.empty())
        return cudaErrorMissingConfiguration;
    const CallConfiguration top = configurations.back();
    configurations.pop_back();
    std::tie(*grid, *block, *dynamic_shared, *stream) =
        std::tie(top.grid, top.block, top.dynamic_shared, top.stream);
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *handle) {
    *kernel = handle;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t dynamic_shared, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, dynamic_shared, stream);
}

} // extern "C"
