/* A program that uses mgpu beside threads of its own, for test_host_threads.py. Its argument names
 * a case, and it prints what it sees. With -DWITHOUT_MGPU it has only the case "openmp". */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mgpu/mgpu.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static int cores_of(pid_t thread) {
    cpu_set_t cores;
    CHECK(sched_getaffinity(thread, sizeof cores, &cores) == 0);
    return CPU_COUNT(&cores);
}

static void report_openmp(void) {
    int threads = 0, cores = 0;
#pragma omp parallel reduction(+ : threads, cores)
    {
        threads++;
        cores += cores_of(0);
    }
    printf("%d %d\n", threads, cores);
}

#ifdef WITHOUT_MGPU
int main(void) {
    report_openmp();
}
#else

enum { ROWS = 256, INPUTS = 200, OUTPUTS = 8 }; /* enough for every thread to be wanted */

typedef struct job {
    mgpu_device *device;
    mgpu_model *model;
    float outputs[ROWS * OUTPUTS];
} job;

static int threads_allowed = 1 << 20, threads_started;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                   void *argument) {
    if (threads_started == threads_allowed)
        return EAGAIN;
    threads_started++;
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    return real(thread, attributes, work, argument);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void open_job(job *j, int threads) {
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = "cpu";
    options.threads = threads;
    CHECK(mgpu_device_create(&options, &j->device) == MGPU_OK);
    CHECK(mgpu_model_create(j->device, INPUTS, OUTPUTS, NULL, &j->model) == MGPU_OK);
}

static void predict(job *j) {
    float inputs[ROWS * INPUTS];
    for (int i = 0; i < ROWS * INPUTS; i++)
        inputs[i] = (float)(i % 17) / 17;
    memset(j->outputs, 0, sizeof j->outputs);
    CHECK(mgpu_model_predict(j->model, mgpu_matrix_packed(inputs, MGPU_F32, ROWS, INPUTS),
                             mgpu_matrix_packed(j->outputs, MGPU_F32, ROWS, OUTPUTS)) == MGPU_OK);
}

static void close_job(job *j) {
    mgpu_model_destroy(j->model);
    mgpu_device_destroy(j->device);
}

static void check_against_one_thread(job *j) {
    job alone;
    open_job(&alone, 1);
    predict(&alone);
    predict(j);
    for (int i = 0; i < ROWS * OUTPUTS; i++)
        CHECK(j->outputs[i] == alone.outputs[i]);
    close_job(&alone);
}

static void report_cores_of_other_threads(void) {
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread > 0 && thread != getpid())
            printf(" %d", cores_of(thread));
    }
    closedir(threads);
}

/* The host binds its thread by hand, between making the device and using it. */
static void report_cores_after_binding(void) {
    job j;
    open_job(&j, 3);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    predict(&j);
    printf("%d", cores_of(0));
    report_cores_of_other_threads();
}

/* The default number of threads, the cores of the main thread, and those of each that mgpu made. */
static void report_cores(void) {
    int main_cores = 0;
#pragma omp parallel num_threads(1)
    main_cores = cores_of(0);
    job by_default, j;
    mgpu_events *events;
    open_job(&by_default, 0);
    open_job(&j, 3);
    predict(&j);
    CHECK(mgpu_events_create(j.device, "events", NULL, &events) == MGPU_OK);
    CHECK(cores_of(0) == main_cores);
    printf("%d %d", mgpu_device_describe(by_default.device)->processors, main_cores);
    report_cores_of_other_threads();
}

static void report_default_threads(void) {
    job j;
    open_job(&j, 0);
    printf("%d\n", mgpu_device_describe(j.device)->processors);
}

/* The workers that are started by a call inside a parallel region, and then by one outside. */
static void report_workers(void) {
    job j;
    open_job(&j, 3);
    int before = 0;
#pragma omp parallel num_threads(2)
#pragma omp master
    {
        before = threads_started;
        check_against_one_thread(&j);
        printf("%d ", threads_started - before);
    }
    predict(&j);
    printf("%d\n", threads_started - before);
    close_job(&j);
}

static void work_in_a_child(void) {
    job parents, own;
    open_job(&parents, 3);
    predict(&parents);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(60);
        open_job(&own, 3);
        check_against_one_thread(&own);
        check_against_one_thread(&parents);
        close_job(&own);
        close_job(&parents);
        printf("%d\n", threads_started);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    check_against_one_thread(&parents);
    close_job(&parents);
}

static void work_with_few_threads(void) {
    for (threads_allowed = 0; threads_allowed < 2; threads_allowed++) {
        job j;
        open_job(&j, 4);
        check_against_one_thread(&j);
        close_job(&j);
        printf("%d ", threads_started);
    }
}

/* Holds the main thread, so that a worker has to meet the fault too. */
static void on_fault(int number) {
    (void)number;
    while (gettid() == getpid())
        pause();
    (void)!write(STDOUT_FILENO, "1\n", 2);
    _exit(0);
}

static void fault_in_a_worker(void) {
    enum { MANY_ROWS = 1 << 14 };
    job j;
    open_job(&j, 2);
    float *inputs = mmap(NULL, sizeof(float) * MANY_ROWS * (INPUTS + OUTPUTS), PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(inputs != MAP_FAILED && signal(SIGSEGV, on_fault) != SIG_ERR);
    alarm(60);
    mgpu_model_predict(
        j.model, mgpu_matrix_packed(inputs, MGPU_F32, MANY_ROWS, INPUTS),
        mgpu_matrix_packed(inputs + (size_t)MANY_ROWS * INPUTS, MGPU_F32, MANY_ROWS, OUTPUTS));
    CHECK(!"the inputs cannot be read");
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"openmp", report_openmp},           {"cores", report_cores},
                 {"default", report_default_threads}, {"region", report_workers},
                 {"fork", work_in_a_child},           {"refused", work_with_few_threads},
                 {"fault", fault_in_a_worker},        {"bound", report_cores_after_binding}};
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(arguments[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    return 2;
}
#endif
