/* A layout as a selection (see plugin.h), and whether two selections mean the same. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_SELECTION_H
#define MGPU_TOOLS_MGPU_NETCDF_SELECTION_H

#include "tools/mgpu_netcdf/layout.h"

/* The caller's reference, after a failure too. */
mgpu_status selection_of(const layout *l, json_t **selection);

/* The sign of the steps of the dimension's coordinate near that variable; 0 if it has none. Models
 * differ in whether their levels count from the top or from the ground. */
mgpu_status selection_direction(const variable *user, const dimension *d, int *direction);

/* Requires that the variables, in their order, have the features and units of the `other`'s. That
 * is of `other_path`, a file to join, whose variables must have the same dimensions too; or with
 * NULL, of a model. */
mgpu_status selection_require_like(const json_t *selection, const char *path, const json_t *other,
                                   const char *other_path);

#endif
