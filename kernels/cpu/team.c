/* A team is one OpenMP region, in which thread 0 posts jobs and the others poll for them.
 *
 * An OpenMP barrier after each operation would wait for every thread, including one that has lost
 * its core to another process. Here a job waits only for tasks that have begun: whoever is running
 * takes the rest. Threads with nothing to do spin briefly, then yield their core, then sleep. */
#include "kernels/cpu/team.h"

#include <linux/futex.h>
#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/cpu/bucket_table.h"
#include "kernels/cpu/float_mode.h"

enum {
    SPINS = 1024,   /* some 20 us: longer than the gaps within a training step */
    YIELDS = 256,   /* then some 200 us more on an idle core, or none if another thread wants it */
    NEIGHBOURS = 3, /* the shares that a worker steals from; thread 0 steals from all */
    TASKS_PER_THREAD = 4,
    /* Costs that decide how many threads a job gets. */
    SHARE_CYCLES = 3000,    /* the least work that pays for moving its data to another core */
    POSTING_CYCLES = 500,   /* what thread 0 spends on each other thread */
    OPENING_CYCLES = 100000 /* the least work that pays for opening a region */
};

/* One thread's part of the current job. Processors fetch cache lines in pairs, hence the padding.
 * The plain fields may be read only while holding a task, which keeps the job from ending. */
typedef struct share {
    _Alignas(64) _Atomic uint64_t unclaimed; /* tasks [low word, high word), counted from `first` */
    _Atomic int64_t unfinished;
    _Atomic int asleep; /* a futex */
    int width;
    int64_t first;
    mgpu_task_fn run;
    const void *job;
    _Alignas(64) char padding[64];
} share;

/* The shared working memory follows the shares, and then each thread's own. */
struct mgpu_cpu {
    const mgpu_cpu_kernels *kernels;
    int threads;
    int present; /* the threads that OpenMP granted to the open region; 0 if none is open */
    _Atomic bool closing;
    /* In seconds: when the latest region's work ended, how much later it closed, and how long the
     * latest work given to mgpu_cpu_with_team took, which is the best guess at the next. */
    double work_ended, delay, last_work;
    uint32_t slot_table[SLOT_CELLS];
    share shares[];
};

int64_t mgpu_cpu_size(int threads) {
    const int64_t floats = MGPU_SHARED_FLOATS + (int64_t)threads * MGPU_THREAD_FLOATS;
    return (int64_t)(sizeof(mgpu_cpu) + (size_t)threads * sizeof(share)) +
           floats * (int64_t)sizeof(float);
}

mgpu_cpu *mgpu_team_init(void *memory, int threads, const mgpu_cpu_kernels *kernels) {
    mgpu_cpu *cpu = memory;
    *cpu = (mgpu_cpu){.kernels = kernels, .threads = threads};
    for (int t = 0; t < threads; t++)
        cpu->shares[t] = (share){0};
    return cpu;
}

const mgpu_cpu_kernels *mgpu_team_kernels(const mgpu_cpu *cpu) {
    return cpu->kernels;
}

float *mgpu_team_shared_memory(mgpu_cpu *cpu) {
    return (float *)(cpu->shares + cpu->threads);
}

uint32_t *mgpu_team_slot_table(mgpu_cpu *cpu) {
    return cpu->slot_table;
}

static float *thread_memory(mgpu_cpu *cpu, int thread) {
    return mgpu_team_shared_memory(cpu) + MGPU_SHARED_FLOATS + (int64_t)thread * MGPU_THREAD_FLOATS;
}

/* Closing a region does wait for every thread, and while cores are contested that takes a time
 * slice. So after such a delay, work that is shorter than it runs alone for ten times as long. */
static bool should_stay_alone(const mgpu_cpu *cpu, double work_seconds) {
    return work_seconds < cpu->delay && omp_get_wtime() < cpu->work_ended + 10 * cpu->delay;
}

/* A job takes cycles / width + POSTING_CYCLES * width, which is least at the square root. */
int mgpu_team_width(const mgpu_cpu *cpu, int64_t cycles) {
    const double seconds = (double)cycles / 3e9;
    if (!cpu->present && (cycles < OPENING_CYCLES || should_stay_alone(cpu, seconds)))
        return 1;
    const int64_t fastest = (int64_t)sqrt((double)cycles / POSTING_CYCLES);
    const int64_t worthwhile = max64(1, min64(fastest, cycles / SHARE_CYCLES));
    return (int)min64(worthwhile, cpu->present ? cpu->present : cpu->threads);
}

/* ---- Taking tasks ---- */

static bool has_tasks(uint64_t unclaimed) {
    return (uint32_t)unclaimed < unclaimed >> 32;
}

/* Runs tasks of `s` until none is unclaimed. Its owner takes them from the front and thieves from
 * the back, so the owner keeps the same ones from job to job. Returns the job's width, or 0 if
 * there was no task. */
static int drain(share *s, bool owner, float *memory) {
    int width = 0;
    uint64_t seen = atomic_load(&s->unclaimed);
    while (has_tasks(seen)) {
        const uint64_t rest = owner ? seen + 1 : seen - ((uint64_t)1 << 32);
        if (!atomic_compare_exchange_weak(&s->unclaimed, &seen, rest))
            continue;
        width = s->width;
        s->run(s->job, s->first + (uint32_t)(owner ? seen : rest >> 32), memory);
        atomic_fetch_sub(&s->unfinished, 1);
        seen = rest;
    }
    return width;
}

/* ---- Waiting ---- */

static void back_off(int64_t attempt) {
    if (attempt >= SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool is_called(mgpu_cpu *cpu, share *own) {
    return has_tasks(atomic_load(&own->unclaimed)) || atomic_load(&cpu->closing);
}

static void wait_for_call(mgpu_cpu *cpu, share *own) {
    for (int attempt = 0; attempt < SPINS + YIELDS; attempt++) {
        if (is_called(cpu, own))
            return;
        back_off(attempt);
    }
    atomic_store(&own->asleep, 1);
    if (!is_called(cpu, own))
        syscall(SYS_futex, &own->asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    atomic_store(&own->asleep, 0);
}

/* Call after giving the first `width` threads a reason to wake. The fence makes sure that each
 * either sees that reason before it sleeps, or is seen here to be asleep. */
static void wake(mgpu_cpu *cpu, int width) {
    atomic_thread_fence(memory_order_seq_cst);
    for (int t = 1; t < width; t++) {
        _Atomic int *asleep = &cpu->shares[t].asleep;
        if (atomic_load(asleep) && atomic_exchange(asleep, 0))
            syscall(SYS_futex, asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

/* ---- The region ---- */

static void serve(mgpu_cpu *cpu, int thread) {
    const float_mode saved = float_mode_enter();
    share *own = &cpu->shares[thread];
    float *memory = thread_memory(cpu, thread);
    while (!atomic_load(&cpu->closing)) {
        const int width = drain(own, true, memory);
        for (int i = 1; i < width && i <= NEIGHBOURS; i++)
            drain(&cpu->shares[(thread + i) % width], false, memory);
        wait_for_call(cpu, own);
    }
    float_mode_leave(saved);
}

static void lead(mgpu_cpu *cpu, void (*work)(void *context), void *context) {
    cpu->present = omp_get_num_threads();
    work(context);
    atomic_store(&cpu->closing, true);
    wake(cpu, cpu->present);
    cpu->present = 0;
    cpu->work_ended = omp_get_wtime();
}

static void run_in_region(mgpu_cpu *cpu, void (*work)(void *context), void *context) {
    atomic_store(&cpu->closing, false);
#pragma omp parallel num_threads(cpu->threads)
    {
        if (omp_get_thread_num() == 0)
            lead(cpu, work, context);
        else
            serve(cpu, omp_get_thread_num());
    }
    cpu->delay = omp_get_wtime() - cpu->work_ended;
}

void mgpu_cpu_with_team(mgpu_cpu *cpu, void (*work)(void *context), void *context) {
    const double start = omp_get_wtime();
    if (cpu->present || cpu->threads == 1 || should_stay_alone(cpu, cpu->last_work)) {
        work(context);
        cpu->last_work = omp_get_wtime() - start;
    } else {
        run_in_region(cpu, work, context);
        cpu->last_work = cpu->work_ended - start;
    }
}

/* ---- Jobs ---- */

typedef struct posting {
    mgpu_cpu *cpu;
    int width;
    int64_t tasks;
    mgpu_task_fn run;
    const void *job;
} posting;

static void post_and_finish(void *context) {
    const posting *p = context;
    share *shares = p->cpu->shares;
    const int width = (int)min64(p->width, p->cpu->present);
    for (int t = 0; t < width; t++) {
        const mgpu_range tasks = part_of(p->tasks, 1, width, t);
        share *s = &shares[t];
        s->width = width;
        s->first = tasks.begin;
        s->run = p->run;
        s->job = p->job;
        atomic_store_explicit(&s->unfinished, length(tasks), memory_order_relaxed);
        atomic_store_explicit(&s->unclaimed, (uint64_t)length(tasks) << 32, memory_order_release);
    }
    wake(p->cpu, width);
    for (int t = 0; t < width; t++)
        drain(&shares[t], t == 0, thread_memory(p->cpu, 0));
    for (int t = 0; t < width; t++)
        for (int64_t attempt = 0; atomic_load(&shares[t].unfinished); attempt++)
            back_off(attempt);
}

void mgpu_team_run(mgpu_cpu *cpu, int width, int64_t tasks, mgpu_task_fn run, const void *job) {
    posting p = {cpu, (int)min64(width, tasks), tasks, run, job};
    if (p.width <= 1) {
        for (int64_t task = 0; task < tasks; task++)
            run(job, task, thread_memory(cpu, 0));
    } else if (cpu->present) {
        post_and_finish(&p);
    } else {
        run_in_region(cpu, post_and_finish, &p);
    }
}

typedef struct loop {
    int64_t count, parts;
    mgpu_range_fn run;
    const void *job;
} loop;

static void run_part(const void *job, int64_t task, float *memory) {
    (void)memory;
    const loop *l = job;
    l->run(l->job, part_of(l->count, 1, l->parts, task));
}

void mgpu_team_for(mgpu_cpu *cpu, int64_t count, int64_t cycles, mgpu_range_fn run,
                   const void *job) {
    const int width = mgpu_team_width(cpu, cycles);
    /* Several tasks a thread let the others help one that falls behind, if the job lasts. */
    const bool is_long = width > 1 && cycles / width > 16 * SHARE_CYCLES;
    const loop l = {count, min64(count, is_long ? width * TASKS_PER_THREAD : width), run, job};
    mgpu_team_run(cpu, width, l.parts, run_part, &l);
}
