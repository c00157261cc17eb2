#include "host/core/options.h"

#include <string.h>

static size_t size_of(const void *options) {
    return *(const size_t *)options;
}

void mgpu_options_init(void *options, size_t size, const void *defaults) {
    if (!options || size < sizeof(size_t))
        return;
    memset(options, 0, size);
    memcpy(options, defaults, size < size_of(defaults) ? size : size_of(defaults));
    *(size_t *)options = size;
}

mgpu_status mgpu_options_read(void *full, const void *given, const char *type_name) {
    if (!given)
        return MGPU_OK;
    const size_t size = size_of(given), known = size_of(full);
    /* Any release's struct is whole words. Another size could end in the middle of a pointer. */
    MGPU_REQUIRE(size > sizeof(size_t) && size <= known && size % sizeof(size_t) == 0,
                 "%s has size %zu, and this library's has %zu: fill it with %s_init(&options, "
                 "sizeof options), and use headers no newer than the library",
                 type_name, size, known, type_name);
    memcpy(full, given, size);
    *(size_t *)full = known;
    return MGPU_OK;
}
