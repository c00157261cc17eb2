/* A file that is mapped into memory, for reading. The system reads each page when it is touched,
 * and drops it when memory is short, so the file may be larger than the memory. */
#ifndef MGPU_HOST_CORE_MAPPING_H
#define MGPU_HOST_CORE_MAPPING_H

#include "host/core/files.h"

typedef struct mgpu_mapping mgpu_mapping;

/* Maps the whole of a file that is not empty. The mapping may outlive `file`. */
mgpu_status mgpu_mapping_open(const mgpu_file *file, mgpu_mapping **mapping);
void mgpu_mapping_close(mgpu_mapping *mapping);

void *mgpu_mapping_data(const mgpu_mapping *mapping);
const char *mgpu_mapping_path(const mgpu_mapping *mapping);

/* Whether it is about to be read in order; at first, not. Only a hint, and NULL takes it too. */
void mgpu_mapping_expect_scan(const mgpu_mapping *mapping, bool scan);

/* The memory shows whatever is written to the file, and touching a page that the file has lost
 * raises SIGBUS. So trust what was read only after this: that the file's size and time of last
 * writing are as they were. Another file that takes its name does no harm. NULL passes. */
mgpu_status mgpu_mapping_check(const mgpu_mapping *mapping);

#endif
