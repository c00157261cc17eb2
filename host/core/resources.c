/* Both versions of cgroups are read, as a machine may have either, or a controller in each. */
#include "host/core/resources.h"

#include <limits.h>
#include <mntent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/files.h"
#include "host/core/sizes.h"
#include "host/core/text.h"

static mgpu_allowance memory, cores;

/* The first two numbers in a file. Those that it lacks, as with "max", are 0. */
typedef struct numbers {
    int64_t first, second;
} numbers;

static numbers read_numbers(const char *folder, const char *name) {
    char path[2 * MGPU_PATH_BYTES], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return (numbers){0};
    const char *at = fgets(text, sizeof text, file) ? text : "";
    fclose(file);
    const int64_t first = mgpu_take_integer(&at);
    at += *at == ' ';
    return (numbers){first, mgpu_take_integer(&at)};
}

/* Of equal limits the outer one counts, as more processes share it. */
static void tighten(mgpu_allowance *allowance, int64_t amount, const char *folder) {
    struct stat info;
    if (amount > 0 && amount <= allowance->amount && stat(folder, &info) == 0)
        *allowance = (mgpu_allowance){amount, info.st_ino};
}

static int64_t cores_of(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? mgpu_ceil_div(quota, period) : 0;
}

static void read_limits(const char *folder) {
    tighten(&memory, read_numbers(folder, "memory.max").first, folder);
    tighten(&memory, read_numbers(folder, "memory.limit_in_bytes").first, folder);
    const numbers cpu = read_numbers(folder, "cpu.max");
    tighten(&cores, cores_of(cpu.first, cpu.second), folder);
    tighten(&cores,
            cores_of(read_numbers(folder, "cpu.cfs_quota_us").first,
                     read_numbers(folder, "cpu.cfs_period_us").first),
            folder);
}

/* The limits of a cgroup's ancestors hold too: Slurm puts them on the job, above its tasks. A
 * container may mount only the lower part of the path, so the longest tail that exists is taken. */
static void read_hierarchy(const char *mount, const char *cgroup) {
    char folder[MGPU_PATH_BYTES];
    for (const char *tail = cgroup;; tail = strchrnul(tail + 1, '/')) {
        snprintf(folder, sizeof folder, "%s%s", mount, tail);
        if (!*tail || mgpu_is_folder(folder))
            break;
    }
    for (char *end = folder + strlen(folder); end && end >= folder + strlen(mount);
         end = strrchr(folder, '/')) {
        *end = '\0';
        read_limits(folder);
    }
}

static bool lists(const char *list, const char *name) {
    return mgpu_is_one_of(mgpu_text_of(name), list);
}

/* `controllers` is empty for version 2. */
static bool is_mount_of(const struct mntent *mount, const char *controllers) {
    if (!*controllers)
        return strcmp(mount->mnt_type, "cgroup2") == 0;
    return strcmp(mount->mnt_type, "cgroup") == 0 &&
           ((lists(controllers, "memory") && lists(mount->mnt_opts, "memory")) ||
            (lists(controllers, "cpu") && lists(mount->mnt_opts, "cpu")));
}

/* `line` is "<number>:<controllers>:<path>". */
static void read_membership(char *line, FILE *mounts) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":"), *cgroup = strsep(&line, "\n");
    if (!controllers || !cgroup ||
        (*controllers && !lists(controllers, "memory") && !lists(controllers, "cpu")))
        return;
    rewind(mounts);
    char text[MGPU_PATH_BYTES];
    for (struct mntent mount; getmntent_r(mounts, &mount, text, sizeof text);)
        if (is_mount_of(&mount, controllers))
            read_hierarchy(mount.mnt_dir, cgroup);
}

static void read_allowances(void) {
    memory.amount = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    cores.amount = INT_MAX;
    FILE *memberships = fopen("/proc/self/cgroup", "re");
    FILE *mounts = fopen("/proc/self/mounts", "re");
    char line[MGPU_PATH_BYTES];
    while (memberships && mounts && fgets(line, sizeof line, memberships))
        read_membership(line, mounts);
    if (memberships)
        fclose(memberships);
    if (mounts)
        fclose(mounts);
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

mgpu_allowance mgpu_memory_allowance(void) {
    pthread_once(&once, read_allowances);
    return memory;
}

mgpu_allowance mgpu_core_allowance(void) {
    pthread_once(&once, read_allowances);
    return cores;
}

bool mgpu_switch_is_on(const char *name) {
    const char *value = getenv(name);
    return value && *value && strcmp(value, "0") != 0;
}
