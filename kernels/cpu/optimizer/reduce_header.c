/* The two ends of a step's sum over the ranks. */
#include "kernels/reduce_header.h"

#include "kernels/cpu/common/kernels.h"

KERNEL(write_message) {
    (void)cpu;
    mgpu_message_write(args);
}

KERNEL(read_message) {
    (void)cpu;
    mgpu_message_read(args);
}
