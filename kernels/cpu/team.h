/* How an operation shares its work among threads. It cuts the work into tasks whose results do not
 * depend on where the cuts are, or else cuts by shape alone. Any thread may run any task. */
#ifndef MGPU_KERNELS_CPU_TEAM_H
#define MGPU_KERNELS_CPU_TEAM_H

#include "kernels/cpu/cpu.h"

/* One instruction set's operations. */
typedef struct mgpu_cpu_kernels {
    const struct mgpu_bf16_kernels *bf16;
#define MGPU_FIELD(name) void (*(name))(mgpu_cpu * cpu, const mgpu_##name##_args *args);
    MGPU_OPERATIONS(MGPU_FIELD)
    MGPU_CHAIN_OPERATIONS(MGPU_FIELD)
    MGPU_SPATIAL_OPERATIONS(MGPU_FIELD)
    MGPU_FIELD(tile_forward)
#undef MGPU_FIELD
} mgpu_cpu_kernels;

/* Floats of working memory. Each thread's own has a part for the GEMM under way, and then one
 * for what a chain operation keeps between GEMMs. All the tasks of a job share one more block.
 */
enum {
    MGPU_GEMM_FLOATS = 224 * 1024,
    MGPU_CHAIN_FLOATS = 256 * 1024,
    MGPU_THREAD_FLOATS = MGPU_GEMM_FLOATS + MGPU_CHAIN_FLOATS,
    MGPU_SHARED_FLOATS = 64 * 1024
};

/* `memory` is the running thread's own, aligned to 64 bytes. */
typedef void (*mgpu_task_fn)(const void *job, int64_t task, float *memory);

/* The items [begin, end). */
typedef struct mgpu_range {
    int64_t begin, end;
} mgpu_range;

mgpu_cpu *mgpu_team_init(void *memory, int threads, const mgpu_cpu_kernels *kernels,
                         const mgpu_cpu_host *host);
const mgpu_cpu_kernels *mgpu_team_kernels(const mgpu_cpu *cpu);
float *mgpu_team_shared_memory(mgpu_cpu *cpu);

/* Room for the table of kernels/cpu/bucket_table.h, which lasts as long as the team. */
uint32_t *mgpu_team_slot_table(mgpu_cpu *cpu);

/* How many threads are worth using for work that would take one of them about `cycles`. */
int mgpu_team_width(mgpu_cpu *cpu, int64_t cycles);

/* Runs tasks [0, tasks) on the first `width` threads, and waits. Thread t starts on the t-th part
 * of them, so data that successive jobs cut alike stays in one cache. */
void mgpu_team_run(mgpu_cpu *cpu, int width, int64_t tasks, mgpu_task_fn run, const void *job);

/* The same for `count` independent items that take about `cycles` in all. */
typedef void (*mgpu_range_fn)(const void *job, mgpu_range items);
void mgpu_team_for(mgpu_cpu *cpu, int64_t count, int64_t cycles, mgpu_range_fn run,
                   const void *job);

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t length(mgpu_range range) {
    return range.end - range.begin;
}

/* One of `parts` nearly equal parts of [0, count), cut at multiples of `unit`. */
static inline mgpu_range part_of(int64_t count, int64_t unit, int64_t parts, int64_t part) {
    const int64_t units = divide_up(count, unit), each = units / parts, extra = units % parts;
    const int64_t begin = part * each + min64(part, extra), end = begin + each + (part < extra);
    return (mgpu_range){min64(begin * unit, count), min64(end * unit, count)};
}

#endif
