/* The table through which everything reaches a back end, and what a device holds. */
#ifndef MGPU_HOST_DEVICE_BACKEND_H
#define MGPU_HOST_DEVICE_BACKEND_H

#include <pthread.h>

#include "host/core/log.h"
#include "host/core/resources.h"
#include "host/device/arena.h"
#include "kernels/chain.h"
#include "kernels/spatial.h"
#include "kernels/tile_training.h"

/* A step that a back end may record once and then replay. So every call of `step` must launch the
 * same operations with the same arguments, and must neither allocate nor wait. */
typedef struct mgpu_replayable_step {
    mgpu_status (*step)(void *context);
    void *context;
    void *recording; /* the back end's; NULL at first */
} mgpu_replayable_step;

/* Work that cannot be recorded, such as an all-reduce. */
typedef struct mgpu_host_call {
    mgpu_status (*call)(void *context, int64_t argument);
    void *context;
    int64_t argument;
} mgpu_host_call;

/* A dense layer, on batches of up to `rows` rows. */
typedef struct mgpu_dense_job {
    int64_t rows, in, out;
    mgpu_precision precision;
    bool independent_rows; /* as in mgpu_gemm_context */
    bool has_activation;
} mgpu_dense_job;

/* What makes a dense layer's GEMMs faster. They are correct without any of it. */
typedef struct mgpu_dense_needs {
    int64_t workspace_bytes;  /* for mgpu_gemm_context; layers on one stream may share it */
    int64_t input_mask_bytes; /* for the mgpu_relu_mask of the layer below */
    bool plain_input;         /* x as a matrix of the weights' type, with no index or scale */
} mgpu_dense_needs;

/* The back end's to fill. */
typedef struct mgpu_timer_event {
    void *event;
    double seconds;
} mgpu_timer_event;

/* Who can use a piece of memory. Another GPU's may be for neither the device nor the host. */
typedef struct mgpu_location {
    bool held;    /* kernels read it at the device's own speed */
    bool reached; /* they can use it at all */
    bool host_reads;
    bool written_in_order; /* host memory that work on the stream may still have to write */
} mgpu_location;

enum {
    MGPU_TRANSFER_SLOTS = 2,
    MGPU_USUAL_IO_THREADS = 8 /* to fill one, at most: more would only wait for memory */
};

/* Copying between the host and a device while the device works, through two slots of host memory:
 * the host fills or empties one while the other is on its way. */
typedef struct mgpu_transfer_slots {
    int64_t bytes;       /* of a slot */
    void *device_buffer; /* device memory of that size, which the owner provides */

    char *slots[MGPU_TRANSFER_SLOTS]; /* pinned, and zeros at first */
    void *state;                      /* the back end's */
} mgpu_transfer_slots;

typedef struct mgpu_transfers {
    /* After a failure too, the slots must be closed. */
    mgpu_status (*open)(mgpu_device *device, mgpu_transfer_slots *slots);
    void (*close)(mgpu_device *device, mgpu_transfer_slots *slots);
    /* The first says whether the host may use the slot, and the second waits until it may. */
    mgpu_status (*poll)(mgpu_device *device, mgpu_transfer_slots *slots, int slot, bool *writable);
    mgpu_status (*claim)(mgpu_device *device, mgpu_transfer_slots *slots, int slot);
    /* Copies the start of the slot. Work that the device was given earlier finds the old contents
     * at `to`, and later work the new. It does not wait, and may not be recorded. */
    mgpu_status (*send)(mgpu_device *device, mgpu_transfer_slots *slots, int slot, void *to,
                        int64_t bytes);
    /* The same the other way: the slot gets what earlier work leaves at `from`. */
    mgpu_status (*receive)(mgpu_device *device, mgpu_transfer_slots *slots, int slot,
                           const void *from, int64_t bytes);
} mgpu_transfers;

extern const mgpu_transfers mgpu_cpu_transfers, mgpu_cuda_transfers;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name being declared. */
#define MGPU_DECLARE(name)                                                                         \
    mgpu_status (*name)(mgpu_device * device, const mgpu_##name##_args *args);
/* NOLINTEND(bugprone-macro-parentheses) */

/* Convolution and pooling. */
typedef struct mgpu_spatial {
    /* Planning comes before any of the operations, and may load a library. Both give
     * MGPU_ERROR_UNSUPPORTED, with the remedy, if the device cannot serve. The workspace is enough
     * for all three of a convolution's operations, on up to `max_rows` rows. */
    mgpu_status (*plan_conv)(mgpu_device *device, const mgpu_conv *conv, bool trains,
                             int64_t *workspace_bytes);
    mgpu_status (*plan_pool)(mgpu_device *device, const mgpu_window_shape *window_shape,
                             int64_t max_rows);
    MGPU_SPATIAL_OPERATIONS(MGPU_DECLARE)
} mgpu_spatial;

typedef struct mgpu_backend {
    void (*close)(mgpu_device *device);
    mgpu_status (*set_stream)(mgpu_device *device, void *stream);
    void *(*stream)(const mgpu_device *device); /* NULL where there are none */
    mgpu_status (*synchronize)(mgpu_device *device);
    /* Whether work now goes into a graph of the caller's, and so nothing may wait for it. */
    mgpu_status (*is_capturing)(mgpu_device *device, bool *capturing);
    int64_t pass_bytes;   /* of activations and staging buffers, beyond which a pass is no faster */
    bool batches_members; /* its GEMMs, loss and chain_gradients take a whole ensemble */
    bool chains_take_any_arrays; /* see mgpu_chain_forward_args */
    /* In MGPU_PRECISION_BF16 its GEMMs take arrays of MGPU_BF16. Else they round floats. */
    bool stores_bf16;

    /* Whole allocations, for the arena. `allocate` gives MGPU_ERROR_MEMORY without a message. */
    mgpu_status (*allocate)(mgpu_device *device, int64_t bytes, void **memory);
    void (*release)(mgpu_device *device, void *memory);
    int64_t (*free_bytes)(const mgpu_device *device); /* NULL where only the cap limits them */
    mgpu_status (*locate)(mgpu_device *device, const void *memory, mgpu_location *location);
    mgpu_status (*copy)(mgpu_device *device, void *to, const void *from, int64_t bytes); /* waits */
    mgpu_status (*clear)(mgpu_device *device, void *memory, int64_t bytes);
    const mgpu_transfers *transfers;
    const mgpu_spatial *spatial;

    /* Runs the step `count` times. `forget` drops what that recorded. */
    mgpu_status (*repeat)(mgpu_device *device, mgpu_replayable_step *replayable, int64_t count);
    void (*forget)(mgpu_device *device, mgpu_replayable_step *replayable);
    /* Makes the call now. While a step is being recorded, it instead cuts the recording there, and
     * each replay makes the call between the two parts. NULL where steps are not recorded. */
    mgpu_status (*call_unrecorded)(mgpu_device *device, mgpu_host_call call);

    /* A timer event notes when the device reaches that point of its work. Wait for the device
     * before `time_between`. `destroy_timer_event` ignores a zeroed one. */
    mgpu_status (*create_timer_event)(mgpu_device *device, mgpu_timer_event *timer);
    void (*destroy_timer_event)(mgpu_device *device, mgpu_timer_event timer);
    mgpu_status (*record_timer_event)(mgpu_device *device, mgpu_timer_event *timer);
    mgpu_status (*time_between)(mgpu_device *device, mgpu_timer_event from, mgpu_timer_event to,
                                double *seconds);

    /* NULL if the device offers the precision, and else why it does not. */
    const char *(*lacks_precision)(mgpu_device *device, mgpu_precision precision);
    /* A chain operation may be called only for a chain that fits it. */
    mgpu_chain_fit (*fit_chain)(mgpu_device *device, const mgpu_chain *chain, mgpu_chain_use use,
                                int64_t max_rows);
    /* The same for tile_forward, from a program that has no steps yet. */
    mgpu_chain_fit (*fit_tiles)(mgpu_device *device, const mgpu_tile_program *program);
    /* And for tile_gradients. NULL if it has none. */
    mgpu_chain_fit (*fit_tile_training)(mgpu_device *device, const mgpu_tile_training *program,
                                        int64_t max_rows);
    int64_t (*dense_scratch_size)(const mgpu_device *device, int64_t rows, int64_t in, int64_t out);
    /* It may load a library, so it belongs in planning. */
    mgpu_dense_needs (*dense_needs)(const mgpu_device *device, mgpu_dense_job job);
    int64_t (*loss_scratch_size)(const mgpu_device *device);
    int64_t (*histogram_scratch_size)(const mgpu_device *device);

    MGPU_OPERATIONS(MGPU_DECLARE)
    MGPU_CHAIN_OPERATIONS(MGPU_DECLARE)
    MGPU_DECLARE(tile_forward)
    MGPU_DECLARE(tile_gradients)
} mgpu_backend;
#undef MGPU_DECLARE

struct mgpu_device {
    const mgpu_backend *backend;
    void *state; /* the back end's */
    mgpu_device_info info;
    mgpu_arena arena;
    struct mgpu_evictable *evictables;
    struct mgpu_dry_run *dry_run; /* NULL unless a job is being sized */
    int io_threads;               /* 0: the default, up to the usual number */
    mgpu_logger logger;
    bool log_placement;
    int cut_collectives; /* communicators that had one cut short; atomic, as a watchdog counts */
    pthread_mutex_t predict_lock; /* recursive, since a user's layer may predict too */
    struct mgpu_spares *spares;   /* NULL until a caller finds that lock taken; atomic */
};

/* OMP_NUM_THREADS, else the cores that this process may use. */
int mgpu_cpu_default_threads(void);

#endif
