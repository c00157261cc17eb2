#include "host/device/cuda/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "host/core/error.h"

void *mgpu_library_open(const char *first, const char *second) {
    const int flags = RTLD_NOW | RTLD_LOCAL;
    void *library = dlopen(first, flags);
    if (library)
        return library;
    char why[160];
    snprintf(why, sizeof why, "%s", dlerror());
    library = dlopen(second, flags);
    if (!library)
        mgpu_set_error("%s", why);
    return library;
}

const char *mgpu_library_find(void *library, const mgpu_library_function *functions) {
    for (const mgpu_library_function *f = functions; f->name; f++) {
        void *address = dlsym(library, f->name);
        if (!address)
            return f->name;
        memcpy(f->pointer, &address, sizeof address);
    }
    return NULL;
}
