#include "tools/datafiles/csv_shape.h"

#include "host/core/sizes.h"
#include "tools/datafiles/decimal.h"

/* Successive lines that have numbers, and equally many cells. */
typedef struct block {
    mgpu_csv_shape shape;
    int64_t numbers, texts;
    int64_t commas, fractions;             /* cells with a comma; those of them that are numbers */
    bool is_headed;                        /* the line above has as many cells, and no number */
    int lead[MGPU_CSV_CLASSIFIED_COLUMNS]; /* a column's numbers, less its words */
} block;

static bool has_number(const mgpu_csv_record *r) {
    for (int64_t i = 0; i < r->filled; i++)
        if (mgpu_is_number_or_missing(r->cells[i]))
            return true;
    return false;
}

static void add_line(block *b, const mgpu_csv_record *r) {
    b->shape.width = mgpu_max(b->shape.width, r->filled);
    b->shape.is_spaced = mgpu_csv_record_is_spaced(r);
    for (int64_t i = 0; i < r->filled; i++) {
        const mgpu_text cell = r->cells[i];
        const bool is_number = mgpu_is_number_or_missing(cell);
        const bool has_comma = memchr(cell.start, ',', cell.length) != NULL;
        ++*(is_number ? &b->numbers : &b->texts);
        b->commas += has_comma;
        b->fractions += has_comma && is_number;
        if (i < MGPU_CSV_CLASSIFIED_COLUMNS && cell.length > 0)
            b->shape.has_text[i] = (b->lead[i] += is_number ? 1 : -1) < 0;
    }
}

/* Blank lines and comments do not end a block. With no numbers at all, the last line is one. */
static block largest_block(const char *text, char separator, mgpu_csv_record *r) {
    block best = {.shape = {separator, .width = 1, .padded_width = 1}}, b = {0};
    int64_t words_above = 0;
    for (; mgpu_csv_record_cut(text, separator, r); text = r->end) {
        const mgpu_text first = r->cells[0];
        const size_t marks = mgpu_csv_marks(text);
        if (r->filled == 0 || (marks && first.start[marks] == ' '))
            continue;
        const bool has_numbers = r->filled > 1 && has_number(r);
        if (!has_numbers || r->count != b.shape.padded_width)
            b = (block){.shape = {separator, .padded_width = has_numbers ? r->count : 0},
                        .is_headed = words_above == r->filled};
        words_above = has_numbers ? 0 : r->filled;
        if (has_numbers)
            add_line(&b, r);
        if (has_numbers && b.numbers >= best.numbers)
            best = b;
        else if (best.numbers == 0)
            best.texts = best.shape.width = best.shape.padded_width = r->filled;
    }
    return best;
}

/* The separator that gives the most numbers. Commas may be decimal, so they lose a tie. Spaces also
 * occur in padding and in names such as "class 2", so they must do clearly better. */
mgpu_csv_shape mgpu_csv_shape_find(const char *text, mgpu_csv_record *scratch) {
    block best = largest_block(text, ',', scratch);
    for (const char *separator = "|;\t"; *separator; separator++) {
        const block b = largest_block(text, *separator, scratch);
        if (b.numbers > best.numbers ||
            (b.numbers == best.numbers &&
             (b.numbers ? b.texts <= best.texts : b.texts > mgpu_max(best.texts, 1))))
            best = b;
    }
    block blanks = largest_block(text, ' ', scratch);
    const bool as_many = blanks.numbers > 0 && blanks.numbers >= best.numbers;
    const bool tidier = blanks.texts < best.texts ||
                        (blanks.texts == best.texts && blanks.is_headed > best.is_headed);
    if (blanks.numbers > 2 * best.numbers || (as_many && tidier))
        return blanks.shape;
    const bool all_decimal = blanks.fractions > 0 && blanks.fractions == blanks.commas;
    if (best.shape.separator != ',' || !all_decimal || !as_many || best.is_headed)
        return best.shape;
    blanks.shape.is_ambiguous = blanks.numbers == best.numbers && !blanks.is_headed; /* 1,5 kg */
    return blanks.shape;
}
