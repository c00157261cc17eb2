/* A library for LD_PRELOAD that counts work, and writes the counts as JSON to the file that
 * COUNTS_FILE names when the process exits. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_long comparisons, entries, threads;

static int compare(const unsigned char *a, const unsigned char *b, size_t bytes, int stop) {
    comparisons++;
    for (size_t i = 0; i < bytes; i++)
        if (a[i] != b[i] || a[i] == stop)
            return a[i] - b[i];
    return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */

int memcmp(const void *a, const void *b, size_t bytes) {
    return compare(a, b, bytes, -1);
}

int strncmp(const char *a, const char *b, size_t bytes) {
    return compare((const unsigned char *)a, (const unsigned char *)b, bytes, '\0');
}

int strcmp(const char *a, const char *b) {
    return compare((const unsigned char *)a, (const unsigned char *)b, (size_t)-1, '\0');
}

typedef int (*entry_filter)(const struct dirent *);
typedef int (*entry_order)(const struct dirent **, const struct dirent **);

int scandirat(int folder, const char *path, struct dirent ***list, entry_filter filter,
              entry_order order) {
    int (*real)(int, const char *, struct dirent ***, entry_filter, entry_order);
    *(void **)&real = dlsym(RTLD_NEXT, "scandirat");
    const int count = real(folder, path, list, filter, order);
    entries += count > 0 ? count : 0;
    return count;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                   void *argument) {
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    threads++;
    return real(thread, attributes, work, argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Unlike getrusage's, this peak leaves out the process that started this one. */
static long peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    long kibibytes = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strstr(line, "VmHWM:") == line)
            kibibytes = strtol(line + strlen("VmHWM:"), NULL, 10);
    if (status)
        fclose(status);
    return 1024 * kibibytes;
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("COUNTS_FILE");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (!file)
        return;
    fprintf(
        file,
        "{\"comparisons\": %ld, \"folder entries\": %ld, \"threads\": %ld, \"peak bytes\": %ld}\n",
        comparisons, entries, threads, peak_bytes());
    fclose(file);
}
