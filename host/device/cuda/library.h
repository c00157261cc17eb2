/* Loading a library of NVIDIA's at its first use. */
#ifndef MGPU_HOST_DEVICE_CUDA_LIBRARY_H
#define MGPU_HOST_DEVICE_CUDA_LIBRARY_H

/* Opens `first`, or else `second`. If it gives NULL, mgpu_last_error() is the loader's word on
 * `first`. It is never closed: it has threads, and a caller's graph may hold its kernels. */
void *mgpu_library_open(const char *first, const char *second);

typedef struct mgpu_library_function {
    const char *name;
    void *pointer; /* to the variable that gets its address */
} mgpu_library_function;

/* The list ends with a NULL name. Gives NULL, or the name of a function that the library lacks. */
const char *mgpu_library_find(void *library, const mgpu_library_function *functions);

#endif
