/* A library for LD_PRELOAD that makes chosen calls on files go wrong.
 *
 *   FAULT_CALL    open, write, fsync, rename, unlink, flock or fallocate
 *   FAULT_PATH    only calls on files whose path holds this count (all but the standard streams)
 *   FAULT_FIRST   the first such call to go wrong, from 1
 *   FAULT_LAST    the last (the first)
 *   FAULT_ACTION  an errno; "kill"; "term"; or a path, and then the call waits while that file
 * exists FAULT_LOG     a file that receives "<call> <path>" for every call, with " !" if it went
 * wrong FAULT_PROC    a folder whose files stand in for those of the same names in /proc/self
 *
 * A write that goes wrong writes half of its bytes first. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static void log_call(const char *call, const char *path, bool wrong) {
    const int log =
        openat(AT_FDCWD, setting("FAULT_LOG", "/dev/null"), O_WRONLY | O_APPEND | O_CREAT, 0666);
    char line[4200];
    const int length = snprintf(line, sizeof line, "%s %.4096s%s\n", call, path, wrong ? " !" : "");
    syscall(SYS_write, log, line, length);
    close(log);
}

static bool goes_wrong(const char *call, const char *path) {
    static atomic_long calls;
    bool wrong = false;
    if (strcmp(call, setting("FAULT_CALL", "")) == 0 && strstr(path, setting("FAULT_PATH", ""))) {
        const char *first = setting("FAULT_FIRST", "1");
        const long number = ++calls;
        wrong = number >= strtol(first, NULL, 10) &&
                number <= strtol(setting("FAULT_LAST", first), NULL, 10);
    }
    log_call(call, path, wrong);
    return wrong;
}

static bool goes_wrong_on(const char *call, int descriptor) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return descriptor > STDERR_FILENO && readlink(link, path, sizeof path - 1) > 0 &&
           *path == '/' && goes_wrong(call, path);
}

static bool goes_wrong_in(const char *call, int folder, const char *name) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    const ssize_t length = readlink(link, path, sizeof path - 1);
    if (length > 0)
        snprintf(path + length, sizeof path - (size_t)length, "/%s", name);
    return goes_wrong(call, length > 0 ? path : name);
}

/* Whether the call is to fail, with errno set. */
static bool act(void) {
    const char *action = setting("FAULT_ACTION", "5");
    if (strcmp(action, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(action, "term") == 0)
        kill(getpid(), SIGTERM);
    while (*action == '/' && access(action, F_OK) == 0)
        usleep(2000);
    errno = (int)strtol(action, NULL, 10);
    return errno != 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

/* Only opening to read counts. */
int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    const bool chosen =
        strcmp(setting("FAULT_CALL", ""), "open") == 0 && (flags & O_ACCMODE) == O_RDONLY;
    return chosen && goes_wrong("open", path) && act() ? -1 : openat(AT_FDCWD, path, flags, mode);
}

FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *);
    *(void **)&real = dlsym(RTLD_NEXT, "fopen");
    char other[4096] = "";
    if (getenv("FAULT_PROC") && strncmp(path, "/proc/self/", 11) == 0)
        snprintf(other, sizeof other, "%s/%s", setting("FAULT_PROC", ""), path + 11);
    return real(access(other, F_OK) == 0 ? other : path, mode);
}

ssize_t write(int descriptor, const void *data, size_t bytes) {
    if (!goes_wrong_on("write", descriptor))
        return syscall(SYS_write, descriptor, data, bytes);
    const ssize_t written = syscall(SYS_write, descriptor, data, (bytes + 1) / 2);
    return act() ? -1 : written;
}

int fsync(int descriptor) {
    return goes_wrong_on("fsync", descriptor) && act() ? -1 : (int)syscall(SYS_fsync, descriptor);
}

int flock(int descriptor, int operation) {
    return goes_wrong_on("flock", descriptor) && act()
               ? -1
               : (int)syscall(SYS_flock, descriptor, operation);
}

int fallocate(int descriptor, int mode, off_t offset, off_t bytes) {
    return goes_wrong_on("fallocate", descriptor) && act()
               ? -1
               : (int)syscall(SYS_fallocate, descriptor, mode, offset, bytes);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to) {
    return goes_wrong_in("rename", to_folder, to) && act()
               ? -1
               : (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0);
}

int unlinkat(int folder, const char *name, int flags) {
    return goes_wrong_in("unlink", folder, name) && act()
               ? -1
               : (int)syscall(SYS_unlinkat, folder, name, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
