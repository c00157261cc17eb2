#include "tools/datafiles/pattern.h"

#include <glob.h>
#include <unistd.h>

#include "host/core/text.h"

#define DIGITS "0123456789"

bool mgpu_is_pattern(const char *path) {
    return strpbrk(path, "*?[") && access(path, F_OK) != 0;
}

/* Not strverscmp, which takes 010 for a fraction, and puts it before 9. */
static int compare_naturally(const char *a, const char *b) {
    while (*a && *b) {
        if (!strchr(DIGITS, *a) || !strchr(DIGITS, *b)) {
            if (*a != *b)
                break;
            a++, b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t length = strspn(a, DIGITS), other = strspn(b, DIGITS);
        const int order = length == other ? memcmp(a, b, length) : length < other ? -1 : 1;
        if (order != 0)
            return order;
        a += length, b += length;
    }
    return (unsigned char)*a - (unsigned char)*b;
}

static int by_natural_order(const void *first, const void *second) {
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    const int order = compare_naturally(a, b);
    return order != 0 ? order : strcmp(a, b);
}

static mgpu_status copy_sorted(const char *const *names, size_t count, mgpu_listing *paths) {
    if (!(paths->names = calloc(count, sizeof *paths->names)))
        return MGPU_OUT_OF_MEMORY(*names);
    for (; (size_t)paths->count < count; paths->count++)
        if (!(paths->names[paths->count] = strdup(names[paths->count])))
            return MGPU_OUT_OF_MEMORY(*names);
    qsort(paths->names, count, sizeof *paths->names, by_natural_order);
    return MGPU_OK;
}

/* To pass over a folder that cannot be read would lose its rows. */
static int stops_search(const char *folder, int error) {
    (void)error;
    return mgpu_is_folder(folder);
}

mgpu_status mgpu_pattern_list(const char *path, mgpu_listing *paths) {
    *paths = (mgpu_listing){0};
    MGPU_REQUIRE(!strstr(path, "://") || access(path, F_OK) == 0,
                 "%s is a URL, and mgpu opens only local files; download it, and give its path",
                 path);
    if (!mgpu_is_pattern(path))
        return copy_sorted(&path, 1, paths);
    glob_t found = {0};
    const int outcome = glob(path, GLOB_NOSORT | GLOB_TILDE, stops_search, &found);
    const mgpu_status status =
        outcome == 0 ? copy_sorted((const char *const *)found.gl_pathv, found.gl_pathc, paths)
        : outcome == GLOB_NOMATCH
            ? MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "no file matches '%s'; check the pattern", path)
            : mgpu_refused("list the files of", path);
    globfree(&found);
    return status;
}

bool mgpu_pattern_includes(const char *pattern, const char *file) {
    mgpu_listing paths;
    bool includes = false;
    if (mgpu_pattern_list(pattern, &paths) == MGPU_OK)
        for (int i = 0; !includes && i < paths.count; i++)
            includes = mgpu_is_same_file(paths.names[i], file);
    mgpu_listing_free(&paths);
    return includes;
}
