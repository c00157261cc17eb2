#include "kernels/cpu/elementwise/map.h"

INLINE vec value(vec a, vec b) {
    return a + b;
}

INLINE vec slope(int by, vec a, vec b) {
    (void)by, (void)a, (void)b;
    return splat(1);
}

MAP_KERNEL(add)
