// A small stand-in for the library, on which the gates are seen to pass and to fail.
#include "tests/program.cuh"

__global__ void wide_copy(const float4 *in, float4 *out) {
    if (threadIdx.x == 1)
        __trap(); // unreached
    out[threadIdx.x] = in[threadIdx.x];
}

__global__ void narrow_copy(const float *in, float *out) {
    __shared__ float staged;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;"
                 :
                 : "r"(unsigned(__cvta_generic_to_shared(&staged))), "l"(in)
                 : "memory");
    *out = staged;
}

CASE(wide) {
    Buffer<float4> in(1), out(1, 0);
    wide_copy<<<1, 1>>>(in, out);
    return out.at(0).w == 0;
}

CASE(narrow) {
    Buffer<float> in(1), out(1, 0);
    narrow_copy<<<1, 1>>>(in, out);
    return out.at(0) == 0;
}
