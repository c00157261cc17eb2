/* Copying an input's coordinates to the root of an output. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_COORDINATES_H
#define MGPU_TOOLS_MGPU_NETCDF_COORDINATES_H

#include "tools/mgpu_netcdf/variable.h"

/* Where a file lies among those that the output joins. */
typedef struct joint {
    dimension along; /* with its size in the output */
    bool is_new;     /* no input has it: it counts the files, and scalars get it */
    int64_t start;   /* of this file along it */
} joint;

/* With its attributes. */
mgpu_status coordinate_define(const variable *from, const netcdf_file *output, const joint *j);

/* One that does not lie along the joint must be the same in each file but the first. */
mgpu_status coordinate_copy(const variable *from, const netcdf_file *output, const joint *j,
                            bool is_first);

mgpu_status coordinates_compare(const variable *a, const variable *b, bool *are_equal);

/* The failure for files that cannot be joined, since `what` of this one differs. */
mgpu_status coordinates_refuse(const netcdf_file *file, const char *what);

#endif
