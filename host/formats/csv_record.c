#include "host/formats/csv_record.h"

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static const char *skip_padding(const char *at, char separator) {
    while (*at == ' ' || (*at == '\t' && separator != '\t'))
        at++;
    return at;
}

static bool ends_cell(char c, char separator) {
    return c == separator || c == '\n' || c == '\0' || (c == '\t' && separator == ' ');
}

static mgpu_text trimmed(const char *start, const char *end) {
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    return (mgpu_text){start, (size_t)(end - start)};
}

/* Returns the end of the cell, or NULL if the quotes only begin it, and so are part of its text. */
static const char *cut_quoted(const char *quote, char separator, mgpu_text *cell, int64_t *lines) {
    const char *at = quote + 1;
    int64_t line_ends = 0;
    for (; *at && (at[0] != '"' || at[1] == '"'); at += *at == '"' ? 2 : 1)
        line_ends += *at == '\n';
    *cell = trimmed(quote + 1, at);
    if (!*at)
        return at;
    const char *end = separator == ' ' ? at + 1 : skip_padding(at + 1, separator);
    if (!ends_cell(*end, separator))
        return NULL;
    *lines += line_ends;
    return end;
}

static const char *cut_cell(const char *start, char separator, mgpu_text *cell, int64_t *lines) {
    const char *end = *start == '"' ? cut_quoted(start, separator, cell, lines) : NULL;
    if (end)
        return end;
    for (end = start; *end >= '-' && *end <= '9';) /* most of a number, at one test a character */
        end++;
    while (!ends_cell(*end, separator))
        end++;
    *cell = trimmed(start, end);
    return end;
}

bool mgpu_csv_record_cut(const char *text, char separator, mgpu_csv_record *record) {
    mgpu_csv_record r = {.cells = record->cells, .lines = 1, .end = text};
    char stop = separator;
    while (stop != '\n' && stop != '\0' && r.count < MGPU_MAX_COLUMNS) {
        mgpu_text *cell = &r.cells[r.count++];
        r.end = cut_cell(skip_padding(r.end, separator), separator, cell, &r.lines);
        r.filled = cell->length > 0 ? r.count : r.filled;
        stop = *r.end;
        r.end += stop != '\0';
    }
    if (separator == ' ' && stop == '\n')
        r.count = r.filled;
    *record = r;
    return stop == '\n' && r.end - text <= MGPU_MAX_ROW_BYTES;
}
