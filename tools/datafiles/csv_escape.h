/* Names in CSV files that stay text in a spreadsheet.
 *
 * Quotes do not stop one from running =1+1, or from turning 007 into 7 and 1-2 into a date. An
 * apostrophe in front does, so such a name is marked with one. A plain whole number is not. */
#ifndef MGPU_TOOLS_DATAFILES_CSV_ESCAPE_H
#define MGPU_TOOLS_DATAFILES_CSV_ESCAPE_H

#include "host/core/buffer.h"

/* Adds the name as one cell: marked, and in quotes, where it needs that. */
void mgpu_spreadsheet_add_name(mgpu_buffer *text, const char *name);

/* Whether a cell's first character is that mark, and so no part of its name. */
bool mgpu_spreadsheet_is_marked(const char *cell);

/* Digits with no leading zero, and perhaps a minus, that a double holds exactly. */
bool mgpu_is_plain_integer(const char *text);

#endif
