#include "tools/common/isolated.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/core/files.h"

/* In memory that both processes share. The reply goes through a pipe. */
struct isolated_child {
    mgpu_status status;
    char message[2048];
    size_t reply_bytes;
    int index;
};

typedef struct process {
    pid_t id;
    int pipe_end;
} process;

int isolated_index(const isolated_child *child) {
    return child->index;
}

void isolated_guard(isolated_child *child, int64_t seconds, mgpu_status status, const char *format,
                    ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(child->message, sizeof child->message, format, arguments);
    va_end(arguments);
    child->status = status;
    (void)setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {.tv_sec = seconds}}, NULL);
}

/* A crash is to leave no core file, to print nothing, and to run none of the parent's handlers. */
static void detach_from_parent(void) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    const int nowhere = open("/dev/null", O_WRONLY);
    (void)dup2(nowhere, STDOUT_FILENO);
    (void)dup2(nowhere, STDERR_FILENO);
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGPROF};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        (void)signal(fatal[i], SIG_DFL);
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    (void)sigprocmask(SIG_UNBLOCK, &timer, NULL);
}

static _Noreturn void serve(isolated_child *child, isolated_job job, const void *argument,
                            int pipe_end) {
    detach_from_parent();
    mgpu_buffer reply = {0};
    mgpu_status status = job(child, argument, &reply);
    if (status == MGPU_OK && reply.failed)
        status = MGPU_OUT_OF_MEMORY("what was read");
    child->reply_bytes = status == MGPU_OK ? reply.bytes : 0;
    isolated_guard(child, 0, status, "%s", mgpu_last_error());
    FILE *out = fdopen(pipe_end, "w");
    _exit(!out || (child->reply_bytes > 0 && fwrite(reply.data, reply.bytes, 1, out) != 1) ||
          fflush(out) != 0);
}

static void receive(int pipe_end, mgpu_buffer *reply) {
    char piece[1 << 16];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(pipe_end, piece, sizeof piece))) > 0;)
        mgpu_buffer_add(reply, piece, (size_t)got);
}

static mgpu_status start(isolated_child *child, isolated_job job, const void *argument,
                         const char *path, process *p) {
    child->status = MGPU_ERROR_IO;
    snprintf(child->message, sizeof child->message, "the process for %.1024s ended early", path);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return mgpu_refused("start a process for", path);
    *p = (process){fork(), ends[0]};
    if (p->id == 0) {
        close(ends[0]);
        serve(child, job, argument, ends[1]);
    }
    const mgpu_status status = p->id > 0 ? MGPU_OK : mgpu_refused("start a process for", path);
    close(ends[1]);
    if (status != MGPU_OK)
        close(ends[0]);
    return status;
}

/* Returns whether it was killed. */
static bool reap(process p) {
    int end = 0;
    close(p.pipe_end);
    (void)TEMP_FAILURE_RETRY(waitpid(p.id, &end, 0));
    return WIFSIGNALED(end) && WTERMSIG(end) == SIGKILL;
}

static mgpu_status await(isolated_child *child, process p, const char *path, mgpu_buffer *reply) {
    receive(p.pipe_end, reply);
    if (reap(p))
        return MGPU_FAIL(MGPU_ERROR_MEMORY,
                         "the process that handles %s was killed, perhaps for lack of memory; give "
                         "the job more",
                         path);
    child->message[sizeof child->message - 1] = '\0';
    if (child->status != MGPU_OK)
        return MGPU_FAIL(child->status, "%s", child->message);
    return reply->bytes == child->reply_bytes ? MGPU_OK : MGPU_OUT_OF_MEMORY(path);
}

mgpu_status isolated_run_each(isolated_job job, const void *argument, const char *path, int count,
                              mgpu_buffer *replies) {
    const size_t bytes = (size_t)count * sizeof(isolated_child);
    isolated_child *children =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (children == MAP_FAILED)
        return MGPU_OUT_OF_MEMORY(path);
    process processes[ISOLATED_MOST_CHILDREN] = {0};
    mgpu_status status = MGPU_OK;
    for (int i = 0; status == MGPU_OK && i < count; i++) {
        children[i].index = i;
        status = start(&children[i], job, argument, path, &processes[i]);
    }
    for (int i = 0; i < count && processes[i].id > 0; i++) {
        if (status == MGPU_OK) {
            status = await(&children[i], processes[i], path, &replies[i]);
        } else {
            (void)kill(processes[i].id, SIGKILL);
            (void)reap(processes[i]);
        }
    }
    munmap(children, bytes);
    return status;
}

mgpu_status isolated_run(isolated_job job, const void *argument, const char *path,
                         mgpu_buffer *reply) {
    return isolated_run_each(job, argument, path, 1, reply);
}
