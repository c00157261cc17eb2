/* NCCL's functions. None of this needs a GPU. */
#ifndef MGPU_HOST_COMM_NCCL_API_H
#define MGPU_HOST_COMM_NCCL_API_H

#include <nccl.h>
#include <stdbool.h>

#include "host/core/error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NCCL 2.14 has them all. */
/* clang-format off */
#define MGPU_NCCL_FUNCTIONS(X)                                                                     \
    X(GetVersion) X(GetErrorString) X(GetLastError) X(GetUniqueId) X(CommInitRank)                 \
    X(CommFinalize) X(CommDestroy) X(CommAbort) X(CommGetAsyncError) X(CommCount)                  \
    X(CommUserRank) X(CommCuDevice) X(AllReduce) X(Broadcast) X(AllGather)
/* clang-format on */

typedef struct mgpu_nccl_api {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared. */
#define MGPU_DECLARE(name) __typeof__(nccl##name) *name;
    MGPU_NCCL_FUNCTIONS(MGPU_DECLARE)
#undef MGPU_DECLARE
    ncclResult_t (*CommRevoke)(ncclComm_t comm, int flags); /* NULL before 2.28 */
    bool gpus_hidden; /* as in mgpu_comm, to explain a failure */
} mgpu_nccl_api;

/* `callers` takes only the library that the program has loaded already: a communicator means
 * nothing to any other. */
mgpu_status mgpu_nccl_load(mgpu_nccl_api *api, bool callers);

mgpu_status mgpu_nccl_check(const mgpu_nccl_api *api, ncclResult_t result, const char *what);

#ifdef __cplusplus
}
#endif
#endif
