// All that the stand-in for a vendor's library sees of the simulator, beyond the runtime's own API.
// Its kernels are host functions, which run as lazily as any other work and under the same checks.
#pragma once

#include <driver_types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace gpusim {

// Device memory that a kernel uses: `count` runs of `width` bytes, `pitch` bytes apart.
struct Operand {
    enum Use {
        Read,
        Write,
        Scratch // holds no value afterwards
    };

    const char *name;
    Use use;
    const void *pointer; // null if it is absent
    size_t width, count = 1, pitch = 0;
};

struct LibraryKernel {
    std::string name; // of its row in the stats
    std::vector<Operand> operands;
    // Gets the host address of each operand, and makes no CUDA call.
    std::function<void(const std::vector<uint8_t *> &)> run;
    // Optional. It gets the same before `run`, and names a rule that their values break, or null.
    std::function<const char *(const std::vector<uint8_t *> &)> check = nullptr;
};

// One rank's part in a collective. Those of a channel run in order, whatever their streams.
// The functions make no CUDA call.
struct Collective {
    const void *channel;
    int device;
    bool shares_process; // with another rank
    // `send` runs once the work before it has, and `receive` once `ready` is true as well.
    LibraryKernel send, receive;
    // Never blocks. It sets its argument to fail the run.
    std::function<bool(std::string &fault)> ready;
};

} // namespace gpusim

extern "C" {

cudaError_t gpusim_library_launch(const char *call, const gpusim::LibraryKernel *kernel,
                                  cudaStream_t stream);
cudaError_t gpusim_library_collective(const char *call, const gpusim::Collective *collective,
                                      cudaStream_t stream);
// Runs the channel's next send, as a GPU would with nobody waiting. False if it could not.
bool gpusim_library_hurry(const void *channel);
void gpusim_library_close(const void *channel);
// The current device, and which of the machine's cards it is. `--fail` leaves this alone.
cudaError_t gpusim_library_device(int *device, int *card);
// Fails the run.
void gpusim_library_fault(const char *call, const char *message);
// Faults where cudaMalloc would break a capture.
cudaError_t gpusim_library_unsafe_call(const char *call);
}
