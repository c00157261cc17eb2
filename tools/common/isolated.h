/* libhdf5 and libnetcdf trust the lengths in a file. On a damaged one they can crash, corrupt the
 * heap or loop for ever. So they run only in a child process. */
#ifndef MGPU_TOOLS_COMMON_ISOLATED_H
#define MGPU_TOOLS_COMMON_ISOLATED_H

#include "host/core/buffer.h"

typedef struct isolated_child isolated_child;

/* It sees the parent's memory and descriptors, but only `reply` and its failure come back. */
typedef mgpu_status (*isolated_job)(isolated_child *child, const void *argument,
                                    mgpu_buffer *reply);

/* `path` is for messages. After a failure too, `reply` must be freed. */
mgpu_status isolated_run(isolated_job job, const void *argument, const char *path,
                         mgpu_buffer *reply);

enum { ISOLATED_MOST_CHILDREN = 8 };

/* The same in `count` children at once, each with a reply. The first failure in their order counts.
 */
mgpu_status isolated_run_each(isolated_job job, const void *argument, const char *path, int count,
                              mgpu_buffer *replies);

/* For a job: which of those it is, from 0. */
int isolated_index(const isolated_child *child);

/* For a job: the failure that the parent gives if, before the next such call, the child crashes or
 * uses more than `seconds` of CPU time. 0 is no limit. */
void isolated_guard(isolated_child *child, int64_t seconds, mgpu_status status, const char *format,
                    ...) MGPU_PRINTF(4, 5);

#endif
