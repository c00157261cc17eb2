#include "tests/kernels/bf16_emulator.h"

static int64_t emulated;

int64_t mgpu_emulated_instructions(void) {
    return __atomic_load_n(&emulated, __ATOMIC_RELAXED);
}

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "kernels/cpu/features.h"

typedef union zmm {
    __m512i vector;
    uint32_t words[16];
    uint16_t halves[32];
} zmm;

/* ---- The interrupted thread's registers, in the XSAVE area of its signal frame ---- */

enum { XMM = 1, YMM_UPPER = 2, ZMM_UPPER = 6, ZMM_16_TO_31 = 7, IN_USE_AT = 512 };
static unsigned offsets[8] = {[XMM] = 160}, sizes[8] = {[XMM] = 256};

/* A part that is all zeros may be marked as unused, and not stored. */
static void store_every_part(char *area) {
    for (int part = 0; part < 8; part++) {
        if (sizes[part] > 0 && !(area[IN_USE_AT] >> part & 1)) {
            memset(area + offsets[part], 0, sizes[part]);
            area[IN_USE_AT] = (char)(area[IN_USE_AT] | 1 << part);
        }
    }
}

static char *quarter_of(char *area, int64_t number, int64_t quarter) {
    if (number >= 16)
        return area + offsets[ZMM_16_TO_31] + 64 * (number - 16) + 16 * quarter;
    if (quarter >= 2)
        return area + offsets[ZMM_UPPER] + 32 * number + 16 * (quarter - 2);
    return area + offsets[quarter ? YMM_UPPER : XMM] + 16 * number;
}

static zmm read_register(char *area, int number) {
    zmm value;
    for (int64_t quarter = 0; quarter < 4; quarter++)
        memcpy(value.words + 4 * quarter, quarter_of(area, number, quarter), 16);
    return value;
}

static void write_register(char *area, int number, const zmm *value) {
    for (int64_t quarter = 0; quarter < 4; quarter++)
        memcpy(quarter_of(area, number, quarter), value->words + 4 * quarter, 16);
}

/* ---- The instructions. Neither consults the thread's floating-point mode. ---- */

static uint16_t convert(uint32_t x) {
    if ((x & 0x7F800000u) == 0)
        return (uint16_t)(x >> 16 & 0x8000u);
    if ((x & 0x7F800000u) == 0x7F800000u)
        return (uint16_t)(x >> 16 | (x & 0x7FFFFFu ? 0x40u : 0));
    return (uint16_t)((x + 0x7FFFu + (x >> 16 & 1)) >> 16);
}

static void vcvtne2ps2bf16(zmm *to, const zmm *first, const zmm *second) {
    for (int i = 0; i < 32; i++)
        to->halves[i] = convert(i < 16 ? second->words[i] : first->words[i - 16]);
}

/* Two multiply-adds, the odd elements' first. The handler has set their mode. */
__attribute__((target("avx512f"))) static void vdpbf16ps(zmm *sums, const zmm *first,
                                                         const zmm *second) {
    for (int element = 1; element >= 0; element--) {
        zmm a, b;
        for (int i = 0; i < 16; i++) {
            a.words[i] = (uint32_t)first->halves[2 * i + element] << 16;
            b.words[i] = (uint32_t)second->halves[2 * i + element] << 16;
        }
        sums->vector =
            (__m512i)_mm512_fmadd_ps((__m512)a.vector, (__m512)b.vector, (__m512)sums->vector);
    }
}

/* ---- Decoding: four bytes of EVEX, whose register bits are inverted; the opcode; ModRM ---- */

static greg_t integer_register(const mcontext_t *machine, int number) {
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
    return machine->gregs[places[number]];
}

/* It moves *next past the operand. A displacement of one byte counts in units of `size`. */
static const char *address_of(const mcontext_t *machine, const uint8_t *code, int64_t size,
                              const uint8_t **next) {
    const int high = ~code[1], mode = code[5] >> 6, has_index = (code[5] & 7) == 4;
    const int last = code[5 + has_index], index = (last >> 3 & 7) | (high >> 3 & 8);
    const bool has_base = mode > 0 || (last & 7) != 5;
    int64_t address = has_base ? integer_register(machine, (last & 7) | (high >> 2 & 8)) : 0;
    if (has_index && index != 4)
        address += integer_register(machine, index) * (1 << (last >> 6));
    *next += has_index;
    if (mode == 1) {
        address += size * (int8_t) * (*next)++;
    } else if (mode == 2 || !has_base) {
        int32_t displacement;
        memcpy(&displacement, *next, sizeof displacement);
        *next += sizeof displacement;
        address += displacement + (has_base || has_index ? 0 : (intptr_t)*next);
    }
    return (const char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static zmm last_operand(const mcontext_t *machine, const uint8_t *code, const uint8_t **next) {
    if (code[5] >= 0xC0)
        return read_register((char *)machine->fpregs, (code[5] & 7) | (~code[1] >> 2 & 24));
    const bool broadcasts = code[3] & 0x10;
    const char *from = address_of(machine, code, broadcasts ? 4 : 64, next);
    zmm value;
    for (int64_t i = 0; i < 16; i++)
        memcpy(&value.words[i], from + (broadcasts ? 0 : 4 * i), 4);
    return value;
}

/* Returns the next instruction, or NULL unless this is one of the two, on 512 bits with no mask. */
static const uint8_t *emulate(const mcontext_t *machine, const uint8_t *code) {
    if (code[0] != 0x62 || (code[1] & 0x0F) != 2 || (code[3] & 0xE7) != 0x40)
        return NULL;
    const bool multiplies = (code[2] & 0x87) == 6 && code[4] == 0x52;
    if (!multiplies && !((code[2] & 0x87) == 7 && code[4] == 0x72))
        return NULL;
    char *area = (char *)machine->fpregs;
    const uint8_t *next = code + 6;
    const int target = (code[5] >> 3 & 7) | (~code[1] >> 4 & 8) | (~code[1] & 16);
    const zmm first = read_register(area, (~code[2] >> 3 & 15) | (~code[3] & 8) << 1);
    const zmm second = last_operand(machine, code, &next);
    zmm result = read_register(area, target);
    (multiplies ? vdpbf16ps : vcvtne2ps2bf16)(&result, &first, &second);
    write_register(area, target, &result);
    __atomic_fetch_add(&emulated, 1, __ATOMIC_RELAXED);
    return next;
}

/* The return puts back the thread's own mode. Any other instruction traps again, and kills. */
static void on_illegal_instruction(int number, siginfo_t *info, void *context) {
    enum { DENORMALS_ARE_ZERO = 0x40 };
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | DENORMALS_ARE_ZERO);
    store_every_part((char *)machine->fpregs);
    const uint8_t *code = info->si_addr;
    for (const uint8_t *next; (next = emulate(machine, code));)
        code = next;
    machine->gregs[REG_RIP] = (greg_t)code;
    if (code == info->si_addr)
        signal(number, SIG_DFL);
}

__attribute__((constructor)) static void install(void) {
    const unsigned parts[] = {YMM_UPPER, ZMM_UPPER, ZMM_16_TO_31};
    for (unsigned i = 0, unused[2]; i < 3; i++)
        __get_cpuid_count(0xD, parts[i], &sizes[parts[i]], &offsets[parts[i]], unused, unused + 1);
    const struct sigaction action = {.sa_sigaction = on_illegal_instruction,
                                     .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
}

/* The linker now leaves the library's own in its archive. */
bool mgpu_cpu_has_avx512_bf16(void) {
    return true;
}

#endif
