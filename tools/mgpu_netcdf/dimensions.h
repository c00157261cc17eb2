#ifndef MGPU_TOOLS_MGPU_NETCDF_DIMENSIONS_H
#define MGPU_TOOLS_MGPU_NETCDF_DIMENSIONS_H

#include <netcdf.h>

#include "host/core/error.h"
#include "host/core/limits.h"
#include "host/core/sizes.h"
#include "host/core/text.h"
#include "host/formats/json.h"

typedef struct dimension {
    char name[NC_MAX_NAME + 1];
    int64_t size;
    bool is_unlimited;
} dimension;

/* The first changes most slowly. */
typedef struct dimensions {
    int count;
    dimension list[MGPU_MAX_RANK];
} dimensions;

/* libnetcdf invents one for each length in a group of a plain HDF5 file. */
static inline bool dimension_is_unnamed(const dimension *d) {
    return mgpu_starts_with(d->name, "phony_dim_");
}

static inline dimension dimension_called(const char *name, int64_t size) {
    dimension d = {.size = size};
    snprintf(d.name, sizeof d.name, "%.*s", NC_MAX_NAME, name ? name : "");
    return d;
}

/* -1 if there is none of that name. */
static inline int dimensions_find(const dimensions *d, const char *name) {
    for (int i = 0; name && i < d->count; i++)
        if (strcmp(d->list[i].name, name) == 0)
            return i;
    return -1;
}

static inline bool dimensions_have(const dimensions *d, const char *name) {
    return dimensions_find(d, name) >= 0;
}

/* Unless it is there already. */
static inline mgpu_status dimensions_add(dimensions *d, dimension added) {
    if (dimensions_have(d, added.name))
        return MGPU_OK;
    MGPU_REQUIRE(d->count < MGPU_MAX_RANK, "the variables have over %d dimensions; name fewer",
                 MGPU_MAX_RANK);
    d->list[d->count++] = added;
    return MGPU_OK;
}

/* The product of the sizes from the `first` on. */
static inline int64_t dimensions_product(const dimensions *d, int first) {
    int64_t product = 1;
    for (int i = first; i < d->count; i++)
        product = mgpu_size_mul(product, d->list[i].size);
    return product;
}

/* The caller's reference. */
static inline json_t *dimensions_names(const dimensions *d) {
    json_t *names = json_array();
    for (int i = 0; i < d->count; i++)
        json_array_append_new(names, mgpu_json_text(d->list[i].name));
    return names;
}

#endif
