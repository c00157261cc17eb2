#include "kernels/cpu/gemm/tile_loops.h"

DEFINE_MULTIPLY_STRIP(multiply_strip, false)
