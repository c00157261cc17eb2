/* The Brusselator's reaction rates, which stand in for chemistry that is too costly to solve. */
#ifndef EXAMPLES_BRUSSELATOR_H
#define EXAMPLES_BRUSSELATOR_H

#ifdef __CUDACC__
__device__
#endif
    static inline void
    brusselator(double u, double v, double rates[2]) {
    rates[0] = 1 + u * u * v - 2.5 * u;
    rates[1] = 1.5 * u - u * u * v;
}

#endif
