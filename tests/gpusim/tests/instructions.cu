// Instructions at their edges, against values worked out from the PTX manual, and CUDA's math
// functions against the host's. Nothing here is particular to gpusim, so a GPU can run it too.
#include "tests/program.cuh"

#include <cmath>
#include <cstdint>

struct Failures {
    int count, lines[32];
};

__device__ __noinline__ void expect_at(Failures *failures, bool holds, int line) {
    if (!holds)
        failures->lines[atomicAdd(&failures->count, 1) % 32] = line;
}

#define EXPECT(condition) expect_at(failures, condition, __LINE__)

// The PTX computes %0. It may use the predicates p and q, the 16-bit h, and the 32-bit t and u.
#define GIVES(Type, constraint, ptx, expected)                                                     \
    do {                                                                                           \
        Type result;                                                                               \
        asm volatile("{ .reg .pred p, q; .reg .b16 h; .reg .b32 t, u; " ptx "; }"                  \
                     : constraint(result));                                                        \
        EXPECT(result == Type(expected));                                                          \
    } while (0)
#define GIVES16(ptx, expected) GIVES(uint16_t, "=h", ptx, expected)
#define GIVES32(ptx, expected) GIVES(uint32_t, "=r", ptx, expected)
#define GIVES64(ptx, expected) GIVES(uint64_t, "=l", ptx, expected)

template <class... Arguments>
static bool passes(void (*kernel)(Failures *, Arguments...), int threads, Arguments... arguments) {
    Buffer<Failures> buffer(1);
    kernel<<<1, threads>>>(buffer, arguments...);
    const Failures failures = buffer.at(0);
    for (int i = 0; i < failures.count && i < 32; i++)
        printf("%s:%d does not hold\n", __FILE__, failures.lines[i]);
    return failures.count == 0;
}

__global__ void integers(Failures *failures) {
    GIVES64("add.s64 %0, 0xffffffff, 1", 0x100000000);
    GIVES64("add.s64 %0, 0x100000000, -1", 0xffffffff);
    GIVES16("mul.lo.u16 %0, 0xffff, 0xffff", 1);
    GIVES32("mul.hi.s32 %0, -2, 3", -1);
    GIVES32("mul.hi.u32 %0, -2, 3", 2);
    GIVES64("mul.hi.u64 %0, -1, -1", -2);
    GIVES64("mul.hi.s64 %0, -1, 2", -1);
    GIVES32("mul.wide.s16 %0, -2, 3", -6);
    GIVES64("mad.wide.s32 %0, -2, 3, 1", -5);
    GIVES64("mad.wide.u32 %0, -1, 2, 2", 0x200000000);
    GIVES32("div.s32 %0, -7, 2", -3);
    GIVES32("rem.s32 %0, 7, 4", 3);
    GIVES64("div.u64 %0, -1, 0x100000000", 0xffffffff);
    GIVES16("min.s16 %0, -1, 1", -1);
    GIVES32("max.u32 %0, -1, 1", -1);
    GIVES32("abs.s32 %0, -5", 5);
    GIVES32("add.cc.u32 t, -1, 2; addc.u32 %0, t, 0", 2);
    GIVES32("sub.cc.u32 t, 0, 1; subc.u32 %0, 5, 1", 3);
    GIVES32("mad.lo.cc.u32 t, -1, -1, -1; madc.hi.u32 %0, -1, -1, 0", -1);
}

__global__ void bits(Failures *failures) {
    GIVES32("shl.b32 %0, 1, 32", 0);
    GIVES32("shr.s32 %0, -8, 40", -1);
    GIVES16("shr.u16 %0, 0x8000, 15", 1);
    GIVES16("shr.s16 %0, 0x8000, 15", -1);
    GIVES64("shl.b64 %0, 3, 63", 1ULL << 63);
    GIVES32("shf.l.wrap.b32 %0, 0x80000000, 1, 33", 3);
    GIVES32("shf.r.clamp.b32 %0, 1, 2, 40", 2);
    GIVES32("bfe.u32 %0, 0xf00, 8, 4", 15);
    GIVES32("bfe.s32 %0, 0xf00, 8, 4", -1);
    GIVES32("bfe.s32 %0, 0x80000000, 28, 8", -8);
    GIVES32("bfe.s32 %0, -1, 4, 0", 0);
    GIVES32("bfi.b32 %0, 0x35, 0xffff, 4, 4", 0xff5f);
    GIVES32("bmsk.clamp.b32 %0, 30, 4", 0xc0000000);
    GIVES32("prmt.b32 %0, 0x33221100, 0xf7665544, 0xf740", 0xfff74400);
    GIVES32("lop3.b32 %0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a);
    GIVES32("clz.b32 %0, 0", 32);
    GIVES32("clz.b64 %0, 1", 63);
    GIVES32("popc.b64 %0, -2", 63);
    GIVES32("brev.b32 %0, 6", 0x60000000);
    GIVES32("bfind.u32 %0, 9", 3);
    GIVES32("bfind.shiftamt.u32 %0, 0", -1);
    GIVES64("mov.b32 t, 1; mov.b32 u, 2; mov.b64 %0, {t, u}", 0x200000001);
    GIVES16("mov.b32 t, 0x12345678; mov.b32 {h, %0}, t", 0x1234);
}

__global__ void floats(Failures *failures) {
    GIVES32("add.rn.f32 %0, 0f3F800000, 0f33800000", 0x3f800000); // 1 + 2^-24, a tie
    GIVES32("add.rp.f32 %0, 0f3F800000, 0f33800000", 0x3f800001);
    GIVES32("sub.rz.f32 %0, 0f3F800000, 0f30000000", 0x3f7fffff);
    GIVES32("fma.rm.f32 %0, 0fBF800001, 0f3F800001, 0f00000000", 0xbf800003);
    GIVES32("fma.rn.f32 %0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000); // one rounding
    GIVES32("div.rz.f32 %0, 0f3F800000, 0f40400000", 0x3eaaaaaa);
    GIVES32("sqrt.rp.f32 %0, 0f40000000", 0x3fb504f4);
    GIVES32("mul.f32 %0, 0f00800000, 0f3F000000", 0x00400000);
    GIVES32("mul.ftz.f32 %0, 0f00800000, 0f3F000000", 0);
    GIVES32("mul.ftz.f32 %0, 0f80400000, 0f4B000000", 0x80000000);
    GIVES32("add.sat.f32 %0, 0f3F800000, 0f3F800000", 0x3f800000);
    GIVES32("max.f32 %0, 0f7FC00000, 0fBF800000", 0xbf800000);
    GIVES32("min.f32 %0, 0f00000000, 0f80000000", 0x80000000);
    GIVES32("copysign.f32 %0, 0fBF800000, 0f40000000", 0xc0000000);
    GIVES32("ex2.approx.f32 %0, 0f00000000", 0x3f800000);
    GIVES64("add.rp.f64 %0, 0d3FF0000000000000, 0d0010000000000000", 0x3ff0000000000001);
    GIVES32("setp.ne.f32 p, 0f7FC00000, 0f00000000; selp.u32 %0, 1, 0, p", 0);
    GIVES32("setp.ltu.f32 p, 0f7FC00000, 0f00000000; selp.u32 %0, 1, 0, p", 1);
    GIVES32("setp.lo.u32 p|q, -1, 1; selp.u32 %0, 1, 0, q", 1);
    GIVES32("setp.eq.s32 q, 0, 0; setp.lt.and.s32 p, -1, 1, !q; selp.u32 %0, 1, 0, p", 0);
#if __CUDA_ARCH__ >= 800
    GIVES32("mov.b32 t, 0x40003f80; fma.rn.bf16x2 %0, t, t, t", 0x40c04000); // (2, 1) to (6, 2)
#endif
#if __CUDA_ARCH__ >= 1000
    GIVES64("mov.b64 %0, 0x400000003f800000; fma.rn.f32x2 %0, %0, %0, %0", 0x40c0000040000000);
#endif
}

__global__ void conversions(Failures *failures) {
    GIVES32("cvt.rni.s32.f32 %0, 0f40200000", 2); // 2.5
    GIVES32("cvt.rmi.s32.f32 %0, 0fBF000000", -1);
    GIVES32("cvt.rzi.s32.f32 %0, 0f7F800000", 0x7fffffff);
    GIVES32("cvt.rzi.s32.f32 %0, 0f7FC00000", 0);
    GIVES32("cvt.rzi.u32.f32 %0, 0fBF800000", 0);
    GIVES32("cvt.rpi.f32.f32 %0, 0f3F000000", 0x3f800000);
    GIVES32("cvt.sat.f32.f32 %0, 0f7FC00000", 0);
    GIVES32("cvt.rn.f32.u32 %0, -1", 0x4f800000);
    GIVES32("cvt.rz.f32.u32 %0, -1", 0x4f7fffff);
    GIVES32("cvt.rn.f32.s64 %0, 0x4000004000000001", 0x5e800001); // not by way of a double
    GIVES32("cvt.rz.f32.f64 %0, 0d7FE0000000000000", 0x7f7fffff);
    GIVES32("mov.b32 t, 0x180; cvt.s32.s8 %0, t", -128);
    GIVES32("cvt.sat.u8.s32 %0, 300", 255);
    GIVES64("cvt.s64.s32 %0, -1", -1);
    GIVES64("cvt.u64.u32 %0, -1", 0xffffffff);
    GIVES16("cvt.rn.f16.f32 %0, 0f477FF000", 0x7c00); // 65520 overflows
    GIVES16("cvt.rz.f16.f32 %0, 0f477FF000", 0x7bff);
    GIVES16("cvt.rn.f16.f32 %0, 0f33C00000", 2); // 1.5 of the least denormal
    GIVES32("mov.b16 h, 0x8001; cvt.f32.f16 %0, h", 0xb3800000);
#if __CUDA_ARCH__ >= 800
    GIVES16("cvt.rn.bf16.f32 %0, 0f3F808000", 0x3f80);
    GIVES16("cvt.rn.bf16.f32 %0, 0f3F818000", 0x3f82);
    GIVES16("cvt.rz.bf16.f32 %0, 0fBF81FFFF", 0xbf81);
    GIVES32("cvt.rn.bf16x2.f32 %0, 0f40000000, 0f3F800000", 0x40003f80);
    GIVES32("cvt.rna.tf32.f32 %0, 0f3F801000", 0x3f802000);
#endif
}

CASE(integers) {
    return passes(integers, 1);
}
CASE(bits) {
    return passes(bits, 1);
}
CASE(floats) {
    return passes(floats, 1);
}
CASE(conversions) {
    return passes(conversions, 1);
}

__global__ void collectives(Failures *failures) {
    const unsigned all = 0xffffffff, lane = threadIdx.x % 32;
    EXPECT(__shfl_up_sync(all, lane, 3, 8) == (lane % 8 < 3 ? lane : lane - 3));
    EXPECT(__shfl_down_sync(all, lane, 3, 16) == (lane % 16 > 12 ? lane : lane + 3));
    EXPECT(__shfl_xor_sync(all, lane, 5) == (lane ^ 5));
    EXPECT(__shfl_sync(all, lane, 9, 4) == lane / 4 * 4 + 1);
    EXPECT(__ballot_sync(all, lane % 2) == 0xaaaaaaaa);
    EXPECT(__any_sync(all, lane == 7) && !__all_sync(all, lane != 7));
    EXPECT(__match_any_sync(all, lane / 8) == 0xffU << lane / 8 * 8);
    EXPECT(__syncthreads_count(threadIdx.x % 4 == 0) == 16);
    EXPECT(__syncthreads_or(threadIdx.x == 40) && !__syncthreads_and(threadIdx.x != 40));
#if __CUDA_ARCH__ >= 800
    EXPECT(__reduce_add_sync(lane < 16 ? 0xffff : 0xffff0000, lane) == (lane < 16 ? 120 : 376));
    EXPECT(__reduce_min_sync(all, int(lane) - 5) == -5);
#endif
    __shared__ int cells[4];
    if (threadIdx.x < 4)
        cells[threadIdx.x] = 0;
    __syncthreads();
    atomicMin(&cells[0], 3 - int(threadIdx.x));
    atomicOr(&cells[1], 1 << lane);
    atomicInc(reinterpret_cast<unsigned *>(&cells[2]), 9);
    const int winners = __syncthreads_count(atomicCAS(&cells[3], 0, 1) == 0);
    EXPECT(cells[0] == -60 && cells[1] == -1 && cells[2] == 4 && winners == 1);
}

CASE(collectives) {
    return passes(collectives, 64);
}

struct Table {
    signed char small[4];
    double wide;
    int values[8];
};

__constant__ int kSquares[] = {0, 1, 4, 9};
__device__ int counter = 7;

__device__ __noinline__ Table doubled(Table table, int index) {
    table.values[index] *= 2;
    return table;
}

__device__ __noinline__ int load_anywhere(const int *pointer) {
    return *pointer;
}

__global__ void spaces(Failures *failures, Table copy, const __grid_constant__ Table in_place) {
    __shared__ int shared[4];
    const int i = threadIdx.x;
    shared[i] = 20 + i;
    EXPECT(copy.small[i] == -i && in_place.wide == 0.5 && kSquares[i] == i * i);
    const Table local = doubled(copy, i);
    EXPECT(local.values[i] == 2 * (10 + i) && local.values[i + 1] == 11 + i);
    const int *const pointers[] = {&counter, &shared[1], &local.values[7], &in_place.values[3]};
    const int expected[] = {7, 21, 17, 13};
    EXPECT(load_anywhere(pointers[i]) == expected[i]); // four spaces in one request

    int branch;
    asm("{ targets: .branchtargets even, odd; brx.idx %1, targets;"
        "even: mov.b32 %0, 5; bra done; odd: mov.b32 %0, 6; done: }"
        : "=r"(branch)
        : "r"(i % 2));
    EXPECT(branch == 5 + i % 2);
}

CASE(spaces) {
    const Table table = {{0, -1, -2, -3}, 0.5, {10, 11, 12, 13, 14, 15, 16, 17}};
    return passes(spaces, 4, table, table);
}

// Each function with the error that CUDA's guide allows it: units in the last place from the
// correctly rounded result.
#define FUNCTIONS(X)                                                                               \
    X(exp(x), 2)                                                                                   \
    X(log(x), 1)                                                                                   \
    X(pow(x, T(1.75)), 4)                                                                          \
    X(expm1(x), 1)                                                                                 \
    X(log1p(x), 1) X(tanh(x), 2) X(erf(x), 2) X(sqrt(x), 0) X(sin(x * 1048576), 2) X(1 / x, 0)
constexpr int kFunctions = 10, kPoints = 256;

template <class T>
__host__ __device__ T point(int i) {
    return T(i * i + 1) / 4096;
}

template <class T>
__global__ void math(T *out) {
    const T x = point<T>(threadIdx.x);
    out += threadIdx.x * kFunctions;
#define COMPUTE(expression, ulps) *out++ = expression;
    FUNCTIONS(COMPUTE)
}

static bool within(long double got, long double exact, int digits, double ulps, const char *name) {
    const bool close = fabsl(got - exact) <= ldexpl(ulps, ilogbl(exact) + 1 - digits);
    if (!close)
        printf("%s gives %.20Lg, not %.20Lg\n", name, got, exact);
    return close;
}

template <class T>
static bool math_matches(int digits) {
    using std::erf, std::exp, std::expm1, std::log, std::log1p, std::pow, std::sin, std::sqrt,
        std::tanh;
    static T results[kPoints * kFunctions];
    Buffer<T> out(kPoints * kFunctions, 0);
    math<<<1, kPoints>>>(out.data());
    out.read(results);
    bool right = true;
    const T *result = results;
    for (int i = 0; i < kPoints; i++) {
        const long double x = point<T>(i);
#define COMPARE(expression, ulps)                                                                  \
    right &= within(*result++, T(expression), digits, ulps, #expression);
        FUNCTIONS(COMPARE)
    }
    return right;
}

CASE(float_math) {
    return math_matches<float>(24);
}
CASE(double_math) {
    return math_matches<double>(53);
}
