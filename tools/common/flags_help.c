/* What --help prints of a table of options. */
#include <string.h>

#include "tools/common/flags.h"

enum { HELP_INDENT = 28, HELP_WIDTH = 80 };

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
    const int column = fprintf(out, "  --%s%s%s", flag_name(f).text, flag_takes_value(f) ? " " : "",
                               flag_takes_value(f) ? f->placeholder : "");
    char fallback[sizeof(phrase)] = "", text[1024];
    if (f->fallback && *f->fallback)
        snprintf(fallback, sizeof fallback, " (%s)", f->fallback);
    snprintf(text, sizeof text, "%s%s%s%s", f->choices ? flag_list_choices(f->choices).text : "",
             f->choices && *f->help ? ": " : "", f->help, fallback);
    print_wrapped(text, column, out);
}

void flags_print_help(flag_table table, FILE *out) {
    for (const flag *f = table.flags; f < table.flags + table.count; f++) {
        if (f->kind == FLAG_HEADING)
            fprintf(out, "\n%s:\n", f->help);
        else if (flag_has_name(f))
            print_flag(f, out);
    }
}
