// The optimizers' rules, a vec4 at a time. kernels/optimizer.h has the formulas.
#pragma once

#include "kernels/cuda/common/vec4.cuh"
#include "kernels/optimizer.h"

namespace mgpu {

// This and __fdividef are within two units in the last place, and one or two instructions. The
// exact forms branch to a slow routine for 0, which is the v of every dead unit.
__device__ inline float quick_sqrt(float x) {
    float root;
    asm("sqrt.approx.f32 %0, %1;" : "=f"(root) : "f"(x));
    return root;
}

// Each rounding is spelled out, so that the compiler has no choice of what to fuse.
template <int SLOTS>
__device__ void update(const mgpu_update_factors &f, const Vec4 &g, Vec4 &w, Vec4 &m, Vec4 &v) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (SLOTS == 0) {
            w[i] = fmaf(-f.rate, g[i], w[i]);
        } else if constexpr (SLOTS == 1) {
            m[i] = fmaf(f.m_keep, m[i], g[i]);
            w[i] = fmaf(-f.rate, m[i], w[i]);
        } else {
            m[i] = fmaf(f.m_keep, m[i], __fmul_rn(f.m_gain, g[i]));
            v[i] = fmaf(f.v_keep, v[i], __fmul_rn(__fmul_rn(f.v_gain, g[i]), g[i]));
            w[i] = fmaf(-f.rate, __fdividef(m[i], __fadd_rn(quick_sqrt(v[i]), f.eps)),
                        __fmul_rn(f.decay, w[i]));
        }
    }
}

} // namespace mgpu
