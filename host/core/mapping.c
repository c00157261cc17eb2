#include "host/core/mapping.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/resources.h"

struct mgpu_mapping {
    mgpu_path path;
    int descriptor;
    struct timespec written;
    int64_t bytes;
    void *data;
};

/* What is read ahead of a shuffled row would be dropped again before its turn came. */
void mgpu_mapping_expect_scan(const mgpu_mapping *m, bool scan) {
    if (m && m->bytes > mgpu_memory_allowance().amount)
        (void)madvise(m->data, (size_t)m->bytes, scan ? MADV_SEQUENTIAL : MADV_RANDOM);
}

static mgpu_status map(mgpu_mapping *m, const mgpu_file *file) {
    MGPU_TRY(mgpu_path_format(&m->path, "%s", file->path));
    struct stat info;
    m->descriptor = fcntl(fileno(file->stream), F_DUPFD_CLOEXEC, 0);
    if (m->descriptor < 0 || fstat(m->descriptor, &info) != 0)
        return mgpu_refused("map", file->path);
    m->written = info.st_mtim;
    m->data = mmap(NULL, (size_t)m->bytes, PROT_READ, MAP_SHARED, m->descriptor, 0);
    if (m->data == MAP_FAILED)
        return mgpu_refused("map", file->path);
    mgpu_mapping_expect_scan(m, false);
    return mgpu_mapping_check(m);
}

mgpu_status mgpu_mapping_open(const mgpu_file *file, mgpu_mapping **mapping) {
    mgpu_mapping *m = malloc(sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY(file->path);
    *m = (mgpu_mapping){.descriptor = -1, .bytes = file->bytes, .data = MAP_FAILED};
    const mgpu_status status = map(m, file);
    if (status == MGPU_OK)
        *mapping = m;
    else
        mgpu_mapping_close(m);
    return status;
}

void mgpu_mapping_close(mgpu_mapping *m) {
    if (m && m->data != MAP_FAILED)
        munmap(m->data, (size_t)m->bytes);
    if (m && m->descriptor >= 0)
        close(m->descriptor);
    free(m);
}

void *mgpu_mapping_data(const mgpu_mapping *m) {
    return m->data;
}

const char *mgpu_mapping_path(const mgpu_mapping *m) {
    return m->path.text;
}

mgpu_status mgpu_mapping_check(const mgpu_mapping *m) {
    if (!m)
        return MGPU_OK;
    struct stat info;
    if (fstat(m->descriptor, &info) != 0)
        return mgpu_refused("go on reading", m->path.text);
    if (info.st_size == m->bytes && info.st_mtim.tv_sec == m->written.tv_sec &&
        info.st_mtim.tv_nsec == m->written.tv_nsec)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "%s was %s while it was in use; restore it, and run the command again",
                     m->path.text, info.st_size < m->bytes ? "cut short" : "written to");
}
