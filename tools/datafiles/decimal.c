#include "tools/datafiles/decimal.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    WORD_DIGITS = 19,  /* always fit 64 bits */
    MAX_LENGTH = 400,  /* "%f" of the greatest double is shorter */
    DOUBLE_POWER = 22, /* the last power of ten that is exact in 53 bits */
    WIDE_POWER = 27,   /* and in 64 */
    HUGE_EXPONENT = 100000
};

static const long double powers[WIDE_POWER + 1] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                                   1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                                   1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                                   1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};

/* The value is all the digits, as one whole number, times ten to the exponent. */
typedef struct parts {
    mgpu_text whole, fraction;
    uint64_t digits; /* modulo 2^64 */
    int exponent;
} parts;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static mgpu_text take_digits(const char **cursor, const char *end, uint64_t *digits) {
    const char *start = *cursor, *at = start;
    uint64_t value = *digits;
    for (; at < end && is_digit(*at); at++)
        value = 10 * value + (uint64_t)(*at - '0');
    *digits = value;
    *cursor = at;
    return (mgpu_text){start, (size_t)(at - start)};
}

/* Fortran drops the letter to make room for a third digit. */
static bool read_exponent(const char *at, const char *end, bool has_mark, int *exponent) {
    const int letter = *at | ('a' - 'A');
    if (letter == 'e' || letter == 'd' || letter == 'q')
        at++;
    else if (!has_mark || end - at != 4 || at[1] == '0')
        return false;
    const bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    const char *first = at;
    for (; at < end && is_digit(*at); at++)
        if (*exponent < HUGE_EXPONENT)
            *exponent = 10 * *exponent + (*at - '0');
    *exponent *= negative ? -1 : 1;
    return at == end && at > first;
}

/* With exact operands, one product or quotient is correctly rounded. Rounding a wide one again goes
 * wrong only if it lies just between two doubles. */
static bool convert_quickly(const parts *p, double *value) {
    size_t length = p->whole.length + p->fraction.length;
    for (const char *c = p->whole.start; length > WORD_DIGITS && (*c == '0' || !is_digit(*c)); c++)
        length -= *c == '0';
    const int size = abs(p->exponent);
    if (length > WORD_DIGITS || size > WIDE_POWER)
        return false;
    if (p->digits >> DBL_MANT_DIG == 0 && size <= DOUBLE_POWER) {
        const double digits = (double)(int64_t)p->digits, power = (double)powers[size];
        *value = p->exponent < 0 ? digits / power : digits * power;
        return true;
    }
    const long double wide = p->exponent < 0 ? p->digits / powers[size] : p->digits * powers[size];
    *value = (double)wide;
    const long double opposite = wide + (wide - *value);
    return LDBL_MANT_DIG >= 64 && (wide == *value || (double)opposite != opposite);
}

/* The locale has no say in a number that has no decimal mark. */
static double convert_slowly(const parts *p) {
    char text[MAX_LENGTH + 16], *end = mempcpy(text, p->whole.start, p->whole.length);
    sprintf(mempcpy(end, p->fraction.start, p->fraction.length), "e%d", p->exponent);
    return strtod(text, NULL);
}

bool mgpu_decimal_parse(mgpu_text text, mgpu_decimal *number) {
    if (text.length == 0 || text.length > MAX_LENGTH)
        return false;
    const char *at = text.start, *end = at + text.length;
    const bool negative = *at == '-';
    at += negative || *at == '+';
    parts p = {.fraction = {at, 0}};
    p.whole = take_digits(&at, end, &p.digits);
    number->mark = at < end && (*at == '.' || *at == ',') ? *at++ : '\0';
    if (number->mark)
        p.fraction = take_digits(&at, end, &p.digits);
    if (p.fraction.length == 0 && (p.whole.length == 0 || number->mark == ','))
        return false;
    if (at < end && !read_exponent(at, end, number->mark, &p.exponent))
        return false;
    number->grouped = p.fraction.length == 3 && at == end && p.whole.length >= 1 &&
                      p.whole.length <= 3 && *p.whole.start != '0';
    p.exponent -= (int)p.fraction.length;
    double size;
    if (!convert_quickly(&p, &size))
        size = convert_slowly(&p);
    number->value = negative ? -size : size;
    return true;
}

bool mgpu_is_failed_number(mgpu_text text) {
    static const char *const words[] = {"nan",     "inf",    "infinity", "#n/a",  "#div/0!",
                                        "#value!", "#name?", "#num!",    "#ref!", "#null!"};
    if (text.length > 0 && (*text.start == '-' || *text.start == '+'))
        text = (mgpu_text){text.start + 1, text.length - 1};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (mgpu_text_alike(text, mgpu_text_of(words[i])))
            return true;
    return false;
}

/* In this case only, since Na is sodium and "none" a likely class. */
bool mgpu_is_missing(mgpu_text text) {
    return text.length == 0 || mgpu_is_failed_number(text) ||
           mgpu_is_one_of(text, "NA,N/A,n/a,<NA>,NULL,null,?");
}

bool mgpu_is_number_or_missing(mgpu_text text) {
    mgpu_decimal number;
    return mgpu_decimal_parse(text, &number) || (text.length > 0 && mgpu_is_missing(text));
}
