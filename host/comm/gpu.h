/* What communicators need of CUDA and NCCL, and the answers of a build that lacks them. */
#ifndef MGPU_HOST_COMM_GPU_H
#define MGPU_HOST_COMM_GPU_H

#include "host/comm/transport.h"

typedef struct mgpu_gpu_identity {
    char uuid[16];
    int pci[3];  /* domain, bus and device, which the parts of a MIG card share */
    int visible; /* how many GPUs this process sees */
} mgpu_gpu_identity;

#if MGPU_HAVE_CUDA /* cuda/gpu.c */

mgpu_status mgpu_gpu_identify(const mgpu_device *device, mgpu_gpu_identity *identity);
mgpu_status mgpu_gpu_pin(const mgpu_device *device, int64_t bytes, void **memory);
void mgpu_gpu_unpin(const mgpu_device *device, void *memory);

#else /* no device is a GPU, so none of them is reached */

#define mgpu_gpu_identify(device, identity) MGPU_ERROR_UNSUPPORTED
#define mgpu_gpu_pin(device, bytes, memory) MGPU_ERROR_UNSUPPORTED
#define mgpu_gpu_unpin(device, memory) ((void)0)

#endif

#if MGPU_HAVE_NCCL /* nccl/load.c and nccl/transport.c */

/* Fails, with the reason, where NCCL cannot be loaded. */
mgpu_status mgpu_nccl_version(int *version);

/* The transport opens in two parts, so that a rank which fails alone can say so before the others
 * wait for it inside NCCL. Only connecting is collective. */
mgpu_status mgpu_nccl_transport_open(mgpu_comm *comm);
mgpu_status mgpu_nccl_transport_connect(mgpu_comm *comm);

/* Opens the transport on the caller's ncclComm_t, and takes the rank and the count from it. */
mgpu_status mgpu_nccl_transport_borrow(mgpu_comm *comm, void *nccl);

#else

#define MGPU_NO_NCCL                                                                               \
    MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "mgpu was built without NCCL; set NCCL_ROOT and build "      \
                                      "again")
#define mgpu_nccl_version(version) MGPU_NO_NCCL
#define mgpu_nccl_transport_open(comm) MGPU_NO_NCCL
#define mgpu_nccl_transport_connect(comm) MGPU_NO_NCCL
#define mgpu_nccl_transport_borrow(comm, nccl) MGPU_NO_NCCL

#endif
#endif
