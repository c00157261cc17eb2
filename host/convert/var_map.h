/* The user's own pairing of a model's parameters with a checkpoint's names. */
#ifndef MGPU_HOST_CONVERT_VAR_MAP_H
#define MGPU_HOST_CONVERT_VAR_MAP_H

#include "host/core/text.h"
#include "host/network/parameters.h"

/* The parameter's name is a scope that the map calls `theirs`, and then `rest`. */
typedef struct mgpu_renaming {
    char *theirs;     /* NULL if no pair covers the parameter */
    const char *rest; /* "", or from a '/' on; it points into the parameter's name */
} mgpu_renaming;

/* `map` is as in mgpu_warm_start_options, and may be NULL. `renamings` is zeroed and has a place
 * for each parameter; free each `theirs`, after a failure too. */
mgpu_status mgpu_var_map_read(const char *map, const mgpu_parameters *parameters,
                              mgpu_renaming *renamings);

#endif
