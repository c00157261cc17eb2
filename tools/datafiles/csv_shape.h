/* The separator of a delimited text, and the shape of its rows. */
#ifndef MGPU_TOOLS_DATAFILES_CSV_SHAPE_H
#define MGPU_TOOLS_DATAFILES_CSV_SHAPE_H

#include "tools/datafiles/csv_record.h"

enum { MGPU_CSV_CLASSIFIED_COLUMNS = 1024 };

typedef struct mgpu_csv_shape {
    char separator;
    bool is_spaced;              /* a space follows the separator */
    bool is_ambiguous;           /* its commas could as well separate the cells as be decimal */
    int64_t width, padded_width; /* without the empty cells at the end of a row, and with */
    bool has_text[MGPU_CSV_CLASSIFIED_COLUMNS]; /* the others are the columns of numbers */
} mgpu_csv_shape;

/* From the block of lines with equally many cells that holds the most numbers. `scratch` needs its
 * cells. */
mgpu_csv_shape mgpu_csv_shape_find(const char *text, mgpu_csv_record *scratch);

#endif
