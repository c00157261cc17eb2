/* Command-line options from a table, which gives each one's parsing, default, help and record. */
#ifndef MGPU_TOOLS_COMMON_FLAGS_H
#define MGPU_TOOLS_COMMON_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "host/formats/json.h"
#include "mgpu/status.h"

typedef enum flag_kind {
    FLAG_HEADING,  /* no option: `help` opens a section of the help */
    FLAG_ACTION,   /* a switch that does something other than the job, and so is not recorded */
    FLAG_SWITCH,   /* true or false; `choices` may add values above 1 to those */
    FLAG_OPERAND,  /* a text that is given by its place, and must be; the help leaves it out */
    FLAG_OPERANDS, /* all the remaining ones, of which there must be one, in a flag_list */
    FLAG_TEXT,
    FLAG_INTEGER,
    FLAG_SIZE, /* bytes, typed with or without a unit */
    FLAG_REAL,
    FLAG_CHOICE
} flag_kind;

/* What it means for a run that is resumed if an option has another value than before. */
typedef enum flag_role {
    FLAG_FREE,    /* nothing: the option says where the run goes on, or what it reports */
    FLAG_TUNABLE, /* the results from here on differ */
    FLAG_FIXED    /* it contradicts the checkpoint */
} flag_role;

typedef struct flag_value {
    bool given; /* on the command line or in a file */
    bool from_file;
    bool set;         /* given, defaulted or filled in later; else it is recorded as null */
    const char *text; /* as typed */
    int64_t integer;  /* also a switch's 0 or 1, and a choice's value */
    double real;
} flag_value;

enum { FLAG_MAX_OPERANDS = 4096 };

typedef struct flag_list {
    flag_value last;
    const char *items[FLAG_MAX_OPERANDS];
    int count;
} flag_list;

/* A list of them ends with a NULL name. Of two names for a value, the first is recorded. */
typedef struct flag_choice {
    const char *name;
    int value;
} flag_choice;

typedef struct flag {
    const char *name; /* with '_', as recorded; the help shows '-' */
    size_t offset;    /* of its flag_value, within the caller's struct */
    const char *placeholder;
    const char *help;
    const char *fallback; /* the default, as it would be typed; NULL leaves the value unset */
    const char *synonym;  /* what users may type in its place, for which it is suggested */

    flag_kind kind;
    flag_role role;
    bool may_be_empty;         /* text */
    bool above_min, below_max; /* the limit itself is out of range */
    double min, max;           /* numbers; a `max` of 0 is no limit */
    const char *word;          /* an integer may be this word, which leaves it given but unset */
    const flag_choice *choices;
} flag;

/* Rows of a table. The last arguments are the help, and then any other fields. */
/* clang-format off */
#define FLAG_OF(values, type, field, value, ...) \
    {.kind = FLAG_##type, .name = #field, .offset = offsetof(values, field), \
     .placeholder = (value), .help = __VA_ARGS__}
#define FLAG_OPERAND_OF(values, field, value) FLAG_OF(values, OPERAND, field, value, "")
#define FLAG_HEADING_OF(title) {.kind = FLAG_HEADING, .help = (title)}
/* clang-format on */

typedef struct flag_table {
    const flag *flags;
    size_t count;
} flag_table;

static inline flag_value *flag_value_in(const void *values, const flag *f) {
    return (flag_value *)((char *)values + f->offset);
}

bool flag_has_name(const flag *f);
bool flag_takes_value(const flag *f);

/* `names` are as recorded, with commas between. */
bool flag_is_one_of(const flag *f, const char *names);

/* The option that `argument` names, as "--lr" or "--lr=1" does. A refusal suggests the nearest. */
mgpu_status flags_find(flag_table table, const char *argument, const flag **found);

/* Checks `text`, and makes it the option's value. It must outlive `values`. */
mgpu_status flag_assign(const flag *f, const char *text, bool given, void *values);

/* Fills `values`, a zeroed struct, from the defaults and then from argv[1...]. Of an option that is
 * given twice, the last counts. Texts point into `argv`. */
mgpu_status flags_parse(flag_table table, int argc, char *const *argv, void *values);

/* Gives `value` to the option called `name`, as a file does: one given on the command line wins,
 * and null is no value. A list counts as its items with commas between. The text is kept in
 * `texts`, a JSON list that must outlive the values. */
mgpu_status flags_take_json(flag_table table, const char *name, const json_t *value, json_t *texts,
                            void *values);

void flags_print_help(flag_table table, FILE *out);

/* Short texts are returned by value, to be used within one expression. */
typedef struct phrase {
    char text[160];
} phrase;

/* As it is typed, less the two dashes. */
phrase flag_name(const flag *f);

/* "a, b or c" */
phrase flag_list_choices(const flag_choice *choices);

/* An object with every option's value; NULL when out of memory. */
json_t *flags_to_json(flag_table table, const void *values);

#endif
