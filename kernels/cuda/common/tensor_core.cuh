// The tensor-core instructions of sm_80 and later, and the shared-memory layout that feeds
// them. Built for an older architecture they trap; the host never launches them there.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

#if __CUDA_ARCH__ >= 800
#define MGPU_SM80_ASM(...) asm volatile(__VA_ARGS__)
#else
#define MGPU_SM80_ASM(...) __trap()
#endif

namespace mgpu {

// A warp's 16 x 16 matrix of bf16, as four 8 x 8 quarters. Of each, lane l holds row l / 4 and the
// two columns from l % 4 * 2. As the left factor [m, k], the quarters go down first; as the right
// factor, held as [n, k], they go across first, and so make two factors of 8 columns.
struct Fragment {
    uint32_t quarters[4];

    __device__ uint32_t &operator[](int i) { return quarters[i]; }
    __device__ uint32_t operator[](int i) const { return quarters[i]; }
};

__device__ inline Fragment ones() {
    return {{0x3F803F80u, 0x3F803F80u, 0x3F803F80u, 0x3F803F80u}};
}

// c[16, 8] += a[16, 16] b[16, 8]. Lane l holds the two columns of c from l % 4 * 2: c[0] and c[1]
// in row l / 4, and c[2] and c[3] eight rows down.
__device__ inline void mma(float (&c)[4], const Fragment &a, uint32_t b0, uint32_t b1) {
    MGPU_SM80_ASM("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                  "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                  : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                  : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The same for 16 columns.
__device__ inline void mma(float (&left)[4], float (&right)[4], const Fragment &a,
                           const Fragment &b) {
    mma(left, a, b[0], b[1]);
    mma(right, a, b[2], b[3]);
}

// A tensor core ignores the low 13 bits, so this adds half of the lowest that it keeps. That rounds
// as cvt.rna does, in an instruction fewer. Adding to the bits instead would turn some NaNs to
// zero.
__device__ inline uint32_t nearest_tf32(float value) {
    const float power = __uint_as_float(__float_as_uint(value) & 0xFF800000u);
    return __float_as_uint(fmaf(power, 0x1p-11f, value));
}

// c[16, 8] += a[16, 8] b[8, 8] in tf32. A register holds one k where bf16's holds two.
__device__ inline void mma_tf32(float &c0, float &c1, float &c2, float &c3, const Fragment &a,
                                uint32_t b0, uint32_t b1) {
    MGPU_SM80_ASM("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
                  "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                  : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
                  : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Starts copying 16 bytes, of which those from `bytes` on are zeros and are not read.
__device__ inline void copy_async(char *to, const void *from, int bytes) {
    MGPU_SM80_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                  "l"(__cvta_generic_to_global(from)), "r"(bytes)
                  : "memory");
}

__device__ inline void end_copy_group() {
    MGPU_SM80_ASM("cp.async.commit_group;" ::: "memory");
}

// Until at most PENDING of this thread's groups are unfinished.
template <int PENDING>
__device__ void wait_for_copies() {
    MGPU_SM80_ASM("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// A row-major matrix of bf16 in shared memory, COLS wide. The 16-byte chunks of each row are
// permuted by the row's number, so that the same chunk of eight rows covers all 32 banks.
template <int COLS>
struct Swizzled {
    static_assert(COLS == 32 || COLS % 64 == 0);
    static constexpr int ROW_BYTES = 2 * COLS;
    char *data;

    __device__ static int offset(int row, int col) {
        const int key = COLS == 32 ? row / 2 % 4 : row % 8;
        return row * ROW_BYTES + (2 * col ^ 16 * key);
    }
    __device__ char *at(int row, int col) const { return data + offset(row, col); }

    // (row, col) is the corner of 16 x 16 elements, and both are multiples of 16. K_ACROSS says
    // that k runs along the rows here; if not, the quarters are transposed on the way.
    template <bool K_ACROSS>
    __device__ Fragment left_factor(int row, int col) const {
        return load<K_ACROSS, !K_ACROSS>(row, col);
    }
    template <bool K_ACROSS>
    __device__ Fragment right_factor(int row, int col) const {
        return load<!K_ACROSS, !K_ACROSS>(row, col);
    }

    // Lane l names row l % 8 of quarter l / 8.
    template <bool DOWN_FIRST, bool TRANSPOSE>
    __device__ Fragment load(int row, int col) const {
        const int first = lane() / 8 % 2 * 8, second = lane() / 16 * 8;
        const int within =
            offset(lane() % 8 + (DOWN_FIRST ? first : second), DOWN_FIRST ? second : first);
        [[maybe_unused]] const uint32_t address =
            shared_address(data) + row * ROW_BYTES + (within ^ 2 * col);
        Fragment f = {};
        if constexpr (TRANSPOSE)
            MGPU_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                          : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                          : "r"(address)
                          : "memory");
        else
            MGPU_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                          : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                          : "r"(address)
                          : "memory");
        return f;
    }
};

} // namespace mgpu
