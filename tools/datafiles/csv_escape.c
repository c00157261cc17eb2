#include "tools/datafiles/csv_escape.h"

#include "tools/datafiles/decimal.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { EXACT_DIGITS = 15 };

bool mgpu_is_plain_integer(const char *text) {
    const char *digits = text + (*text == '-');
    const size_t count = strspn(digits, DIGITS);
    return count >= 1 && count <= EXACT_DIGITS && !digits[count] &&
           (*digits != '0' || strcmp(text, "0") == 0);
}

static bool is_word(mgpu_text word, const char *known) {
    return mgpu_text_alike(word, mgpu_text_of(known));
}

static bool is_month(mgpu_text word) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (size_t i = 0; word.length >= 3 && i < sizeof months / sizeof *months; i++)
        if (word.length <= strlen(months[i]) &&
            mgpu_text_alike(word, (mgpu_text){months[i], word.length}))
            return true;
    return false;
}

/* Whether it has digits, and no letters but those of a number, a date or a time. */
static bool could_be_a_value(const char *name) {
    const char *first_digit = strpbrk(name, DIGITS);
    for (const char *at = name; first_digit && (at = strpbrk(at, LETTERS));) {
        const mgpu_text word = {at, strspn(at, LETTERS)};
        const bool is_suffix = is_word(word, "e") || is_word(word, "d") || is_word(word, "t") ||
                               is_word(word, "am") || is_word(word, "pm");
        if (!is_month(word) && !(is_suffix && at > first_digit))
            return false;
        at += word.length;
    }
    return first_digit != NULL;
}

/* One that would seem marked needs a mark too. */
static bool needs_mark(const char *name) {
    const char *bare = name + strspn(name, "'");
    const mgpu_text text = mgpu_text_of(bare);
    if (!*bare || mgpu_is_plain_integer(bare))
        return false;
    return strchr("=+-@#\t\r\n ", *bare) || is_word(text, "true") || is_word(text, "false") ||
           mgpu_is_failed_number(text) || could_be_a_value(bare);
}

bool mgpu_spreadsheet_is_marked(const char *cell) {
    return *cell == '\'' && needs_mark(cell + 1);
}

void mgpu_spreadsheet_add_name(mgpu_buffer *text, const char *name) {
    const bool quoted = strpbrk(name, ",;|\"\t\r\n") != NULL;
    mgpu_buffer_add(text, "\"", quoted);
    mgpu_buffer_add(text, "'", needs_mark(name));
    for (const char *c = name; *c; c++)
        mgpu_buffer_add(text, *c == '"' ? "\"\"" : c, *c == '"' ? 2 : 1);
    mgpu_buffer_add(text, "\"", quoted);
}
