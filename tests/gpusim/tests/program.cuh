// What the CUDA programs that test and calibrate gpusim have in common.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>

inline void require(cudaError_t error) {
    if (error == cudaSuccess)
        return;
    printf("CUDA error: %s\n", cudaGetErrorName(error));
    exit(1);
}

// Device memory. Its first `written` elements start as zeros; by default all do.
template <class T>
class Buffer {
public:
    explicit Buffer(size_t count, size_t written = ~size_t{0}) : count_(count) {
        require(cudaMalloc(&data_, count * sizeof(T)));
        require(cudaMemset(data_, 0, (written < count ? written : count) * sizeof(T)));
        require(cudaDeviceSynchronize());
    }
    Buffer(const Buffer &) = delete;
    ~Buffer() { cudaFree(data_); }

    operator T *() const { return data_; }
    T *data() const { return data_; }

    void write(const T *values) {
        require(cudaMemcpy(data_, values, count_ * sizeof(T), cudaMemcpyHostToDevice));
        require(cudaDeviceSynchronize());
    }

    void read(T *values) const { fetch(values, 0, count_); }

    T at(size_t index) const {
        T value;
        fetch(&value, index, 1);
        return value;
    }

private:
    void fetch(T *values, size_t first, size_t count) const {
        require(cudaGetLastError());
        require(cudaDeviceSynchronize());
        require(cudaMemcpy(values, data_ + first, count * sizeof(T), cudaMemcpyDeviceToHost));
    }

    T *data_ = nullptr;
    size_t count_;
};

// `grid` blocks, in clusters of `cluster`.
template <class... Parameters, class... Arguments>
cudaError_t launch_clusters(void (*kernel)(Parameters...), unsigned grid, unsigned cluster,
                            unsigned threads, Arguments... arguments) {
    cudaLaunchAttribute size = {};
    size.id = cudaLaunchAttributeClusterDimension;
    size.val.clusterDim = {cluster, 1, 1};
    const cudaLaunchConfig_t config = {grid, threads, 0, nullptr, &size, 1};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// A named part of a program. It returns whether its result was right.
struct Case {
    using Function = bool (*)(bool bug);

    Case(const char *case_name, Function function) : name(case_name), run(function), next(first) {
        first = this;
    }

    const char *name;
    Function run;
    const Case *next;
    static inline const Case *first = nullptr;
};

// `bug` asks a case to make its planted mistake.
#define CASE(name)                                                                                 \
    static bool run_##name(bool bug);                                                              \
    static const Case case_##name(#name, run_##name);                                              \
    static bool run_##name([[maybe_unused]] bool bug)
