/* In a team, the caller is thread 0. It posts jobs, and the others, the workers, poll for them.
 *
 * A barrier after each operation would wait for every thread, including one that has lost
 * its core to another process. Here a job waits only for tasks that have begun: whoever is running
 * takes the rest. Threads with nothing to do spin briefly, then yield their core, then sleep. */
#include "kernels/cpu/team.h"

#include <linux/futex.h>
#include <math.h>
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
    WAKING_CYCLES = 100000, /* the least work that pays for waking the workers */
    FOLLOWING_JOBS = 8      /* shorter ones that may use them after it, while they are awake */
};

/* One thread's part of the current job. Processors fetch cache lines in pairs, so it fills two.
 * The plain fields may be read only while holding a task, which keeps the job from ending. */
typedef struct share {
    _Alignas(64) _Atomic uint64_t unclaimed; /* tasks [low word, high word), counted from `first` */
    _Atomic int64_t unfinished;
    _Atomic int asleep; /* a futex */
    int width;
    int64_t first;
    mgpu_task_fn run;
    const void *job;
    _Alignas(64) mgpu_cpu *team;
    pthread_t worker;
} share;

/* The shared working memory follows the shares, and then each thread's own. */
struct mgpu_cpu {
    const mgpu_cpu_kernels *kernels;
    const mgpu_cpu_host *host;
    int threads;
    int started, limit; /* both count thread 0; the limit falls if a worker cannot start */
    pid_t process;      /* that has the workers */
    _Atomic bool closing;
    _Alignas(64) bool in_series; /* within mgpu_cpu_with_team; off the line that workers poll */
    int following_jobs;          /* that are left */
    uint32_t slot_table[SLOT_CELLS];
    share shares[];
};

int64_t mgpu_cpu_size(int threads) {
    const int64_t floats = MGPU_SHARED_FLOATS + (int64_t)threads * MGPU_THREAD_FLOATS;
    return (int64_t)(sizeof(mgpu_cpu) + (size_t)threads * sizeof(share)) +
           floats * (int64_t)sizeof(float);
}

mgpu_cpu *mgpu_team_init(void *memory, int threads, const mgpu_cpu_kernels *kernels,
                         const mgpu_cpu_host *host) {
    mgpu_cpu *cpu = memory;
    *cpu = (mgpu_cpu){
        .kernels = kernels, .host = host, .threads = threads, .started = 1, .limit = threads};
    for (int t = 0; t < threads; t++)
        cpu->shares[t] = (share){.team = cpu};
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

/* A network's narrow layers follow its wide ones. They find the workers awake, but must not keep
 * them so for ever. */
static bool may_call_workers(mgpu_cpu *cpu, int64_t cycles) {
    if (cycles >= WAKING_CYCLES)
        cpu->following_jobs = FOLLOWING_JOBS;
    if (cycles >= WAKING_CYCLES || cpu->in_series)
        return true;
    if (cycles < 2 * SHARE_CYCLES || cpu->following_jobs == 0)
        return false;
    cpu->following_jobs--;
    return !atomic_load(&cpu->shares[1].asleep);
}

/* A job takes cycles / width + POSTING_CYCLES * width, which is least at the square root. */
int mgpu_team_width(mgpu_cpu *cpu, int64_t cycles) {
    if (cpu->limit == 1 || !may_call_workers(cpu, cycles) || cpu->host->in_parallel_region())
        return 1;
    const int64_t fastest = (int64_t)sqrt((double)cycles / POSTING_CYCLES);
    const int64_t worthwhile = max64(1, min64(fastest, cycles / SHARE_CYCLES));
    return (int)min64(worthwhile, cpu->limit);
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

/* ---- Workers ---- */

static void *serve(void *argument) {
    share *own = argument;
    mgpu_cpu *cpu = own->team;
    const int thread = (int)(own - cpu->shares);
    float *memory = thread_memory(cpu, thread);
    (void)float_mode_enter();
    while (!atomic_load(&cpu->closing)) {
        const int width = drain(own, true, memory);
        for (int i = 1; i < width && i <= NEIGHBOURS; i++)
            drain(&cpu->shares[(thread + i) % width], false, memory);
        wait_for_call(cpu, own);
    }
    return NULL;
}

/* A forked child has none of its parent's workers. Its jobs still end, as thread 0 takes the tasks
 * that they would have. */
static bool has_lost_workers(const mgpu_cpu *cpu) {
    return cpu->started > 1 && cpu->process != getpid();
}

/* Returns how many of `width` threads there are. */
static int start_workers(mgpu_cpu *cpu, int width) {
    while (cpu->started < min64(width, cpu->limit)) {
        share *s = &cpu->shares[cpu->started];
        if (has_lost_workers(cpu) || !cpu->host->start_thread(cpu->host, &s->worker, serve, s)) {
            cpu->limit = cpu->started;
        } else {
            cpu->process = getpid();
            cpu->started++;
        }
    }
    return (int)min64(width, cpu->started);
}

void mgpu_cpu_join(mgpu_cpu *cpu) {
    if (has_lost_workers(cpu))
        return;
    atomic_store(&cpu->closing, true);
    wake(cpu, cpu->started);
    for (int t = 1; t < cpu->started; t++)
        pthread_join(cpu->shares[t].worker, NULL);
}

void mgpu_cpu_with_team(mgpu_cpu *cpu, void (*work)(void *context), void *context) {
    const bool before = cpu->in_series;
    cpu->in_series = true;
    work(context);
    cpu->in_series = before;
}

/* ---- Jobs ---- */

static void post_and_finish(mgpu_cpu *cpu, int width, int64_t tasks, mgpu_task_fn run,
                            const void *job) {
    share *shares = cpu->shares;
    for (int t = 0; t < width; t++) {
        const mgpu_range part = part_of(tasks, 1, width, t);
        share *s = &shares[t];
        s->width = width;
        s->first = part.begin;
        s->run = run;
        s->job = job;
        atomic_store_explicit(&s->unfinished, length(part), memory_order_relaxed);
        atomic_store_explicit(&s->unclaimed, (uint64_t)length(part) << 32, memory_order_release);
    }
    wake(cpu, width);
    for (int t = 0; t < width; t++)
        drain(&shares[t], t == 0, thread_memory(cpu, 0));
    for (int t = 0; t < width; t++)
        for (int64_t attempt = 0; atomic_load(&shares[t].unfinished); attempt++)
            back_off(attempt);
}

void mgpu_team_run(mgpu_cpu *cpu, int width, int64_t tasks, mgpu_task_fn run, const void *job) {
    width = (int)min64(width, tasks);
    if (width > 1 && !cpu->host->in_parallel_region()) {
        post_and_finish(cpu, start_workers(cpu, width), tasks, run, job);
        return;
    }
    for (int64_t task = 0; task < tasks; task++)
        run(job, task, thread_memory(cpu, 0));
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
