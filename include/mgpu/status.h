/* How calls report failure, and the conventions that every header follows.
 *
 *     if (mgpu_model_predict(model, inputs, outputs) != MGPU_OK)
 *         fprintf(stderr, "%s\n", mgpu_last_error());
 *
 * - A call that can fail returns mgpu_status. When it refuses its arguments, or runs out of
 *   memory, it leaves its objects as they were.
 * - Arguments come in one order: the object or device, inputs, outputs, options, and last any new
 *   handle. Memory that you pass stays yours, and a pointer that you get back is the library's.
 * - An option struct opens with its own size. Fill it with its init function, which takes
 *   `sizeof` the struct, then change the fields you need. NULL options mean the defaults.
 *   Strings in options are read during the call, and not kept.
 * - A later release may add fields to the end of an option struct, or of a struct that the library
 *   owns, and may add values to an enum. Every other struct stays as it is.
 * - Destroy an object before those that it was made from. Destroying NULL does nothing.
 * - One thread at a time may use a device and the objects made on it, unless a call says otherwise.
 *   Devices are independent, and several may name the same processor. */
#ifndef MGPU_STATUS_H
#define MGPU_STATUS_H

/* Of these headers. mgpu_version() gives the library's. */
#define MGPU_VERSION_MAJOR 0
#define MGPU_VERSION_MINOR 2
#define MGPU_VERSION_PATCH 0

#define MGPU_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum mgpu_status {
    MGPU_OK = 0,
    MGPU_ERROR_ARGUMENT = 1,    /* a bad pointer, size, name or option */
    MGPU_ERROR_DATA = 2,        /* a file or array whose contents cannot be used */
    MGPU_ERROR_NOT_FOUND = 3,   /* no such device, file or parameter */
    MGPU_ERROR_MEMORY = 4,      /* out of host or device memory */
    MGPU_ERROR_IO = 5,          /* the system refused a read or write */
    MGPU_ERROR_DEVICE = 6,      /* a CUDA call failed */
    MGPU_ERROR_NON_FINITE = 7,  /* training diverged; the weights are those before that step */
    MGPU_ERROR_CALLBACK = 8,    /* for the caller's own hooks to return */
    MGPU_ERROR_UNSUPPORTED = 9, /* this device cannot offer that precision or executor */
    MGPU_ERROR_COMM = 10        /* another rank failed or stalled, or NCCL or MPI did */
} mgpu_status;

enum { MGPU_PATH_BYTES = 4096 }; /* the longest path, with its closing zero */

/* The message of this thread's latest failure, or "". Valid until its next failure. */
MGPU_API const char *mgpu_last_error(void);

/* Replaces that message, for a callback or a language binding that fails in the same way. */
MGPU_API void mgpu_set_last_error(const char *text);

/* The library's version, as "major.minor.patch". */
MGPU_API const char *mgpu_version(void);

#ifdef __cplusplus
}
#endif
#endif
