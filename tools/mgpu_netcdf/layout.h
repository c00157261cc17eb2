/* How the variables that a selection names make the rows and columns of one file. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_LAYOUT_H
#define MGPU_TOOLS_MGPU_NETCDF_LAYOUT_H

#include "tools/mgpu_netcdf/encoding.h"

/* A selected variable. Where it holds characters, its dimensions are those of its texts. */
typedef struct field {
    variable variable;
    encoding encoding;
    dimensions features; /* those of its dimensions that make columns, in their order */
    int64_t text_bytes;  /* of each of those texts */
    int side;
    int64_t first_column, columns;
} field;

/* Zeroed, it may be freed. */
typedef struct layout {
    field *fields; /* the inputs, and then the targets */
    int count;
    dimensions features; /* only their names count */
    dimensions rows;
    int64_t columns[NETCDF_SIDES];
} layout;

/* `as_arrays` is as in netcdf_survey_job. After a failure too, the layout must be freed. */
mgpu_status layout_make(const netcdf_file *file, const json_t *selection, bool as_arrays,
                        layout *l);
void layout_free(layout *l);

/* Whether any variable of the side has that dimension. */
bool layout_side_has(const layout *l, int side, const char *name);

#endif
