/* Which lines of a delimited text are its rows, and which its header. */
#ifndef MGPU_TOOLS_DATAFILES_CSV_LAYOUT_H
#define MGPU_TOOLS_DATAFILES_CSV_LAYOUT_H

#include "host/formats/json.h"
#include "tools/datafiles/csv_shape.h"

enum { MGPU_CSV_LAYOUT_LINES = 1024 }; /* the rows must start within them */

typedef enum mgpu_csv_kind {
    MGPU_CSV_COMMENT,
    MGPU_CSV_DIVIDER, /* a setting with '=', a zone line, or a rule such as ----- */
    MGPU_CSV_TEXT,
    MGPU_CSV_MAYBE_ROW, /* where it touches the rows, it is a damaged one */
    MGPU_CSV_DATA       /* it has no stray word; or starts with a number, and has mostly numbers */
} mgpu_csv_kind;

typedef struct mgpu_csv_line {
    const char *start, *end;
    mgpu_text first;
    mgpu_csv_kind kind;
    int64_t cells, numbers; /* only the columns of numbers count for the second */
    bool fits;              /* it has a cell for each column */
    bool may_be_prose; /* blanks set its cells apart, or follow its separator but not the rows' */
} mgpu_csv_line;

/* `record` is the line as it was cut from `start`, and is not blank. */
mgpu_csv_line mgpu_csv_classify(const mgpu_csv_shape *shape, const char *start,
                                const mgpu_csv_record *record);

typedef enum mgpu_csv_naming {
    MGPU_CSV_NO_NAMES,
    MGPU_CSV_MAYBE_NAMES,
    MGPU_CSV_DECLARED_NAMES /* after FIELDS or VARIABLES */
} mgpu_csv_naming;

/* Cuts a line into `record` as a header, if it has a name for each column. */
mgpu_csv_naming mgpu_csv_cut_names(const mgpu_csv_shape *shape, const char *start,
                                   mgpu_csv_record *record);

/* The cells that are no numbers, and whose mgpu_column_key is in the object `keys`. */
int64_t mgpu_csv_count_known(const mgpu_csv_record *record, const json_t *keys);

typedef struct mgpu_csv_layout {
    const char *header; /* NULL if there is none */
    const char *rival;  /* if not NULL, there is none because this line is as likely as another */
    bool has_row_names; /* in a first column, for which the header has no cell */
    const char *rows;
    bool has_title, title_has_numbers; /* text above the rows, which is passed over */
} mgpu_csv_layout;

/* `text` has at most those lines. `known` is as for mgpu_csv_open, and `scratch` needs its cells. A
 * row that is damaged is left among the rows, to be refused there. */
mgpu_csv_layout mgpu_csv_layout_find(const mgpu_csv_shape *shape, const char *text,
                                     const json_t *known, mgpu_csv_record *scratch);

#endif
