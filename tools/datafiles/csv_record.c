#include "tools/datafiles/csv_record.h"

#include "tools/datafiles/decimal.h"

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

/* Returns the end of the cell, or NULL if the quotes only begin it, and so are part of its text.
 * With no `lines`, they must close within the line. */
static const char *cut_quoted(const char *quote, char separator, mgpu_text *cell, int64_t *lines) {
    const char *at = quote + 1;
    int64_t line_ends = 0;
    for (; *at && (at[0] != '"' || at[1] == '"'); at += *at == '"' ? 2 : 1) {
        if (*at == '\n' && !lines)
            return NULL;
        line_ends += *at == '\n';
    }
    *cell = trimmed(quote + 1, at);
    if (!*at)
        return at;
    const char *end = separator == ' ' ? at + 1 : skip_padding(at + 1, separator);
    if (!ends_cell(*end, separator))
        return NULL;
    if (lines)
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

/* A comma with a digit after it is decimal, unless commas separate the cells. */
static const char *end_of_component(const char *at, char separator) {
    while (!ends_cell(*at, separator) && !strchr(" \t)]}", *at) && !(*at == ',' && is_blank(at[1])))
        at++;
    return at;
}

/* Counts the numbers of a vector, and stores them if there are `cells`. Returns its end, or NULL if
 * it is none: (1.5) may be an accountant's -1.5, and (0, 10] is an interval. */
static const char *cut_vector(const char *at, char separator, mgpu_text *cells, int64_t *count) {
    const char *const gaps = (const char[]){' ', '\t', ',', separator, '\0'};
    at += strspn(at, "([{");
    const char closing = at[-1] == '(' ? ')' : at[-1] == '[' ? ']' : '}';
    for (*count = 0; *(at += strspn(at, " ")) != closing; ++*count) {
        const mgpu_text number = {at, (size_t)(end_of_component(at, separator) - at)};
        if (!mgpu_is_number_or_missing(number))
            return NULL;
        if (cells)
            cells[*count] = number;
        at += number.length;
        at += *at && strchr(gaps, *at);
    }
    at += strspn(at, ")]}");
    at = separator == ' ' ? at : skip_padding(at, separator);
    return ends_cell(*at, separator) && *count > 1 ? at : NULL;
}

static bool opens_bracket(char c) {
    return c == '(' || c == '[' || c == '{';
}

bool mgpu_csv_is_vector(const char *text) {
    int64_t count;
    return opens_bracket(*text) && cut_vector(text, ',', NULL, &count);
}

bool mgpu_csv_starts_with_class(const mgpu_csv_record *r, const char *text) {
    for (size_t i = 0; i < json_array_size(r->classes); i++)
        if (mgpu_starts_with(text, json_string_value(json_array_get(r->classes, i))))
            return true;
    return false;
}

/* Adds a cell, or those of a vector. */
static const char *cut_next(const char *start, char separator, bool is_marked, mgpu_csv_record *r) {
    int64_t count = 1;
    const bool is_vector = opens_bracket(*start) && cut_vector(start, separator, NULL, &count) &&
                           count <= MGPU_MAX_COLUMNS - r->count &&
                           !mgpu_csv_starts_with_class(r, start);
    mgpu_text *cell = &r->cells[r->count];
    r->count += is_vector ? count : 1;
    return is_vector ? cut_vector(start, separator, cell, &count)
                     : cut_cell(start, separator, cell, is_marked ? NULL : &r->lines);
}

bool mgpu_csv_record_cut(const char *text, char separator, mgpu_csv_record *record) {
    mgpu_csv_record r = {
        .cells = record->cells, .classes = record->classes, .lines = 1, .end = text};
    const bool is_marked = mgpu_csv_marks(text) > 0;
    char stop = separator;
    while (stop != '\n' && stop != '\0' && r.count < MGPU_MAX_COLUMNS) {
        r.end = cut_next(skip_padding(r.end, separator), separator, is_marked, &r);
        r.filled = r.cells[r.count - 1].length > 0 ? r.count : r.filled;
        stop = *r.end;
        r.end += stop != '\0';
    }
    if (separator == ' ' && stop == '\n')
        r.count = r.filled;
    *record = r;
    return stop == '\n' && r.end - text <= MGPU_MAX_ROW_BYTES;
}
