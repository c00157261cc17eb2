/* What the first lines of a delimited text show: its separator, its header, and where rows start.
 */
#ifndef MGPU_HOST_FORMATS_CSV_LAYOUT_H
#define MGPU_HOST_FORMATS_CSV_LAYOUT_H

#include "host/formats/csv_record.h"
#include "host/formats/json.h"

enum { MGPU_CSV_LAYOUT_LINES = 256 }; /* are enough to tell */

typedef struct mgpu_csv_layout {
    char separator;
    bool is_ambiguous; /* its commas could as well separate the cells as be decimal */
    int64_t width;
    const char *header; /* NULL if there is none */
    const char *rows;
    bool has_title;         /* text above the table, which is passed over */
    bool title_has_numbers; /* and so just might be a damaged row */
} mgpu_csv_layout;

/* `known` is an object whose keys are names, in lower case, that only a header would hold.
 * `scratch` needs its cells. A row that is damaged is left among the rows, to be refused there. */
mgpu_csv_layout mgpu_csv_layout_find(const char *text, const json_t *known,
                                     mgpu_csv_record *scratch);

#endif
