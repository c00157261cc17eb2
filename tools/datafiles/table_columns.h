/* Which columns of a table are a model's inputs, and which its targets. */
#ifndef MGPU_TOOLS_DATAFILES_TABLE_COLUMNS_H
#define MGPU_TOOLS_DATAFILES_TABLE_COLUMNS_H

#include "tools/datafiles/column_choice.h"
#include "tools/datafiles/csv.h"

/* Columns count from 0. */
typedef struct mgpu_column_list {
    int64_t *columns;
    int64_t count;
} mgpu_column_list;

typedef struct mgpu_column_roles {
    mgpu_column_list features, targets, ignored;
    bool *taken; /* for each column, whether it is on a list */
} mgpu_column_roles;

/* The names that the choice looks for, as mgpu_csv_open takes them; NULL when out of memory. */
json_t *mgpu_column_choice_names(const mgpu_column_choice *choice);

/* After a failure too, the roles must be freed. */
mgpu_status mgpu_column_roles_find(const mgpu_csv_table *table, const mgpu_column_choice *choice,
                                   const mgpu_logger *logger, mgpu_column_roles *roles);
void mgpu_column_roles_free(mgpu_column_roles *roles);

/* Sets the schema's lists of columns. */
mgpu_status mgpu_column_roles_record(const mgpu_column_roles *roles, const mgpu_csv_table *table,
                                     mgpu_schema *schema);

#endif
