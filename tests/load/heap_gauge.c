/* Preloaded, it keeps the bytes that the program has allocated in the file HEAP_GAUGE, as a size_t.
 * Resident memory hides a small leak, which first fills what the allocator has kept. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static int file;

static void *keep_writing(void *unused) {
    for (;;) {
        const struct mallinfo2 heap = mallinfo2();
        const size_t bytes = (size_t)heap.uordblks + (size_t)heap.hblkhd;
        if (pwrite(file, &bytes, sizeof bytes, 0) != sizeof bytes)
            return unused;
        usleep(5000);
    }
}

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("HEAP_GAUGE");
    pthread_t thread;
    if (!path || (file = open(path, O_WRONLY | O_CREAT, 0600)) < 0 ||
        pthread_create(&thread, NULL, keep_writing, NULL) != 0)
        abort();
}
