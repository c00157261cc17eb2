/* Writing and reading the header of a step's all-reduce. */
#include "kernels/reduce_header.h"

#include "kernels/cpu/common/kernels.h"

KERNEL(write_reduce_header) {
    (void)cpu;
    mgpu_reduce_header_write(args);
}

KERNEL(read_reduce_header) {
    (void)cpu;
    mgpu_reduce_header_read(args);
}
