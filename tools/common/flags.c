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

enum { NAME_BYTES = 64, PHRASE_BYTES = sizeof(phrase), HELP_INDENT = 28, HELP_WIDTH = 80 };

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

static bool has_name(const flag *f) {
    return f->kind != FLAG_HEADING && f->kind != FLAG_OPERAND && f->kind != FLAG_OPERANDS;
}

static bool takes_value(const flag *f) {
    return f->kind != FLAG_SWITCH && f->kind != FLAG_ACTION;
}

/* "a, b or c" */
static phrase list_choices(const flag_choice *choices) {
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
        return list_choices(f->choices ? f->choices : truths);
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

static mgpu_status assign(const flag *f, const char *text, bool given, void *values) {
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
        if (!has_name(f))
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

static mgpu_status find_flag(flag_table table, const char *argument, const flag **found) {
    if (strcmp(argument, "-h") == 0)
        argument = "--help";
    const size_t dashes = strspn(argument, "-");
    MGPU_REQUIRE(
        dashes > 0, "unexpected argument '%.200s'; options look like --name value%s", argument,
        mgpu_is_file(argument) ? ", and a pattern such as 'out/*.nc' needs its quotes" : "");
    const phrase typed = dashed(argument + dashes, strcspn(argument + dashes, "="));
    for (const flag *f = table.flags; dashes == 2 && f < table.flags + table.count; f++) {
        *found = f;
        if (has_name(f) && strcmp(flag_name(f).text, typed.text) == 0)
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
    return assign(f, text, true, values);
}

mgpu_status flags_parse(flag_table table, int argc, char *const *argv, void *values) {
    for (const flag *f = table.flags; f < table.flags + table.count; f++)
        if (f->fallback)
            MGPU_TRY(assign(f, f->fallback, false, values));
    for (int i = 1; i < argc; i++) {
        const flag *f = next_operand(table, values);
        if (f && argv[i][0] != '-' && argv[i][0] != '\0') {
            MGPU_TRY(take_operand(f, argv[i], values));
            continue;
        }
        MGPU_TRY(find_flag(table, argv[i], &f));
        const char *equals = strchr(argv[i], '=');
        const char *text = equals ? equals + 1 : "true";
        if (!equals && takes_value(f)) {
            MGPU_REQUIRE(i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0,
                         "--%s needs a value, as in --%s %s", flag_name(f).text, flag_name(f).text,
                         f->fallback && *f->fallback ? f->fallback : f->placeholder);
            text = argv[++i];
        }
        MGPU_TRY(assign(f, text, true, values));
    }
    const flag *missing = next_operand(table, values);
    MGPU_REQUIRE(!missing || flag_value_in(values, missing)->given,
                 "%s is missing; --help shows the arguments", missing->placeholder);
    return MGPU_OK;
}

/* ---- Values from JSON ---- */

static bool print_scalar(const json_t *value, FILE *out) {
    if (json_is_string(value)) {
        fputs(json_string_value(value), out);
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "true" : "false", out);
    } else if (json_is_integer(value)) {
        fprintf(out, "%lld", json_integer_value(value));
    } else if (json_is_real(value)) {
        char text[32];
        snprintf(text, sizeof text, "%.15g", json_real_value(value));
        fprintf(out, "%.*g", strtod(text, NULL) == json_real_value(value) ? 15 : 17,
                json_real_value(value));
    } else {
        return false;
    }
    return true;
}

/* Appends the value to `texts` as it would be typed. */
static mgpu_status add_text(const flag *f, const json_t *value, json_t *texts) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return MGPU_OUT_OF_MEMORY("an option");
    bool plain = json_is_array(value) || print_scalar(value, out);
    for (size_t i = 0; plain && i < json_array_size(value); i++) {
        fputs(i ? "," : "", out);
        plain = print_scalar(json_array_get(value, i), out);
    }
    const bool kept = fclose(out) == 0 && json_array_append_new(texts, json_string(text)) == 0;
    free(text);
    MGPU_REQUIRE(plain, "--%s takes a text, a number, true, false, or a list of those",
                 flag_name(f).text);
    return kept ? MGPU_OK : MGPU_OUT_OF_MEMORY("an option");
}

mgpu_status flags_take_json(flag_table table, const char *name, const json_t *value, json_t *texts,
                            void *values) {
    phrase argument;
    snprintf(argument.text, sizeof argument.text, "--%s", name + strspn(name, "-"));
    const flag *f = table.flags;
    MGPU_TRY(find_flag(table, argument.text, &f));
    MGPU_REQUIRE(f->kind != FLAG_ACTION && !strchr(name, '='), "%s belongs on the command line",
                 argument.text);
    flag_value *target = flag_value_in(values, f);
    if (json_is_null(value) || (target->given && !target->from_file))
        return MGPU_OK;
    MGPU_TRY(add_text(f, value, texts));
    MGPU_TRY(assign(f, json_string_value(json_array_get(texts, json_array_size(texts) - 1)), true,
                    values));
    target->from_file = true;
    return MGPU_OK;
}

/* ---- Help ---- */

/* Prints the words of `text` after the `column` characters that the line has so far. */
static void print_wrapped(const char *text, int column, FILE *out) {
    for (bool first = true; *text; first = false) {
        const int length = (int)strcspn(text, " ");
        if (first ? column + 2 > HELP_INDENT : column + 1 + length > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        const int gap = column < HELP_INDENT ? HELP_INDENT - column : 1;
        column += fprintf(out, "%*s%.*s", gap, "", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', out);
}

static void print_flag(const flag *f, FILE *out) {
    const int column = fprintf(out, "  --%s%s%s", flag_name(f).text, takes_value(f) ? " " : "",
                               takes_value(f) ? f->placeholder : "");
    char fallback[PHRASE_BYTES] = "", text[1024];
    if (f->fallback && *f->fallback)
        snprintf(fallback, sizeof fallback, " (%s)", f->fallback);
    snprintf(text, sizeof text, "%s%s%s%s", f->choices ? list_choices(f->choices).text : "",
             f->choices && *f->help ? ": " : "", f->help, fallback);
    print_wrapped(text, column, out);
}

void flags_print_help(flag_table table, FILE *out) {
    for (const flag *f = table.flags; f < table.flags + table.count; f++) {
        if (f->kind == FLAG_HEADING)
            fprintf(out, "\n%s:\n", f->help);
        else if (has_name(f))
            print_flag(f, out);
    }
}

/* ---- The record ---- */

static json_t *value_json(const flag *f, const flag_value *value) {
    if (f->kind == FLAG_SWITCH && value->integer <= 1)
        return json_boolean(value->integer);
    if (!value->set)
        return json_null();
    if (f->kind == FLAG_INTEGER || f->kind == FLAG_SIZE)
        return json_integer(value->integer);
    if (f->kind == FLAG_REAL)
        return mgpu_json_number(value->real);
    for (const flag_choice *choice = f->choices; choice && choice->name; choice++)
        if (choice->value == value->integer)
            return json_string(choice->name);
    return mgpu_json_text(value->text);
}

json_t *flags_to_json(flag_table table, const void *values) {
    json_t *object = json_object();
    for (const flag *f = table.flags; f < table.flags + table.count; f++) {
        if (f->kind == FLAG_HEADING || f->kind == FLAG_ACTION)
            continue;
        if (json_object_set_new(object, f->name, value_json(f, flag_value_in(values, f))) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}
