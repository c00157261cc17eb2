/* Numbers in a table that are seldom meant as data. */
#ifndef MGPU_TOOLS_DATAFILES_TABLE_CHECKS_H
#define MGPU_TOOLS_DATAFILES_TABLE_CHECKS_H

#include "host/formats/array.h"

/* Whether the first row rises or falls along its inputs, far from the rows below, as a header of
 * wavelengths would. */
bool mgpu_first_row_seems_header(const mgpu_array *inputs, const mgpu_array *targets);

/* Whether it has whole numbers that rise or fall by equal steps, or with few gaps. */
bool mgpu_column_counts_rows(const mgpu_array *array, int64_t column);

#endif
