/* A device is where work runs: one GPU with a stream, or the CPU with a team of threads. Work on a
 * GPU is asynchronous; only the calls that say so wait for it.
 *
 *     mgpu_device_options options;
 *     mgpu_device_options_init(&options, sizeof options);
 *     options.name = "auto"; // or "cpu", "gpu", "gpu:1"
 *     mgpu_device *device;
 *     mgpu_device_create(&options, &device);
 *     mgpu_device_set_stream(device, stream);
 *     mgpu_device_destroy(device);
 */
#ifndef MGPU_DEVICE_H
#define MGPU_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mgpu/log.h"
#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_device mgpu_device;

/* Fields may be added at its end, so mgpu_device_list takes its sizeof. */
typedef struct mgpu_device_info {
    char name[16];          /* "cpu", "gpu:0", ... */
    char product[256];      /* "NVIDIA H100 80GB HBM3", or the CPU's instruction set */
    int gpu;                /* the CUDA device number; -1 for the CPU */
    int compute_capability; /* 90 for sm_90; 0 for the CPU */
    int processors;         /* multiprocessors, or CPU threads */
    int64_t memory_bytes;
} mgpu_device_info;

typedef struct mgpu_device_options {
    size_t size;
    /* "auto" (the default: a GPU if there is one, else the CPU), "cpu", "gpu" (the calling
     * thread's current CUDA device) or "gpu:1". "/gpu:1" and "/device:GPU:1" work too. */
    const char *name;
    bool allow_soft_placement; /* false: a GPU that is named and missing is an error */
    bool log_placement;        /* false; true logs where each parameter and layer lands */
    int threads;               /* CPU threads; 0: OMP_NUM_THREADS, else the usable cores */
    int io_threads;            /* that gather streamed rows; 0: as `threads`, but at most 8 */
    mgpu_log_fn log;           /* NULL: warnings to stderr. Serves all objects on the device. */
    void *log_user;
    /* The smaller of these two caps the device memory of all objects made on the device. CUDA's
     * context and the vendors' libraries come on top. */
    double memory_fraction; /* 0.95 of a GPU's total memory; the CPU ignores it */
    int64_t memory_limit;   /* in bytes; 0: none */
    bool memory_growth;     /* true. False takes the whole cap at once (the CPU's only if set). */
} mgpu_device_options;

/* In bytes. A buffer counts with its size rounded up to 256. */
typedef struct mgpu_memory_use {
    int64_t cap;
    int64_t used, peak; /* by buffers: now, and at most so far */
    int64_t held;       /* from the system, for those buffers and for later ones */
} mgpu_memory_use;

/* Describes the CPU and then each GPU. Fills at most `capacity` entries, and sets `count` to the
 * number there are. A machine with no driver has no GPUs, which is not a failure. */
MGPU_API mgpu_status mgpu_device_list(mgpu_device_info *infos, size_t size, int capacity,
                                      int *count);

MGPU_API void mgpu_device_options_init(mgpu_device_options *options, size_t size);
MGPU_API mgpu_status mgpu_device_create(const mgpu_device_options *options, mgpu_device **device);
MGPU_API void mgpu_device_destroy(mgpu_device *device);

/* Both last as long as the device, and stay up to date. NULL for a NULL device. */
MGPU_API const mgpu_device_info *mgpu_device_describe(const mgpu_device *device);
MGPU_API const mgpu_memory_use *mgpu_device_memory(const mgpu_device *device);

/* Later work goes to `stream`, a cudaStream_t of the same GPU; NULL is CUDA's default stream. It
 * must last until the device is destroyed or given another. The CPU ignores the call.
 *
 * Until the first such call, work goes to cudaStreamLegacy. So it is ordered with your work on the
 * default stream, on per-thread default streams, and on any stream that is not
 * cudaStreamNonBlocking. The first call waits for that work, and so does one that follows a return
 * to cudaStreamLegacy. Ordering one of your streams after another is up to you. */
MGPU_API mgpu_status mgpu_device_set_stream(mgpu_device *device, void *stream);

/* The cudaStream_t that its work goes to now. NULL for the CPU, and for a NULL device. */
MGPU_API void *mgpu_device_stream(const mgpu_device *device);

/* Waits for all work given to the device. */
MGPU_API mgpu_status mgpu_device_synchronize(mgpu_device *device);

/* Memory for code that runs on either kind of device; operations take any other memory that the
 * device can reach as well. It is aligned to 256 bytes and not cleared. Freeing waits for the
 * device, and destroying the device frees what is left. */
MGPU_API mgpu_status mgpu_device_alloc(mgpu_device *device, int64_t bytes, void **memory);
MGPU_API void mgpu_device_free(mgpu_device *device, void *memory);

/* Copies between host and device memory, in any direction, after earlier work. Waits. */
MGPU_API mgpu_status mgpu_device_copy(mgpu_device *device, void *to, const void *from,
                                      int64_t bytes);

#ifdef __cplusplus
}
#endif
#endif
