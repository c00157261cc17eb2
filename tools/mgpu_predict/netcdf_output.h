/* Predictions as variables of a NetCDF file, on the dimensions and coordinates of the input. Rows
 * are collected as they come, and written at the end, in the order of the file. */
#ifndef MGPU_TOOLS_PREDICT_NETCDF_OUTPUT_H
#define MGPU_TOOLS_PREDICT_NETCDF_OUTPUT_H

#include "tools/datafiles/load.h"
#include "tools/datafiles/row_store.h"

/* Makes the staged file NetCDF. The `grid` is the caller's reference. */
mgpu_status netcdf_grid_write(const mgpu_staged_file *file, const mgpu_data *data,
                              const mgpu_schema *schema, json_t **grid);

/* Zeroed, it holds nothing. */
typedef struct netcdf_array {
    json_t *variables; /* see netcdf_write_job */
    mgpu_array whole;  /* [rows, columns], with NaN for a missing value */
    bool as_integers;
    mgpu_row_store store; /* for the caller to add those rows to */
} netcdf_array;

/* `whole` is [rows, outputs] or [rows, members, outputs]. If `names` is the schema's list of
 * targets, the outputs become the variables that the model was trained on. Else there is one for
 * each name, or for classes or no names just one, called `stem`. Each then gets the `suffix`. */
mgpu_status netcdf_array_of_outputs(netcdf_array *a, const mgpu_array *whole,
                                    const mgpu_schema *schema, const json_t *names,
                                    const char *stem, const char *suffix);

/* An F64 for each row: the class if they are `numbers`, and else its place in the schema's list. */
mgpu_status netcdf_array_of_classes(netcdf_array *a, int64_t rows, const mgpu_schema *schema,
                                    bool numbers);

/* A file takes any number of arrays. */
mgpu_status netcdf_array_write(netcdf_array *a, const mgpu_staged_file *file, const json_t *grid);
void netcdf_array_free(netcdf_array *a);

#endif
