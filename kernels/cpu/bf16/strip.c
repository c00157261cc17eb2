#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/gemm/tile_loops.h"

DEFINE_MULTIPLY_STRIP(multiply_strip_of_pairs, true)
