#include "tools/datafiles/csv_layout.h"

#include "host/core/sizes.h"
#include "host/formats/column_name.h"
#include "tools/datafiles/decimal.h"

/* ---- One line ---- */

static bool has_only(mgpu_text text, const char *characters) {
    return strspn(text.start, characters) >= text.length;
}

static bool has_fraction(mgpu_text cell) {
    mgpu_decimal number;
    return mgpu_decimal_parse(cell, &number) && number.mark;
}

/* A number, or what is left of some, as in 1.5E or 1.5-2.25. */
static bool is_figure(mgpu_text cell) {
    return mgpu_is_number_or_missing(cell) ||
           (memchr(cell.start, '.', cell.length) && has_only(cell, "0123456789.,;+-eE()[] \t") &&
            !has_only(cell, ".-"));
}

/* A row may start with a mark too: a class such as "#" or "@home", or a spreadsheet's error. */
static bool is_comment(const mgpu_csv_shape *shape, const mgpu_csv_line *l) {
    const bool is_error =
        shape->separator != ' ' && has_only(l->first, "#!?/ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const bool may_be_cell =
        is_error ||
        (shape->has_text[0] && !(l->first.length > 1 && mgpu_starts_with(l->first.start, "# ")));
    return mgpu_csv_marks(l->start) && !mgpu_is_failed_number(l->first) &&
           !(may_be_cell && l->fits && l->numbers > 0);
}

mgpu_csv_line mgpu_csv_classify(const mgpu_csv_shape *shape, const char *start,
                                const mgpu_csv_record *r) {
    const bool is_spaced = mgpu_csv_record_is_spaced(r) && !shape->is_spaced;
    mgpu_csv_line l = {start, r->end, r->cells[0], MGPU_CSV_TEXT, .cells = r->filled};
    l.fits = r->count >= shape->width && r->filled <= shape->padded_width;
    l.may_be_prose = shape->separator == ' ' || is_spaced;
    const mgpu_text text = {start, (size_t)(r->end - start)};
    const bool is_tabular = l.fits && !l.may_be_prose;
    int64_t words = 0, fractions = 0;
    for (int64_t i = 0; i < mgpu_min(r->filled, MGPU_CSV_CLASSIFIED_COLUMNS); i++) {
        if (!shape->has_text[i] && r->cells[i].length > 0)
            ++*(is_figure(r->cells[i]) ? &l.numbers : &words);
        fractions += (i == 0 || is_tabular) && !shape->has_text[i] && has_fraction(r->cells[i]);
    }
    const bool starts_with_number =
        !shape->has_text[0] && (l.first.length == 0 || is_figure(l.first));
    const bool is_sound = words == 0 && l.numbers >= (l.fits ? 1 : 2);
    const bool is_half = l.numbers == words &&
                         (starts_with_number ? words > 0 || l.fits
                                             : l.fits && !is_spaced && l.cells >= shape->width);
    const bool is_divider = (!is_tabular && memchr(start, '=', text.length)) ||
                            has_only(text, "-=_+:|,; \t\n") ||
                            mgpu_starts_with(l.first.start, "ZONE ");
    if (is_comment(shape, &l))
        l.kind = MGPU_CSV_COMMENT;
    else if (is_sound || (starts_with_number && l.numbers > words))
        l.kind = MGPU_CSV_DATA;
    else if (is_divider && l.numbers <= words && !is_figure(l.first))
        l.kind = MGPU_CSV_DIVIDER;
    else if (l.numbers > words || is_half || fractions > 0)
        l.kind = MGPU_CSV_MAYBE_ROW;
    return l;
}

static bool cut_to_width(const mgpu_csv_shape *shape, const char *text, char separator,
                         mgpu_csv_record *r) {
    return mgpu_csv_record_cut(text, separator, r) && r->filled >= shape->width &&
           r->filled <= shape->padded_width;
}

mgpu_csv_naming mgpu_csv_cut_names(const mgpu_csv_shape *shape, const char *start,
                                   mgpu_csv_record *r) {
    const char *mark = start + strspn(start, " "), *text = mark + mgpu_csv_marks(mark);
    const bool is_name = text == mark || strchr(",;|", *text); /* a column may be called # */
    text = is_name ? mark : text + strspn(text, " #");
    const mgpu_text word = {text, strcspn(text, " =:\n")};
    const char *list = text + word.length + strspn(text + word.length, " =:");
    if (mgpu_is_one_of(word, "FIELDS,VARIABLES,Variables,variables") &&
        (cut_to_width(shape, list, ',', r) || cut_to_width(shape, list, ' ', r)))
        return MGPU_CSV_DECLARED_NAMES;
    const bool is_directive =
        mgpu_starts_with(mark, "#!") || (*mark == '@' && shape->separator == ' ');
    const char other = text[strcspn(text, "\t\n")] == '\t' ? ' ' : ','; /* in a comment */
    const bool fits = cut_to_width(shape, text, shape->separator, r) ||
                      (text > mark && cut_to_width(shape, text, other, r));
    return fits && !is_directive ? MGPU_CSV_MAYBE_NAMES : MGPU_CSV_NO_NAMES;
}

int64_t mgpu_csv_count_known(const mgpu_csv_record *r, const json_t *keys) {
    int64_t count = 0;
    for (const mgpu_text *cell = r->cells; cell < r->cells + r->filled; cell++)
        count += json_object_get(keys, mgpu_column_key_of(*cell).text) &&
                 !mgpu_is_number_or_missing(*cell);
    return count;
}

/* ---- The header ---- */

typedef struct top_lines {
    const mgpu_csv_shape *shape;
    const json_t *known;
    mgpu_csv_record *record;
    mgpu_csv_line lines[MGPU_CSV_LAYOUT_LINES + 1]; /* that are not blank, and then an empty row */
    const mgpu_csv_line *rows, *end;
} top_lines;

/* It has a number, punctuation or a word such as "of"; or starts with its only capital, and has no
 * word as short as a symbol. */
static bool is_sentence(const mgpu_csv_line *l) {
    const char *first = l->start + strspn(l->start, " \t#%!/");
    bool is_capitalised = *first >= 'A' && *first <= 'Z';
    for (const char *at = first; (at += strspn(at, " \t\n")) < l->end;) {
        const mgpu_text word = {at, strcspn(at, " \t\n")};
        at += word.length;
        if (mgpu_is_one_of(word, "of,the,by,for,and,with,from,in,on,at,is,to") ||
            mgpu_is_number_or_missing(word) || strchr(".:", at[-1]) ||
            memchr(word.start, '=', word.length))
            return true;
        const size_t letters = 1 + strspn(word.start + 1, "abcdefghijklmnopqrstuvwxyz");
        is_capitalised &= letters > 2 && letters + (at[-1] == ',') == word.length &&
                          (word.start == first || *word.start >= 'a');
    }
    return is_capitalised;
}

static int64_t count_units(const mgpu_csv_record *r) {
    int64_t count = 0;
    for (const mgpu_text *cell = r->cells; cell < r->cells + r->filled; cell++)
        count += strchr("([", *cell->start) || memchr(cell->start, '/', cell->length) ||
                 mgpu_is_one_of(*cell, ",-,%,1,s,ps,fs,m,mm,km,nm,kg,K,C,Pa,bar,N,J,eV,W,kW,deg");
    return count;
}

/* Scores as a header. Within a level, fewer units or more known names win. */
enum { STEP = 2 * MGPU_MAX_COLUMNS, IN_COMMENT = STEP, PLAIN = 2 * STEP, KNOWN = 3 * STEP };

static int64_t header_score(const top_lines *s, const mgpu_csv_line *l, mgpu_csv_naming naming,
                            bool is_near) {
    if (naming != MGPU_CSV_MAYBE_NAMES)
        return naming == MGPU_CSV_DECLARED_NAMES ? KNOWN + STEP : 0;
    const bool in_comment = l->kind == MGPU_CSV_COMMENT;
    const bool is_prose = (l->may_be_prose || in_comment) && is_sentence(l);
    const int64_t known = mgpu_csv_count_known(s->record, s->known), units = count_units(s->record);
    if (known > 0)
        return is_prose && known == 1 ? 1 : KNOWN + known;
    if (!is_near || is_prose || (l->kind != MGPU_CSV_TEXT && !in_comment) ||
        (units == s->record->filled && strchr("([", *s->record->cells[0].start)))
        return 0;
    return in_comment ? IN_COMMENT - units : PLAIN - units - l->may_be_prose;
}

/* Upwards from the rows, until other text or a blank line sets the rest apart as a title. */
static const mgpu_csv_line *find_names(const top_lines *s, const char **rival) {
    const mgpu_csv_line *header = NULL;
    int64_t best = 0;
    bool is_near = true, past_comment = false;
    for (const mgpu_csv_line *l = s->rows; l > s->lines;) {
        l--;
        const bool in_comment = l->kind == MGPU_CSV_COMMENT, is_found = best > IN_COMMENT;
        const mgpu_csv_naming naming = mgpu_csv_cut_names(s->shape, l->start, s->record);
        is_near &= !is_found || l->end == l[1].start;
        const int64_t score = header_score(s, l, naming, is_near && !(in_comment && past_comment));
        if (score > best || (score == best && best > 1 && best < KNOWN))
            *rival = score == best ? l->start : NULL;
        header = score > best ? l : header;
        best = mgpu_max(best, score);
        const bool interrupts = !naming && !strchr("([-=\n", l->start[strspn(l->start, " \t#%")]);
        past_comment |= interrupts && in_comment;
        is_near &=
            !(interrupts && l->kind >= MGPU_CSV_TEXT && (is_found || s->shape->separator == ' '));
    }
    return *rival ? NULL : header;
}

/* pandas numbers the columns that have no names. A few whole numbers may count by chance. */
static bool counts_from_zero(const mgpu_csv_record *r) {
    const int64_t first = r->cells[0].length == 0;
    int64_t run = 0;
    mgpu_decimal number;
    while (first + run < r->filled && mgpu_decimal_parse(r->cells[first + run], &number) &&
           !number.mark && number.value == (double)run)
        run++;
    return first + run + 1 >= r->filled && run >= (strchr(r->end, '.') ? 3 : 8);
}

/* R gives them no cell in the header. Below what may be a title, numbers must start at 1,
 * or at 0 as pandas prints them. */
static bool has_row_names(const top_lines *s, const mgpu_csv_line *header) {
    for (const mgpu_csv_line *a = s->rows; a < s->end; a++)
        for (const mgpu_csv_line *b = a + 1; a->kind == MGPU_CSV_DATA && b < s->end; b++)
            if (has_fraction(a->first) || mgpu_text_equal(a->first, b->first))
                return false;
    return !header->may_be_prose || *header->start == '"' ||
           (!is_sentence(header) &&
            (s->shape->has_text[0] ||
             mgpu_is_one_of(s->rows->first, *header->start == ' ' ? "0,1" : "1")));
}

/* One of the wrong width counts too if it can be no title, so that the rows are refused. */
static const mgpu_csv_line *find_header(top_lines *s, mgpu_csv_layout *layout) {
    const mgpu_csv_line *header = find_names(s, &layout->rival);
    if (layout->rival || (header && header->kind != MGPU_CSV_COMMENT) || s->rows == s->end)
        return header;
    if (!(header && s->rows->kind == MGPU_CSV_DATA) &&
        mgpu_csv_cut_names(s->shape, s->rows->start, s->record) &&
        (mgpu_csv_count_known(s->record, s->known) ||
         (s->rows == s->lines && counts_from_zero(s->record))))
        return s->rows++;
    const mgpu_csv_line *l = s->rows - (s->rows > s->lines);
    if (l->kind != MGPU_CSV_TEXT || l->cells == 1 || l->fits || l->numbers > 0)
        return header;
    layout->has_row_names = l->cells + 1 == s->shape->width && has_row_names(s, l);
    mgpu_csv_record_cut(l->start, s->shape->separator, s->record);
    const bool nearly = l->cells + 1 >= s->shape->width && l->cells <= s->shape->padded_width + 1;
    const bool is_known = mgpu_csv_count_known(s->record, s->known) && !is_sentence(l);
    return layout->has_row_names || is_known || (nearly && !l->may_be_prose) ? l : header;
}

/* ---- The rows ---- */

/* A lone line of numbers with text below it is a title, such as a year or "2024, spring". */
static bool starts_rows(const top_lines *s, const mgpu_csv_line *l) {
    const mgpu_csv_line *next = l + 1;
    while (next->kind == MGPU_CSV_COMMENT && !mgpu_csv_cut_names(s->shape, next->start, s->record))
        next++;
    const bool is_spaced = l->may_be_prose && s->shape->separator != ' ';
    return l->kind == MGPU_CSV_DATA && ((l->cells >= s->shape->width && l->fits && !is_spaced) ||
                                        (l->cells > 1 && next->kind == MGPU_CSV_DATA));
}

mgpu_csv_layout mgpu_csv_layout_find(const mgpu_csv_shape *shape, const char *text,
                                     const json_t *known, mgpu_csv_record *scratch) {
    top_lines s = {.shape = shape, .known = known, .record = scratch};
    mgpu_csv_line *end = s.lines;
    for (; mgpu_csv_record_cut(text, shape->separator, scratch); text = scratch->end)
        if (scratch->filled > 0)
            *end++ = mgpu_csv_classify(shape, text, scratch);
    *end = (mgpu_csv_line){text, text, .kind = MGPU_CSV_DATA};
    s.end = end;
    for (s.rows = s.lines; s.rows < s.end && !starts_rows(&s, s.rows);)
        s.rows++;
    while (s.rows > s.lines && s.rows[-1].kind >= MGPU_CSV_MAYBE_ROW)
        s.rows--;
    mgpu_csv_layout layout = {0};
    const mgpu_csv_line *header = find_header(&s, &layout);
    for (const mgpu_csv_line *l = s.lines; l < s.rows; l++) {
        if (header && l > header && l->kind >= MGPU_CSV_MAYBE_ROW)
            s.rows = l;
        layout.has_title |= l != header && l->kind != MGPU_CSV_COMMENT;
        layout.title_has_numbers |= l != header && l->kind == MGPU_CSV_DATA;
    }
    layout.header = header ? header->start : NULL;
    layout.rows = s.rows->start;
    return layout;
}
