#include "host/formats/csv_layout.h"

#include <stdio.h>

#include "host/core/sizes.h"
#include "host/formats/decimal.h"

enum { JUDGED_COLUMNS = 1024, NAME_BYTES = 256 };

typedef struct line {
    const char *start, *end; /* a comment starts after its '#' */
    bool is_comment;
    bool is_spaced;  /* a space follows its first separator */
    bool has_figure; /* a number, or a cell that starts as a date does */
    int64_t count, filled, numbers;
    int64_t fractions, commas; /* numbers with a decimal comma; cells with any comma */
} line;

/* The records that are not blank, as one separator cuts them. */
typedef struct survey {
    char separator;
    mgpu_csv_record *record;
    line lines[MGPU_CSV_LAYOUT_LINES];
    int count;
    int64_t width, padded_width; /* of the usual row: without its empty last cells, and with */
    bool is_spaced;
    bool numeric[JUDGED_COLUMNS]; /* in some row */
    int lead[JUDGED_COLUMNS];     /* the rows with a number there, less those without */
} survey;

static bool is_number(mgpu_text cell) {
    mgpu_decimal number;
    return mgpu_decimal_parse(cell, &number) || mgpu_is_failed_number(cell);
}

static void count_cell(mgpu_text cell, line *l) {
    const char *comma = memchr(cell.start, ',', cell.length);
    const bool number = is_number(cell);
    l->numbers += number;
    l->has_figure |= number || (cell.length > 0 && *cell.start >= '0' && *cell.start <= '9');
    l->commas += comma != NULL;
    l->fractions += number && comma && comma + 1 < cell.start + cell.length;
}

static void take_survey(const char *text, char separator, survey *s) {
    s->separator = separator;
    mgpu_csv_record *r = s->record;
    for (s->count = 0; s->count < MGPU_CSV_LAYOUT_LINES; text = r->end) {
        const bool is_comment = mgpu_csv_is_comment(text);
        text += is_comment ? strspn(text, " #") : 0;
        if (!mgpu_csv_record_cut(text, separator, r))
            return;
        const bool is_spaced = r->filled > 1 && r->cells[1].start[-1] == ' ';
        line l = {text, r->end, is_comment, is_spaced, .count = r->count, .filled = r->filled};
        for (int64_t i = 0; !is_comment && i < r->filled; i++)
            count_cell(r->cells[i], &l);
        if (l.filled > 0)
            s->lines[s->count++] = l;
    }
}

static const mgpu_text *cells_of(const survey *s, const line *l) {
    mgpu_csv_record_cut(l->start, s->separator, s->record);
    return s->record->cells;
}

/* ---- The separator ---- */

typedef struct yield {
    int64_t numbers, texts, fractions, commas;
    bool headed; /* a line without numbers has as many cells as a row below it */
} yield;

/* Of the later lines, since titles come first. */
static yield yield_of(const char *text, char separator, survey *s) {
    take_survey(text, separator, s);
    yield y = {0};
    for (const line *l = s->lines + s->count / 2; l < s->lines + s->count; l++) {
        if (l->filled > 1 && !l->is_comment) {
            y.numbers += l->numbers;
            y.texts += l->filled - l->numbers;
            y.fractions += l->fractions;
            y.commas += l->commas;
        }
    }
    for (const line *l = s->lines; l + 1 < s->lines + s->count; l++)
        y.headed |=
            l->numbers == 0 && l[1].numbers > 0 && l->filled > 1 && l->filled == l[1].filled;
    return y;
}

/* The one that gives the most numbers. Commas may be decimal, so they lose a tie. Spaces also occur
 * in padding and in names such as "class 2", so they must do clearly better. */
static char choose_separator(const char *text, survey *s, bool *is_ambiguous) {
    char chosen = '\0';
    yield best = {0};
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        const yield y = yield_of(text, *candidate, s);
        const bool better = !chosen || y.numbers > best.numbers ||
                            (y.numbers == best.numbers && y.texts < best.texts);
        if (y.numbers + y.texts > 0 && better) {
            chosen = *candidate;
            best = y;
        }
    }
    const yield y = yield_of(text, ' ', s);
    const bool as_many = y.numbers > 0 && y.numbers >= best.numbers;
    const bool tidier = y.texts < best.texts || (y.texts == best.texts && y.headed > best.headed);
    if (y.numbers > 2 * best.numbers || (as_many && tidier))
        return ' ';
    const bool all_decimal = chosen == ',' && y.fractions > 0 && y.fractions == y.commas;
    if (all_decimal && as_many && !best.headed) {
        *is_ambiguous = y.numbers == best.numbers && !y.headed; /* as "1,5 kg" is */
        return ' ';
    }
    return chosen ? chosen : ',';
}

/* ---- The usual row ---- */

static int64_t cells_in_lines_like(const survey *s, const line *model) {
    int64_t cells = 0;
    for (const line *l = s->lines; l < s->lines + s->count; l++)
        cells += !l->is_comment && l->filled == model->filled ? l->filled : 0;
    return cells;
}

static void find_usual_row(survey *s) {
    const line *usual = &s->lines[s->count - 1];
    int64_t most = 0;
    for (const line *l = s->lines; l < s->lines + s->count; l++) {
        const int64_t cells = l->numbers > 0 ? cells_in_lines_like(s, l) : 0;
        usual = cells > most ? l : usual;
        most = mgpu_max(most, cells);
    }
    s->width = usual->filled;
    s->padded_width = usual->count;
    for (const line *l = s->lines + s->count / 2; l < s->lines + s->count; l++)
        s->is_spaced |= l->is_spaced && l->numbers > 0;
    memset(s->numeric, most == 0, sizeof s->numeric);
    for (const line *l = s->lines; l < s->lines + s->count; l++) {
        if (l->is_comment || l->filled != s->width)
            continue;
        const mgpu_text *cells = cells_of(s, l);
        for (int64_t i = 0; i < mgpu_min(s->width, JUDGED_COLUMNS); i++) {
            const bool number = is_number(cells[i]);
            s->numeric[i] = s->numeric[i] || number;
            s->lead[i] += number ? 1 : -(l->numbers > 0);
        }
    }
}

/* ---- The header ---- */

/* What a line has where the rows have numbers. */
static yield yield_in_numeric_columns(const survey *s, const line *l) {
    const mgpu_text *cells = cells_of(s, l);
    yield y = {0};
    for (int64_t i = 0; i < mgpu_min(l->filled, JUDGED_COLUMNS); i++) {
        if (s->numeric[i] && cells[i].length > 0)
            ++*(is_number(cells[i]) ? &y.numbers : &y.texts);
    }
    return y;
}

/* Whether it has a word where most rows have a number. */
static bool has_stray_word(const survey *s, const line *l) {
    const mgpu_text *cells = cells_of(s, l);
    for (int64_t i = 0; i < mgpu_min(l->filled, JUDGED_COLUMNS); i++)
        if (s->lead[i] > 0 && cells[i].length > 0 && !is_number(cells[i]))
            return true;
    return false;
}

/* People put a space after a comma, where the program that wrote the rows did not. */
static bool is_sentence(const survey *s, const line *l) {
    return l->is_spaced && !s->is_spaced && s->separator != ' ';
}

static bool may_be_prose(const survey *s, const line *l) {
    return s->separator == ' ' || is_sentence(s, l);
}

/* A damaged one too, but not a detail of the export such as "Rows,150". */
static bool is_row(const survey *s, const line *l) {
    const yield y = yield_in_numeric_columns(s, l);
    const mgpu_text first = cells_of(s, l)[0];
    const bool is_detail =
        (l->filled != s->width && s->numeric[0] && first.length > 0 && !is_number(first)) ||
        (is_sentence(s, l) && has_stray_word(s, l));
    return !l->is_comment && !is_detail && y.numbers > 0 && y.numbers >= y.texts;
}

static bool has_known_name(const survey *s, const line *l, const json_t *known) {
    const mgpu_text *cells = cells_of(s, l);
    for (const mgpu_text *cell = cells; cell < cells + l->filled; cell++) {
        char name[NAME_BYTES] = "";
        for (size_t i = 0; i < cell->length && i < NAME_BYTES - 1; i++)
            name[i] = mgpu_lower(cell->start[i]);
        if (json_object_get(known, name) && !is_number(*cell))
            return true;
    }
    return false;
}

/* pandas numbers the columns that have no names. A short row of whole numbers may count by chance.
 */
static bool counts_from_zero(const survey *s, const line *l) {
    const mgpu_text *cells = cells_of(s, l);
    const int64_t first = cells[0].length == 0;
    int64_t run = 0;
    for (char digits[24]; first + run < l->filled; run++) {
        snprintf(digits, sizeof digits, "%d", (int)run);
        if (!mgpu_text_equal(cells[first + run], mgpu_text_of(digits)))
            break;
    }
    const line *last = &s->lines[s->count - 1];
    const bool above_fractions = memchr(last->start, '.', (size_t)(last->end - last->start));
    return first + run + 1 >= l->filled && run >= (above_fractions ? 3 : 8);
}

static bool has_gaps(const survey *s, const line *l) {
    const mgpu_text *cells = cells_of(s, l);
    for (int64_t i = 1; i < l->filled; i++)
        if (cells[i].length == 0)
            return true;
    return false;
}

/* How well a line would serve as the header. One with a name too many or too few may, so that the
 * rows are refused; but any sentence might seem such. */
enum { UNFIT, NEARLY_FITS, ONLY_KNOWN, FITS_WITH_GAPS, FITS, FITS_AND_KNOWN };

static int merit_as_header(const survey *s, const line *l, const json_t *known) {
    const bool fits = l->filled >= s->width && l->filled <= s->padded_width;
    const bool is_prose = may_be_prose(s, l) || l->is_comment;
    if ((fits || (l->filled > 1 && !l->is_comment)) && has_known_name(s, l, known))
        return fits ? FITS_AND_KNOWN : ONLY_KNOWN;
    if (fits && l == s->lines && counts_from_zero(s, l))
        return FITS;
    const yield y = yield_in_numeric_columns(s, l);
    if (y.texts <= y.numbers)
        return UNFIT;
    if (fits)
        return has_gaps(s, l) ? FITS_WITH_GAPS : FITS;
    const bool nearly = l->filled + 1 >= s->width && l->filled <= s->padded_width + 1;
    return nearly && !is_prose && l->filled > 1 ? NEARLY_FITS : UNFIT;
}

/* Of equals, a later one wins only if the earlier is set apart as a title, has figures, or may be
 * prose. So a row of units, or a first row that has no numbers, stays a row. */
static bool supersedes(const survey *s, const line *later, const line *earlier) {
    const bool set_apart =
        earlier->end != later->start || earlier->has_figure || may_be_prose(s, earlier);
    return earlier->is_comment || (set_apart && !later->is_comment && later->numbers == 0);
}

/* What seems a damaged row is a title, such as "2024" or "Rows,150", if a header follows it. */
static const line *find_header(const survey *s, const json_t *known, const line **first_row) {
    const line *header = NULL, *const end = s->lines + s->count;
    int best = UNFIT;
    *first_row = end;
    for (const line *l = s->lines; l < end; l++) {
        const int merit = merit_as_header(s, l, known);
        const bool row = is_row(s, l), is_settled = best >= FITS;
        if (!(row && is_settled) &&
            (merit > best || (header && merit == best && supersedes(s, l, header)))) {
            header = l;
            best = merit;
        } else if (row) {
            *first_row = *first_row < l ? *first_row : l;
            const bool is_final = is_settled && !is_sentence(s, header);
            const bool is_sound = !has_stray_word(s, l) && !is_sentence(s, l);
            if (is_final || (is_sound && (is_settled || l->filled == s->width)))
                break;
        }
    }
    return header && header > *first_row && best < FITS ? NULL : header;
}

mgpu_csv_layout mgpu_csv_layout_find(const char *text, const json_t *known,
                                     mgpu_csv_record *scratch) {
    survey s = {.record = scratch};
    mgpu_csv_layout layout = {.width = 1, .rows = text};
    layout.separator = choose_separator(text, &s, &layout.is_ambiguous);
    take_survey(text, layout.separator, &s);
    if (s.count == 0)
        return layout;
    find_usual_row(&s);
    const line *first_row, *header = find_header(&s, known, &first_row);
    const line *top = header ? header : first_row;
    layout.width = header ? header->filled : s.width;
    layout.header = header ? header->start : NULL;
    layout.rows = header ? header->end : top > s.lines ? top[-1].end : text;
    for (const line *l = s.lines; l < top; l++) {
        layout.has_title |= !l->is_comment;
        layout.title_has_numbers |= l->numbers > 0;
    }
    return layout;
}
