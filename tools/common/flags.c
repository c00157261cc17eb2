#include "tools/common/flags.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/core/files.h"
#include "host/core/sizes.h"
#include "host/core/text.h"

enum { NAME_BYTES = 64 };

/* The first `length` bytes of a name, with '-' for '_'. */
static phrase dashed(const char *name, size_t length) {
    phrase result = {""};
    for (size_t i = 0; i < length && i < NAME_BYTES - 1 && name[i]; i++)
        result.text[i] = name[i] == '_' ? '-' : name[i];
    return result;
}

phrase flag_name(const flag *f) {
    return dashed(f->name, NAME_BYTES);
}

bool flag_is_one_of(const flag *f, const char *names) {
    return f->name && mgpu_is_one_of(mgpu_text_of(f->name), names);
}

bool flag_has_name(const flag *f) {
    return f->kind != FLAG_HEADING && f->kind != FLAG_OPERAND && f->kind != FLAG_OPERANDS;
}

bool flag_takes_value(const flag *f) {
    return f->kind != FLAG_SWITCH && f->kind != FLAG_ACTION;
}

phrase flag_list_choices(const flag_choice *choices) {
    phrase list = {""};
    for (const flag_choice *choice = choices; choice->name; choice++) {
        const size_t used = strlen(list.text);
        const char *separator = choice == choices ? "" : choice[1].name ? ", " : " or ";
        snprintf(list.text + used, sizeof list.text - used, "%s%s", separator, choice->name);
    }
    return list;
}

/* ---- Values ---- */

static const flag_choice truths[] = {{"true", 1}, {"false", 0}, {NULL, 0}};

static bool read_integer(const char *text, flag_value *value) {
    errno = 0;
    value->integer = mgpu_parse_integer(text + (*text == '+'));
    value->real = (double)value->integer;
    return value->integer >= 0 && errno == 0;
}

/* A decimal number, or a fraction such as 1/255, within the range of the floats that it becomes. */
static bool read_real(const char *text, flag_value *value) {
    char *end;
    errno = 0;
    value->real = strtod(text, &end);
    if (end != text && *end == '/')
        value->real /= strtod(end + 1, &end);
    const double size = fabs(value->real);
    /* strtod alone would take spaces, hexadecimal, "nan" and "inf". */
    return *text && !text[strspn(text, "0123456789+-.eE/")] && *end == '\0' && errno == 0 &&
           (size == 0 || (size >= FLT_MIN && size <= FLT_MAX));
}

/* As GNU's tools read them: 1G and 1GiB are 2^30 bytes, and 1GB is 10^9. */
static bool read_size(const char *text, flag_value *value) {
    static const char prefixes[] = "KMGT";
    char *unit;
    double bytes = strtod(text, &unit);
    if (unit == text || unit > text + strspn(text, "0123456789."))
        return false;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    const char *rest = prefix ? unit + 1 : unit;
    const bool decimal = strcasecmp(rest, "B") == 0;
    if (*rest && !decimal && !(prefix && strcasecmp(rest, "iB") == 0))
        return false;
    bytes *= prefix ? pow(decimal ? 1000 : 1024, (double)(prefix - prefixes + 1)) : 1;
    value->integer = bytes < 0x1p62 ? llround(bytes) : 0;
    return bytes >= 1 && value->integer > 0 && (prefix || bytes == floor(bytes));
}

static bool read_choice(const char *text, const flag_choice *choices, flag_value *value) {
    for (const flag_choice *choice = choices; choice->name; choice++) {
        value->integer = choice->value;
        if (strcmp(dashed(text, NAME_BYTES).text, dashed(choice->name, NAME_BYTES).text) == 0)
            return true;
    }
    return false;
}

static bool in_range(const flag *f, double number) {
    const bool high_enough = f->above_min ? number > f->min : number >= f->min;
    return high_enough && (f->max == 0 || (f->below_max ? number < f->max : number <= f->max));
}

static bool read_value(const flag *f, const char *text, flag_value *value) {
    *value = (flag_value){.set = !f->word || strcmp(text, f->word) != 0, .text = text};
    switch (f->kind) {
    case FLAG_INTEGER:
        return !value->set || (read_integer(text, value) && in_range(f, value->real));
    case FLAG_SIZE:
        return read_size(text, value);
    case FLAG_REAL:
        return read_real(text, value) && in_range(f, value->real);
    case FLAG_CHOICE:
        return read_choice(text, f->choices, value);
    case FLAG_OPERAND:
    case FLAG_OPERANDS:
    case FLAG_TEXT:
        return text[0] != '\0' || f->may_be_empty;
    default:
        return read_choice(text, f->choices ? f->choices : truths, value);
    }
}

static phrase describe_values(const flag *f) {
    if (f->kind == FLAG_TEXT)
        return (phrase){"a text that is not empty"};
    if (f->kind == FLAG_SIZE)
        return (phrase){"a number of bytes above 0, or one with a unit, as in 512M or 1.5GiB"};
    if (f->kind != FLAG_INTEGER && f->kind != FLAG_REAL)
        return flag_list_choices(f->choices ? f->choices : truths);
    char upper[48] = "";
    if (f->max != 0)
        snprintf(upper, sizeof upper, " and %s %.16g", f->below_max ? "below" : "at most", f->max);
    phrase wanted;
    snprintf(wanted.text, sizeof wanted.text, "a %s %s %g%s%s%s",
             f->kind == FLAG_INTEGER ? "whole number, in digits," : "number, in fp32's range,",
             f->above_min ? "above" : "of at least", f->min, upper, f->word ? ", or " : "",
             f->word ? f->word : "");
    return wanted;
}

mgpu_status flag_assign(const flag *f, const char *text, bool given, void *values) {
    flag_value *value = flag_value_in(values, f);
    MGPU_REQUIRE(read_value(f, text, value), "--%s cannot be '%.200s'; give %s", flag_name(f).text,
                 text, describe_values(f).text);
    value->given = given;
    return MGPU_OK;
}

/* ---- Names ---- */

/* The insertions, deletions and changes that turn one name into the other. */
static int64_t edit_distance(const char *a, const char *b) {
    const size_t length = strlen(b);
    int64_t row[NAME_BYTES] = {0};
    for (size_t j = 0; j <= length; j++)
        row[j] = (int64_t)j;
    for (; *a; a++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const int64_t changed = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = mgpu_min(changed, mgpu_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* 0 for the same name, and 1 for nothing in common. A part of a name, as "dropout" is of
 * "dropout-keep-prob", counts as near. */
static double name_distance(const char *typed, const char *name) {
    const size_t a = strlen(typed), b = strlen(name);
    const double share = (double)edit_distance(typed, name) / (double)(a > b ? a : b);
    const bool part = (a >= 3 && strstr(name, typed)) || (b >= 4 && strstr(typed, name));
    return part ? share / 3 : share;
}

static mgpu_status unknown_option(flag_table table, const char *argument, const char *typed) {
    const flag *nearest = NULL;
    double best = 0.55; /* further than this, a suggestion would only mislead */
    for (const flag *f = table.flags; f < table.flags + table.count; f++) {
        if (!flag_has_name(f))
            continue;
        const double distance = fmin(name_distance(typed, flag_name(f).text),
                                     f->synonym ? name_distance(typed, f->synonym) : 1);
        if (distance < best) {
            best = distance;
            nearest = f;
        }
    }
    const int length = (int)mgpu_min((int64_t)strcspn(argument, "="), NAME_BYTES);
    MGPU_REQUIRE(nearest, "unknown option %.*s; --help lists the options", length, argument);
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "unknown option %.*s; did you mean --%s?", length,
                     argument, flag_name(nearest).text);
}

mgpu_status flags_find(flag_table table, const char *argument, const flag **found) {
    if (strcmp(argument, "-h") == 0)
        argument = "--help";
    const size_t dashes = strspn(argument, "-");
    MGPU_REQUIRE(
        dashes > 0, "unexpected argument '%.200s'; options look like --name value%s", argument,
        mgpu_is_file(argument) ? ", and a pattern such as 'out/*.nc' needs its quotes" : "");
    const phrase typed = dashed(argument + dashes, strcspn(argument + dashes, "="));
    for (const flag *f = table.flags; dashes == 2 && f < table.flags + table.count; f++) {
        *found = f;
        if (flag_has_name(f) && strcmp(flag_name(f).text, typed.text) == 0)
            return MGPU_OK;
    }
    return unknown_option(table, argument, typed.text);
}

static const flag *next_operand(flag_table table, const void *values) {
    for (const flag *f = table.flags; f < table.flags + table.count; f++)
        if (f->kind == FLAG_OPERANDS ||
            (f->kind == FLAG_OPERAND && !flag_value_in(values, f)->given))
            return f;
    return NULL;
}

static mgpu_status take_operand(const flag *f, const char *text, void *values) {
    if (f->kind == FLAG_OPERANDS) {
        flag_list *list = (flag_list *)flag_value_in(values, f);
        MGPU_REQUIRE(list->count < FLAG_MAX_OPERANDS, "there may be at most %d arguments",
                     FLAG_MAX_OPERANDS);
        list->items[list->count++] = text;
    }
    return flag_assign(f, text, true, values);
}

mgpu_status flags_parse(flag_table table, int argc, char *const *argv, void *values) {
    for (const flag *f = table.flags; f < table.flags + table.count; f++)
        if (f->fallback)
            MGPU_TRY(flag_assign(f, f->fallback, false, values));
    for (int i = 1; i < argc; i++) {
        const flag *f = next_operand(table, values);
        if (f && argv[i][0] != '-' && argv[i][0] != '\0') {
            MGPU_TRY(take_operand(f, argv[i], values));
            continue;
        }
        MGPU_TRY(flags_find(table, argv[i], &f));
        const char *equals = strchr(argv[i], '=');
        const char *text = equals ? equals + 1 : "true";
        if (!equals && flag_takes_value(f)) {
            MGPU_REQUIRE(i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0,
                         "--%s needs a value, as in --%s %s", flag_name(f).text, flag_name(f).text,
                         f->fallback && *f->fallback ? f->fallback : f->placeholder);
            text = argv[++i];
        }
        MGPU_TRY(flag_assign(f, text, true, values));
    }
    const flag *missing = next_operand(table, values);
    MGPU_REQUIRE(!missing || flag_value_in(values, missing)->given,
                 "%s is missing; --help shows the arguments", missing->placeholder);
    return MGPU_OK;
}
