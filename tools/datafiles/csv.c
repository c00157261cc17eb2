#include "tools/datafiles/csv.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/formats/column_name.h"
#include "host/formats/text_file.h"
#include "tools/datafiles/csv_escape.h"
#include "tools/datafiles/csv_layout.h"
#include "tools/datafiles/decimal.h"

enum { QUOTED_BYTES = 60 }; /* of a cell, in a message */
enum { TOP_BYTES = 1 << 16 };

typedef struct place {
    int64_t line, column; /* line 0: nowhere */
} place;

struct mgpu_csv {
    mgpu_csv_table table;
    mgpu_csv_shape shape;
    int64_t probes[2]; /* the first and the last column of numbers */
    const mgpu_logger *logger;
    json_t *keys;      /* of the names */
    mgpu_buffer top;   /* the last lines above the first row, with a line end before them */
    int64_t text_line; /* the first since the last row or header that is neither; 0: none */
    mgpu_text_stream *stream;
    bool ended;
    mgpu_buffer text, cells, cell;
    size_t at; /* in `text`, where the next record starts */
    int64_t next_line;
    mgpu_csv_record record;
    json_t *vector_classes;         /* for it */
    place first_point, first_comma; /* as decimal marks */
    bool commas_are_decimal;        /* some number shows that they do not set thousands apart */
};

#define REFUSE(csv, where, format, ...)                                                            \
    MGPU_FAIL(MGPU_ERROR_DATA, "%s, line %" PRId64 ", column %" PRId64 format, (csv)->table.path,  \
              (where).line, (where).column + 1, __VA_ARGS__)

/* ---- Records ---- */

static int64_t count_lines(const char *text, const char *end) {
    int64_t lines = 0;
    for (; (text = memchr(text, '\n', (size_t)(end - text))); text++)
        lines++;
    return lines;
}

static mgpu_status read_piece(mgpu_csv *c) {
    MGPU_TRY(mgpu_text_stream_read(c->stream, &c->text, &c->ended));
    if (c->ended) {
        mgpu_buffer_add(&c->text, "\n", 2); /* which the last line may lack */
        c->text.bytes--;
    }
    const int64_t cells = mgpu_min((int64_t)c->text.bytes + 1, MGPU_MAX_COLUMNS);
    c->cells.bytes = 0;
    c->record.cells = mgpu_buffer_grow(&c->cells, (size_t)cells * sizeof(mgpu_text));
    return c->text.failed || c->cells.failed ? MGPU_OUT_OF_MEMORY(c->table.path) : MGPU_OK;
}

/* Doubles what is left, so that a long record is not cut again for every piece. */
static mgpu_status read_more(mgpu_csv *c) {
    const size_t left = c->text.bytes - c->at;
    memmove(c->text.data, c->text.data + c->at, left);
    c->text.bytes = left;
    c->at = 0;
    do
        MGPU_TRY(read_piece(c));
    while (!c->ended && c->text.bytes < 2 * left && c->text.bytes <= MGPU_MAX_ROW_BYTES);
    return MGPU_OK;
}

static mgpu_status check_unfinished_record(const mgpu_csv *c) {
    const mgpu_csv_record *r = &c->record;
    const place where = {c->next_line, r->count - 1};
    if (r->count == MGPU_MAX_COLUMNS)
        return REFUSE(c, where, ": a table may have %d columns; save it as .npy", MGPU_MAX_COLUMNS);
    if (r->end - (c->text.data + c->at) > MGPU_MAX_ROW_BYTES)
        return REFUSE(c, where, ": a row may have %d MiB; look for a quote that is not closed",
                      MGPU_MAX_ROW_BYTES >> 20);
    if (r->end < c->text.data + c->text.bytes)
        return REFUSE(c, where, ": %s",
                      "a zero byte is not text; give CSV in UTF-8, .npz, .npy or IDX");
    if (c->ended)
        return REFUSE(c, where, ": %s", "the quote that opens this cell is never closed");
    return MGPU_OK;
}

static mgpu_status check_width(const mgpu_csv *c) {
    const mgpu_csv_record *r = &c->record;
    const int64_t width = c->table.width, cells = r->count < width ? r->count : r->filled;
    if (r->count >= width && r->filled <= width)
        return MGPU_OK;
    const place where = {c->table.line, mgpu_min(cells, width)};
    return REFUSE(c, where, ": the row has %" PRId64 " cell%s, but %s %" PRId64 "; correct it",
                  cells, cells == 1 ? "" : "s",
                  c->table.names ? "the header has" : "the others have", width);
}

/* pandas's 0,1,2 could be a row, but hardly among numbers with points. */
static bool is_header_again(const mgpu_csv *c) {
    bool same = c->table.names && c->record.filled == c->table.width, has_word = false;
    for (int64_t i = 0; same && i < c->table.width; i++) {
        const char *name = json_string_value(json_array_get(c->table.names, (size_t)i));
        same = mgpu_text_equal(c->record.cells[i], mgpu_text_of(name));
        has_word |= same && !mgpu_is_number_or_missing(c->record.cells[i]);
    }
    return same && (has_word || c->first_point.line);
}

/* Up to its first number, so that "Block 2" repeats "Block 1". */
static bool repeats_top(const mgpu_csv *c, const mgpu_csv_line *l) {
    const char *end = l->start + 1;
    while (end < l->end && !(end[-1] == ' ' && *end >= '0' && *end <= '9'))
        end++;
    const char *found =
        memmem(c->top.data + 1, c->top.bytes - 1, l->start, (size_t)(end - l->start));
    return found && found[-1] == '\n';
}

/* A damaged one too. Other text is noted, since only the header again may lead back to rows. */
static bool is_row(mgpu_csv *c, const char *start) {
    mgpu_csv_record *r = &c->record;
    const mgpu_csv_line l = mgpu_csv_classify(&c->shape, start, r);
    const mgpu_csv_naming naming = mgpu_csv_cut_names(&c->shape, start, r);
    if (naming && is_header_again(c)) {
        c->text_line = 0;
        return false;
    }
    const bool renames =
        naming && c->keys &&
        (naming == MGPU_CSV_DECLARED_NAMES || 2 * mgpu_csv_count_known(r, c->keys) > r->filled);
    const bool may_be_row = l.kind == MGPU_CSV_DATA || (l.kind == MGPU_CSV_MAYBE_ROW && l.fits);
    if ((l.kind < MGPU_CSV_TEXT && !renames) || (!may_be_row && repeats_top(c, &l)))
        return false;
    const bool is_tabular = l.cells >= c->table.width && !l.may_be_prose && l.fits && !renames;
    if (l.kind == MGPU_CSV_DATA || (!c->text_line && (l.kind == MGPU_CSV_MAYBE_ROW || is_tabular)))
        return mgpu_csv_record_cut(start, c->shape.separator, r);
    c->text_line = c->text_line ? c->text_line : c->table.line;
    return false;
}

/* Most lines need no closer look. */
static bool is_plain_row(const mgpu_csv *c, const char *start) {
    const mgpu_text *cells = c->record.cells;
    mgpu_decimal number;
    return c->record.filled == c->table.width && !mgpu_csv_marks(start) && !is_header_again(c) &&
           mgpu_decimal_parse(cells[c->probes[0]], &number) &&
           mgpu_decimal_parse(cells[c->probes[1]], &number);
}

mgpu_status mgpu_csv_next(mgpu_csv *c, bool *found) {
    *found = false;
    while (!*found && (!c->ended || c->at < c->text.bytes)) {
        const char *start = c->text.data + c->at;
        if (!mgpu_csv_record_cut(start, c->shape.separator, &c->record)) {
            MGPU_TRY(check_unfinished_record(c));
            MGPU_TRY(read_more(c));
            continue;
        }
        c->at = (size_t)(c->record.end - c->text.data);
        c->table.line = c->next_line;
        c->next_line += c->record.lines;
        *found = c->record.filled > 0 && (is_plain_row(c, start) || is_row(c, start));
    }
    if (*found && c->text_line)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s, line %" PRId64 ": this stands between rows, but is neither a row nor "
                         "the same header again; correct it, delete it, or split the file there",
                         c->table.path, c->text_line);
    if (*found)
        return check_width(c);
    if (c->text_line)
        mgpu_log(c->logger, MGPU_LOG_INFO, "%s: the text from line %" PRId64 " on is passed over",
                 c->table.path, c->text_line);
    if (c->first_comma.line && !c->commas_are_decimal)
        return REFUSE(c, c->first_comma, ": %s",
                      "the comma in this number may be decimal or set thousands apart; save the "
                      "file with decimal points, and no marks for thousands");
    return MGPU_OK;
}

/* ---- Cells ---- */

mgpu_csv_place mgpu_csv_column_text(const mgpu_csv_table *table, int64_t column) {
    const char *name = json_string_value(json_array_get(table->names, (size_t)column));
    mgpu_csv_place result;
    const int length = sprintf(result.text, "column %" PRId64, column + 1);
    if (name && *name)
        sprintf(result.text + length, " (%.*s)", QUOTED_BYTES, name);
    return result;
}

static mgpu_status refuse_cell(const mgpu_csv *c, int64_t column, const char *fault) {
    const mgpu_text cell = c->record.cells[column];
    char text[QUOTED_BYTES + 4] = "the cell";
    if (cell.length > 0)
        sprintf(text, "'%.*s'", (int)mgpu_min((int64_t)cell.length, QUOTED_BYTES), cell.start);
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s, line %" PRId64 ", %s: %s %s", c->table.path,
                     c->table.line, mgpu_csv_column_text(&c->table, column).text, text, fault);
}

static mgpu_status refuse_missing(const mgpu_csv *c, int64_t column) {
    return refuse_cell(
        c, column,
        c->record.cells[column].length
            ? "is not a number, but a missing value; correct it, or give --drop-missing"
            : "is empty; fill it, or give --drop-missing");
}

bool mgpu_csv_any_missing(const mgpu_csv *c, const int64_t *columns, int64_t count,
                          const char *words) {
    for (int64_t i = 0; i < count; i++) {
        const mgpu_text cell = c->record.cells[columns[i]];
        mgpu_decimal number;
        if (!mgpu_decimal_parse(cell, &number) &&
            (mgpu_is_missing(cell) || mgpu_is_one_of(cell, words)))
            return true;
    }
    return false;
}

/* With both marks in a file, one of them sets thousands apart, and 1.234 would be misread. */
static mgpu_status note_mark(mgpu_csv *c, int64_t column, const mgpu_decimal *number) {
    const bool comma = number->mark == ',';
    place *first = comma ? &c->first_comma : &c->first_point;
    const place *other = comma ? &c->first_point : &c->first_comma;
    if (!first->line)
        *first = (place){c->table.line, column};
    if (comma && (!number->grouped || c->shape.separator == ';'))
        c->commas_are_decimal = true;
    if (!other->line)
        return MGPU_OK;
    char fault[200];
    snprintf(fault, sizeof fault,
             "has a %s, but the number in line %" PRId64 ", column %" PRId64
             " has a %s; use one decimal mark, and none for thousands",
             comma ? "comma" : "point", other->line, other->column + 1, comma ? "point" : "comma");
    return refuse_cell(c, column, fault);
}

mgpu_status mgpu_csv_numbers(mgpu_csv *c, const int64_t *columns, int64_t count, double *values) {
    for (int64_t i = 0; i < count; i++) {
        mgpu_decimal number;
        const mgpu_text cell = c->record.cells[columns[i]];
        if (!mgpu_decimal_parse(cell, &number))
            return mgpu_is_missing(cell)
                       ? refuse_missing(c, columns[i])
                       : refuse_cell(
                             c, columns[i],
                             "is not a number such as -1234.5; correct it, drop the row, or "
                             "ignore the column");
        if (!(fabs(number.value) <= FLT_MAX))
            return refuse_cell(c, columns[i], "is too large for a 32-bit float; scale the column");
        if (number.mark)
            MGPU_TRY(note_mark(c, columns[i], &number));
        values[i] = number.value;
    }
    return MGPU_OK;
}

/* NULL when out of memory. */
static const char *text_of(mgpu_csv *c, int64_t column, bool *is_marked) {
    const mgpu_text cell = c->record.cells[column];
    c->cell.bytes = 0;
    char *text = mgpu_buffer_grow(&c->cell, cell.length + 1), *to = text;
    if (!text)
        return NULL;
    for (size_t i = 0; i < cell.length; i++) {
        *to++ = cell.start[i];
        i += cell.start[i] == '"' && cell.start[i + 1] == '"';
    }
    *to = '\0';
    *is_marked = mgpu_spreadsheet_is_marked(text);
    return text + *is_marked;
}

mgpu_status mgpu_csv_text(mgpu_csv *c, int64_t column, const char **text, bool *is_marked) {
    const mgpu_text cell = c->record.cells[column];
    if (cell.length == 0 || mgpu_is_failed_number(cell))
        return refuse_missing(c, column);
    if (!(*text = text_of(c, column, is_marked)))
        return MGPU_OUT_OF_MEMORY(c->table.path);
    if (mgpu_csv_is_vector(*text) && strchr(*text, '.') &&
        !mgpu_csv_starts_with_class(&c->record, *text))
        return refuse_cell(c, column, "is a vector in one cell; give each number a column");
    return MGPU_OK;
}

/* ---- The start ---- */

static mgpu_status read_names(mgpu_csv *c, const mgpu_csv_layout *layout) {
    const bool has_row_names = layout->has_row_names;
    if (has_row_names || !mgpu_csv_cut_names(&c->shape, layout->header, &c->record))
        mgpu_csv_record_cut(layout->header, c->shape.separator, &c->record);
    c->table.width = c->shape.width = c->record.filled + has_row_names;
    c->table.names = has_row_names ? json_pack("[s]", "") : json_array();
    for (int64_t column = 0; column < c->record.filled; column++) {
        bool is_marked;
        const char *name = text_of(c, column, &is_marked);
        if (!name || json_array_append_new(c->table.names, mgpu_json_text(name)) != 0)
            return MGPU_OUT_OF_MEMORY(c->table.path);
    }
    c->keys = mgpu_column_keys(c->table.names);
    return c->keys ? MGPU_OK : MGPU_OUT_OF_MEMORY(c->table.path);
}

/* From the first whole lines alone, so that it does not depend on how much has been read. */
static mgpu_csv_layout find_layout(mgpu_csv *c, const json_t *known) {
    char *rest = c->text.data, *end;
    for (int i = 0; i < MGPU_CSV_LAYOUT_LINES && (end = strchr(rest, '\n')); i++)
        rest = end + 1;
    const char hidden = *rest;
    *rest = '\0';
    c->shape = mgpu_csv_shape_find(c->text.data, &c->record);
    const mgpu_csv_layout layout = mgpu_csv_layout_find(&c->shape, c->text.data, known, &c->record);
    *rest = hidden;
    return layout;
}

static int64_t line_of(const mgpu_csv *c, const char *start) {
    return 1 + count_lines(c->text.data, start);
}

static mgpu_status report_layout(const mgpu_csv *c, const mgpu_csv_layout *layout) {
    const char *path = c->table.path;
    if (c->shape.is_ambiguous)
        return MGPU_FAIL(
            MGPU_ERROR_DATA,
            "%s, line %" PRId64 ": the comma in '%.*s' may be decimal or end a cell; add a "
            "header with the same separator, or separate the cells with semicolons",
            path, c->next_line, (int)mgpu_min((int64_t)strcspn(layout->rows, "\n"), QUOTED_BYTES),
            layout->rows);
    if (layout->rival)
        mgpu_log(c->logger, MGPU_LOG_WARNING,
                 "%s: line %" PRId64
                 " may be the header, but so may one below it, so the columns have "
                 "no names; choose the labels by name, or delete the other line",
                 path, line_of(c, layout->rival));
    if (layout->has_title)
        mgpu_log(c->logger, layout->title_has_numbers ? MGPU_LOG_WARNING : MGPU_LOG_INFO,
                 "%s: the text above line %" PRId64 "%s is passed over", path, c->next_line,
                 layout->header ? ", but for the header," : "");
    return MGPU_OK;
}

static void choose_probes(mgpu_csv *c) {
    for (int64_t i = 0, found = 0; i < mgpu_min(c->table.width, MGPU_CSV_CLASSIFIED_COLUMNS); i++)
        if (!c->shape.has_text[i]) {
            c->probes[0] = found++ ? c->probes[0] : i;
            c->probes[1] = i;
        }
}

static mgpu_status find_table(mgpu_csv *c, const json_t *known) {
    for (int64_t lines = 0;
         !c->ended && lines < MGPU_CSV_LAYOUT_LINES && c->text.bytes <= MGPU_MAX_ROW_BYTES;) {
        const size_t counted = c->text.bytes;
        MGPU_TRY(read_piece(c));
        lines += count_lines(c->text.data + counted, c->text.data + c->text.bytes);
    }
    const mgpu_csv_layout layout = find_layout(c, known);
    c->table.width = c->shape.width;
    c->at = (size_t)(layout.rows - c->text.data);
    c->next_line = line_of(c, layout.rows);
    MGPU_TRY(report_layout(c, &layout));
    if (layout.header)
        MGPU_TRY(read_names(c, &layout));
    choose_probes(c);
    const size_t kept = (size_t)mgpu_min((int64_t)c->at, TOP_BYTES);
    mgpu_buffer_add(&c->top, "\n", 1);
    mgpu_buffer_add(&c->top, layout.rows - kept, kept);
    return c->top.failed ? MGPU_OUT_OF_MEMORY(c->table.path) : MGPU_OK;
}

mgpu_status mgpu_csv_open(const char *path, const json_t *known, const json_t *classes,
                          const mgpu_logger *logger, mgpu_csv **csv) {
    mgpu_csv *c = *csv = calloc(1, sizeof *c);
    if (!c)
        return MGPU_OUT_OF_MEMORY(path);
    c->table.path = path;
    c->logger = logger;
    c->record.classes = c->vector_classes = json_array();
    for (size_t i = 0; i < json_array_size(classes); i++) {
        json_t *name = json_array_get(classes, i);
        if (json_is_string(name) && mgpu_csv_is_vector(json_string_value(name)))
            json_array_append(c->vector_classes, name);
    }
    MGPU_TRY(mgpu_text_stream_open(path, &c->stream));
    return find_table(c, known);
}

void mgpu_csv_close(mgpu_csv *c) {
    if (!c)
        return;
    mgpu_text_stream_close(c->stream);
    mgpu_buffer_free(&c->text);
    mgpu_buffer_free(&c->cells);
    mgpu_buffer_free(&c->cell);
    mgpu_buffer_free(&c->top);
    json_decref(c->keys);
    json_decref(c->vector_classes);
    json_decref(c->table.names);
    free(c);
}

const mgpu_csv_table *mgpu_csv_describe(const mgpu_csv *c) {
    return &c->table;
}
