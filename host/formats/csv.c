#include "host/formats/csv.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/formats/csv_layout.h"
#include "host/formats/decimal.h"
#include "host/formats/spreadsheet.h"
#include "host/formats/text_stream.h"

enum { QUOTED_BYTES = 60 }; /* of a cell, in a message */

typedef struct place {
    int64_t line, column; /* line 0: nowhere */
} place;

struct mgpu_csv {
    mgpu_csv_table table;
    char separator;
    mgpu_text_stream *stream;
    bool ended;
    mgpu_buffer text, cells, cell;
    size_t at; /* in `text`, where the next record starts */
    int64_t next_line;
    mgpu_csv_record record;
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
        return REFUSE(c, where, ": %s", "a zero byte is not text; give CSV, .npz, .npy or IDX");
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

/* Not a row whose first cell is "#", which may be a class. */
static bool is_comment(const mgpu_csv *c, const char *start) {
    const mgpu_csv_record *r = &c->record;
    mgpu_decimal number;
    return mgpu_csv_is_comment(start) && !(r->filled == c->table.width && r->filled > 1 &&
                                           strspn(r->cells[0].start, "#") >= r->cells[0].length &&
                                           mgpu_decimal_parse(r->cells[1], &number));
}

mgpu_status mgpu_csv_next(mgpu_csv *c, bool *found) {
    *found = false;
    while (!*found && (!c->ended || c->at < c->text.bytes)) {
        const char *start = c->text.data + c->at;
        if (!mgpu_csv_record_cut(start, c->separator, &c->record)) {
            MGPU_TRY(check_unfinished_record(c));
            MGPU_TRY(read_more(c));
            continue;
        }
        c->at = (size_t)(c->record.end - c->text.data);
        c->table.line = c->next_line;
        c->next_line += c->record.lines;
        *found = c->record.filled > 0 && !is_comment(c, start);
    }
    if (*found)
        return check_width(c);
    if (c->first_comma.line && !c->commas_are_decimal)
        return REFUSE(c, c->first_comma, ": %s",
                      "the comma in this number may be decimal or set thousands apart; save the "
                      "file with decimal points, and no marks for thousands");
    return MGPU_OK;
}

/* ---- Cells ---- */

static mgpu_status refuse_cell(const mgpu_csv *c, int64_t column, const char *fault) {
    const mgpu_text cell = c->record.cells[column];
    const char *name = json_string_value(json_array_get(c->table.names, (size_t)column));
    char heading[QUOTED_BYTES + 4] = "";
    if (name && *name)
        snprintf(heading, sizeof heading, " (%.*s)", QUOTED_BYTES, name);
    const place where = {c->table.line, column};
    if (cell.length == 0)
        return REFUSE(c, where, "%s: the cell is empty; fill it, or drop the row", heading);
    return REFUSE(c, where, "%s: '%.*s' %s", heading,
                  (int)mgpu_min((int64_t)cell.length, QUOTED_BYTES), cell.start, fault);
}

/* With both marks in a file, one of them sets thousands apart, and 1.234 would be misread. */
static mgpu_status note_mark(mgpu_csv *c, int64_t column, const mgpu_decimal *number) {
    const bool comma = number->mark == ',';
    place *first = comma ? &c->first_comma : &c->first_point;
    const place *other = comma ? &c->first_point : &c->first_comma;
    if (!first->line)
        *first = (place){c->table.line, column};
    if (comma && (!number->grouped || c->separator == ';'))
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
        if (!mgpu_decimal_parse(c->record.cells[columns[i]], &number))
            return refuse_cell(c, columns[i],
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
        return refuse_cell(c, column, "stands for a missing value; correct it, or drop the row");
    *text = text_of(c, column, is_marked);
    return *text ? MGPU_OK : MGPU_OUT_OF_MEMORY(c->table.path);
}

/* ---- The start ---- */

static mgpu_status read_names(mgpu_csv *c, const char *header) {
    mgpu_csv_record_cut(header, c->separator, &c->record);
    c->table.names = json_array();
    for (int64_t column = 0; column < c->table.width; column++) {
        bool is_marked;
        const char *name = text_of(c, column, &is_marked);
        if (!name || json_array_append_new(c->table.names, mgpu_json_text(name)) != 0)
            return MGPU_OUT_OF_MEMORY(c->table.path);
    }
    return MGPU_OK;
}

static json_t *set_in_lower_case(const json_t *names) {
    json_t *set = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        char *name = mgpu_lower_copy(json_string_value(json_array_get(names, i)));
        if (name && *name)
            json_object_set_new_nocheck(set, name, json_true());
        free(name);
    }
    return set;
}

/* From the whole lines alone, since the rest may be huge, and is cut again for each separator. */
static mgpu_csv_layout find_layout(mgpu_csv *c, const json_t *known) {
    char *last_end = memrchr(c->text.data, '\n', c->text.bytes);
    char *rest = last_end ? last_end + 1 : c->text.data;
    const char hidden = *rest;
    *rest = '\0';
    json_t *set = set_in_lower_case(known);
    const mgpu_csv_layout layout = mgpu_csv_layout_find(c->text.data, set, &c->record);
    json_decref(set);
    *rest = hidden;
    return layout;
}

static mgpu_status refuse_commas(const mgpu_csv *c) {
    const char *rows = c->text.data + c->at, *comma = strchrnul(rows, ',');
    const char *before = memrchr(rows, '\n', (size_t)(comma - rows));
    const char *line = before ? before + 1 : rows;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s, line %" PRId64
                     ": the comma in '%.*s' may be decimal or end a cell; add a "
                     "header with the same separator, or separate the cells with semicolons",
                     c->table.path, c->next_line + count_lines(rows, line),
                     (int)mgpu_min((int64_t)strcspn(line, "\n"), QUOTED_BYTES), line);
}

static mgpu_status find_table(mgpu_csv *c, const json_t *known, const mgpu_logger *logger) {
    for (int64_t lines = 0;
         !c->ended && lines < MGPU_CSV_LAYOUT_LINES && c->text.bytes <= MGPU_MAX_ROW_BYTES;) {
        const size_t counted = c->text.bytes;
        MGPU_TRY(read_piece(c));
        lines += count_lines(c->text.data + counted, c->text.data + c->text.bytes);
    }
    const char *text = c->text.data;
    const mgpu_csv_layout layout = find_layout(c, known);
    c->separator = layout.separator;
    c->table.width = layout.width;
    c->at = (size_t)(layout.rows - text);
    c->next_line = 1 + count_lines(text, layout.rows);
    if (layout.is_ambiguous)
        return refuse_commas(c);
    if (layout.has_title)
        mgpu_log(logger, layout.title_has_numbers ? MGPU_LOG_WARNING : MGPU_LOG_INFO,
                 "%s: the text above line %" PRId64 " is taken as a title", c->table.path,
                 layout.header ? 1 + count_lines(text, layout.header) : c->next_line);
    return layout.header ? read_names(c, layout.header) : MGPU_OK;
}

mgpu_status mgpu_csv_open(const char *path, const json_t *known, const mgpu_logger *logger,
                          mgpu_csv **csv) {
    mgpu_csv *c = *csv = calloc(1, sizeof *c);
    if (!c)
        return MGPU_OUT_OF_MEMORY(path);
    c->table.path = path;
    MGPU_TRY(mgpu_text_stream_open(path, &c->stream));
    return find_table(c, known, logger);
}

void mgpu_csv_close(mgpu_csv *c) {
    if (!c)
        return;
    mgpu_text_stream_close(c->stream);
    mgpu_buffer_free(&c->text);
    mgpu_buffer_free(&c->cells);
    mgpu_buffer_free(&c->cell);
    json_decref(c->table.names);
    free(c);
}

const mgpu_csv_table *mgpu_csv_describe(const mgpu_csv *c) {
    return &c->table;
}
