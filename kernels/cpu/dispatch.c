/* Picks an instruction set, and enters its kernels in their own floating-point mode. */
#include "kernels/cpu/bucket_table.h"
#include "kernels/cpu/features.h"
#include "kernels/cpu/float_mode.h"
#include "kernels/cpu/split.h"
#include "kernels/cpu/team.h"

extern const mgpu_cpu_kernels mgpu_avx512_bf16_kernels, mgpu_avx512_kernels, mgpu_avx2_kernels,
    mgpu_neon_kernels, mgpu_portable_kernels;

typedef struct named_kernels {
    const char *name;
    const mgpu_cpu_kernels *kernels;
} named_kernels;

/* Of those that this processor can run, best first. All NULL past the last. */
static named_kernels instruction_set_at(int index) {
    named_kernels usable[4];
    int count = 0;
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#if MGPU_AVX512
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        usable[count++] = (named_kernels){"avx512", &mgpu_avx512_kernels};
#endif
#ifdef MGPU_AVX512_BF16
    if (count > 0 && mgpu_cpu_has_avx512_bf16()) {
        /* Intel's vdpbf16ps has half the peak rate of multiply-adds, and AMD's twice. */
        usable[count++] = usable[0];
        usable[__builtin_cpu_is("intel") ? 1 : 0] =
            (named_kernels){"avx512_bf16", &mgpu_avx512_bf16_kernels};
    }
#endif
    if (avx2)
        usable[count++] = (named_kernels){"avx2", &mgpu_avx2_kernels};
#elif defined(__aarch64__)
    usable[count++] = (named_kernels){"neon", &mgpu_neon_kernels};
#endif
    usable[count++] = (named_kernels){"portable", &mgpu_portable_kernels};
    return index >= 0 && index < count ? usable[index] : (named_kernels){NULL, NULL};
}

const char *mgpu_cpu_instruction_set(int index) {
    return instruction_set_at(index).name;
}

mgpu_cpu *mgpu_cpu_init(void *memory, int threads, int instruction_set, const mgpu_cpu_host *host) {
    mgpu_cpu *cpu =
        mgpu_team_init(memory, threads, instruction_set_at(instruction_set).kernels, host);
    const float_mode saved = float_mode_enter();
    fill_slot_table(mgpu_team_slot_table(cpu));
    float_mode_leave(saved);
    return cpu;
}

int64_t mgpu_cpu_dense_scratch_size(int64_t rows, int64_t in, int64_t out) {
    const int64_t slabs = gradient_slabs(rows, in, out);
    return slabs > 1 ? slabs * (in + 1) * out * (int64_t)sizeof(float) : 0;
}

/* The loss's partial sums are few enough for the stack. */
int64_t mgpu_cpu_loss_scratch_size(void) {
    return 0;
}

int64_t mgpu_cpu_conv_training_size(const mgpu_window_shape *s, int64_t rows) {
    const int64_t in = patch_floats(s), out = s->out_channels;
    const int64_t pixels = min64(rows, INT32_MAX) * s->out_height * s->out_width;
    const int64_t transposed = divide_up(in, WIDEST_PANEL) * WIDEST_PANEL * out;
    return max64(mgpu_cpu_dense_scratch_size(pixels, in, out), transposed * (int64_t)sizeof(float));
}

#define MGPU_DEFINE(name)                                                                          \
    void mgpu_cpu_##name(mgpu_cpu *cpu, const mgpu_##name##_args *args) {                          \
        const float_mode saved = float_mode_enter();                                               \
        mgpu_team_kernels(cpu)->name(cpu, args);                                                   \
        float_mode_leave(saved);                                                                   \
    }
MGPU_OPERATIONS(MGPU_DEFINE)
MGPU_CHAIN_OPERATIONS(MGPU_DEFINE)
MGPU_SPATIAL_OPERATIONS(MGPU_DEFINE)
MGPU_DEFINE(tile_forward)
