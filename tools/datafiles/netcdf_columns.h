/* Between the options and schemas, which speak of columns, and a selection of NetCDF variables (see
 * tools/mgpu_netcdf/plugin.h). */
#ifndef MGPU_TOOLS_DATAFILES_NETCDF_COLUMNS_H
#define MGPU_TOOLS_DATAFILES_NETCDF_COLUMNS_H

#include "tools/datafiles/column_choice.h"

/* What the user names, and else what the schema does. The caller's reference, after a failure too.
 */
mgpu_status mgpu_netcdf_wanted(const mgpu_column_choice *choice, json_t **selection);

/* Of one side's list of variables, or of one of those. Both stop at MGPU_SIZE_OVERFLOW, and give 0
 * for a size that is not positive. */
int64_t mgpu_netcdf_columns(const json_t *variables);
int64_t mgpu_netcdf_variable_columns(const json_t *variable);

/* The variable that has the column. */
const char *mgpu_netcdf_variable_at(const json_t *variables, int64_t column);

/* Keeps the selection, and describes the columns as those of a table: "ps", "T_0", "T_1", ... */
mgpu_status mgpu_netcdf_record(const json_t *selection, mgpu_schema *schema);

#endif
