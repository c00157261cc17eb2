#include "tools/datafiles/classes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/core/text.h"
#include "tools/datafiles/decimal.h"
#include "tools/datafiles/labels.h"

enum { FEW_CLASSES = 32, SMALL_LABEL = 16, RECURRING_ROWS = 4, LISTED_CLASSES = 10 };

/* The classes that the words make, in order. Spellings of one number are one class, unless some
 * word is a name. */
typedef struct label_counts {
    mgpu_word *classes;
    int64_t count, rows, text_words, text_rows;
    bool has_names, has_marked, has_fractions;
} label_counts;

static int by_text(const void *a, const void *b) {
    return strcmp(((const mgpu_word *)a)->text, ((const mgpu_word *)b)->text);
}

static int by_value(const void *a, const void *b) {
    const double x = ((const mgpu_word *)a)->value, y = ((const mgpu_word *)b)->value;
    return (x > y) - (x < y);
}

static void merge_equal_numbers(label_counts *c) {
    mgpu_word *last = c->classes;
    for (const mgpu_word *word = last + 1; word < c->classes + c->count; word++) {
        if (word->value == last->value)
            last->rows += word->rows;
        else
            *++last = *word;
    }
    c->count = last + 1 - c->classes;
}

static mgpu_status count_labels(const mgpu_vocabulary *v, label_counts *c) {
    *c = (label_counts){.classes = malloc(v->list.bytes), .count = v->count};
    if (!c->classes)
        return MGPU_OUT_OF_MEMORY(v->path);
    memcpy(c->classes, v->words, v->list.bytes);
    for (const mgpu_word *word = v->words; word < v->words + v->count; word++) {
        const bool is_text = isnan(word->value);
        c->rows += word->rows;
        c->text_words += is_text;
        c->text_rows += is_text ? word->rows : 0;
        c->has_names |= is_text || word->is_name;
        c->has_marked |= is_text && word->is_name;
        c->has_fractions |= !is_text && word->value != floor(word->value);
    }
    qsort(c->classes, (size_t)c->count, sizeof *c->classes, c->text_words ? by_text : by_value);
    if (!c->has_names)
        merge_equal_numbers(c);
    return MGPU_OK;
}

/* ---- Classes or values ---- */

/* An "n/a" among numbers is a fault, but the characters 0 to 9 and A to F are classes. */
static bool texts_seem_classes(const label_counts *c) {
    return c->has_marked || 2 * c->text_rows >= c->rows ||
           (c->text_words > 1 && !c->has_fractions && 10 * c->text_rows >= c->rows);
}

/* Prices and ages are whole numbers too, but they are many, and do not count from 0 or 1. */
static bool whole_numbers_seem_classes(const label_counts *c) {
    const double least = c->classes[0].value, greatest = c->classes[c->count - 1].value;
    const bool are_counted = (least == 0 || least == 1) && greatest <= 1.1 * (double)c->count;
    const bool are_few = c->count <= FEW_CLASSES, recur = 2 * c->count <= c->rows;
    return (least >= -1 && greatest < SMALL_LABEL) || are_counted + are_few + recur >= 2;
}

mgpu_status mgpu_classes_guess(const mgpu_vocabulary *words, const mgpu_logger *logger,
                               bool *are_classes) {
    label_counts c;
    MGPU_TRY(count_labels(words, &c));
    const bool whole = c.text_words == 0 && !c.has_fractions;
    *are_classes = whole ? whole_numbers_seem_classes(&c) : c.text_words && texts_seem_classes(&c);
    if (whole && !*are_classes)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "%s has %" PRId64 " different whole numbers as labels, so they are taken as "
                 "values to regress on; set the task if they are classes",
                 words->path, c.count);
    free(c.classes);
    return MGPU_OK;
}

/* ---- Defining ---- */

/* A name in lower case, without spaces, underscores or a last full stop. */
static char *normalized_name(const char *name) {
    char *key = mgpu_lower_copy(name), *to = key;
    for (const char *at = key; at && *at; at++)
        if (*at != ' ' && *at != '_' && !(*at == '.' && !at[1]))
            *to++ = *at;
    if (to)
        *to = '\0';
    return key;
}

static void warn_of_look_alikes(const label_counts *c, const char *path,
                                const mgpu_logger *logger) {
    json_t *seen = json_object();
    const char *twin = NULL;
    for (const mgpu_word *word = c->classes; !twin && word < c->classes + c->count; word++) {
        char *key = normalized_name(word->text);
        twin = key ? json_string_value(json_object_get(seen, key)) : NULL;
        if (twin)
            mgpu_log(logger, MGPU_LOG_WARNING,
                     "%s: '%.60s' and '%.60s' are two classes, though they differ only in case or "
                     "punctuation",
                     path, twin, word->text);
        else if (key)
            json_object_set_new_nocheck(seen, key, json_string_nocheck(word->text));
        free(key);
    }
    json_decref(seen);
}

/* Where classes recur, one that does not is often a slip, or a header that was taken for a row. */
static void warn_of_single_row(const label_counts *c, const char *path, const mgpu_logger *logger) {
    const mgpu_word *word = c->classes, *const end = c->classes + c->count;
    while (word < end && word->rows > 1)
        word++;
    if (word < end && c->rows >= RECURRING_ROWS * c->count)
        mgpu_log(logger, MGPU_LOG_WARNING, "%s has only one row of the class '%.60s'", path,
                 word->text);
}

/* It may as well be North America. */
static void warn_of_missing(const label_counts *c, const char *path, const mgpu_logger *logger) {
    for (const mgpu_word *word = c->classes; word < c->classes + c->count; word++)
        if (!word->is_name && mgpu_is_missing(mgpu_text_of(word->text)))
            mgpu_log(logger, MGPU_LOG_WARNING,
                     "%s: '%s' is taken as a class; if it is a missing label, give --drop-missing",
                     path, word->text);
}

static void log_classes(const label_counts *c, const json_t *names, const char *path,
                        const mgpu_logger *logger) {
    char list[LISTED_CLASSES * 80] = "", *end = list;
    for (int64_t i = 0; i < mgpu_min(c->count, LISTED_CLASSES); i++)
        end += sprintf(end, "%s%.40s (%" PRId64 "%s)", i ? ", " : "", mgpu_name_at(names, i),
                       c->classes[i].rows,
                       i                        ? ""
                       : c->classes[0].rows > 1 ? " rows"
                                                : " row");
    mgpu_log(logger, MGPU_LOG_INFO, "%s has %" PRId64 " classes: %s%s", path, c->count, list,
             c->count > LISTED_CLASSES ? ", ..." : "");
    warn_of_single_row(c, path, logger);
    warn_of_missing(c, path, logger);
    if (c->has_names)
        warn_of_look_alikes(c, path, logger);
}

static mgpu_status name_classes(const mgpu_vocabulary *words, const label_counts *c,
                                json_t **names) {
    *names = json_array();
    for (const mgpu_word *word = c->classes; word < c->classes + c->count; word++) {
        json_t *name = json_string(c->has_names ? word->text : mgpu_spell_number(word->value).text);
        if (!name)
            return mgpu_vocabulary_refuse(word, "is not UTF-8; save the file as UTF-8");
        if (json_array_append_new(*names, name) != 0)
            return MGPU_OUT_OF_MEMORY(words->path);
    }
    return MGPU_OK;
}

static mgpu_status define(const mgpu_vocabulary *words, const label_counts *c, bool always_name,
                          const mgpu_logger *logger, mgpu_schema *schema) {
    if (c->count == 1)
        return mgpu_vocabulary_refuse(words->words,
                                      "is every row's label, and classifying needs two classes; "
                                      "check that these are the labels");
    const double span = c->classes[c->count - 1].value + 1;
    if (!always_name && !c->has_names && !c->has_fractions && c->classes[0].value == 0 &&
        span <= (double)mgpu_labels_most_classes(c->count)) {
        schema->outputs = (int64_t)span;
        int64_t first_unused = 0;
        while (first_unused < c->count && c->classes[first_unused].value == (double)first_unused)
            first_unused++;
        mgpu_labels_warn_of_gaps(words->path, schema->outputs, c->count, first_unused, logger);
        return MGPU_OK;
    }
    schema->outputs = c->count;
    MGPU_TRY(name_classes(words, c, &schema->classes));
    log_classes(c, schema->classes, words->path, logger);
    return MGPU_OK;
}

mgpu_status mgpu_classes_define(const mgpu_vocabulary *words, bool always_name,
                                const mgpu_logger *logger, mgpu_schema *schema) {
    label_counts c;
    MGPU_TRY(count_labels(words, &c));
    const mgpu_status status = define(words, &c, always_name, logger, schema);
    free(c.classes);
    return status;
}

/* ---- Assigning ---- */

static mgpu_status find_class(const mgpu_word *word, const mgpu_schema *schema, const json_t *index,
                              int32_t *found) {
    const double value = word->value;
    if (!schema->classes) {
        const int64_t last = mgpu_max(schema->outputs, 2) - 1;
        if (!(value >= 0 && value <= (double)last && value == floor(value)))
            return mgpu_vocabulary_refuse(
                word, "is not one of the model's classes, 0 to %" PRId64 "; correct it", last);
        *found = (int32_t)value;
        return MGPU_OK;
    }
    const json_t *number = json_object_get(index, word->text);
    if (!number && !isnan(value))
        number = json_object_get(index, mgpu_spell_number(value).text);
    if (!number)
        return mgpu_vocabulary_refuse(word,
                                      "is not one of the training set's classes, such as '%.60s'; "
                                      "correct it, or drop the row",
                                      mgpu_name_at(schema->classes, 0));
    *found = (int32_t)json_integer_value(number);
    return MGPU_OK;
}

static mgpu_status assign(const mgpu_vocabulary *words, const mgpu_schema *schema, json_t *index,
                          int32_t *classes, mgpu_array *labels) {
    for (int64_t i = 0; i < mgpu_list_length(schema->classes); i++)
        if (json_object_set_new(index, mgpu_name_at(schema->classes, i), json_integer(i)) != 0)
            return MGPU_OUT_OF_MEMORY(words->path);
    for (int64_t i = 0; i < words->count; i++)
        MGPU_TRY(find_class(&words->words[i], schema, index, &classes[i]));
    const int64_t rows = labels->shape[0];
    mgpu_array_free(labels);
    *labels = (mgpu_array){.type = MGPU_ELEMENT_I32, .rank = 1, .shape = {rows}};
    MGPU_TRY(mgpu_array_allocate(labels, words->path));
    for (int64_t row = 0; row < rows; row++)
        ((int32_t *)labels->data)[row] = classes[((const int32_t *)words->rows.data)[row]];
    return MGPU_OK;
}

mgpu_status mgpu_classes_assign(const mgpu_vocabulary *words, const mgpu_schema *schema,
                                mgpu_array *labels) {
    json_t *index = json_object();
    int32_t *classes = calloc((size_t)words->count, sizeof *classes);
    const mgpu_status status = index && classes ? assign(words, schema, index, classes, labels)
                                                : MGPU_OUT_OF_MEMORY(words->path);
    free(classes);
    json_decref(index);
    return status;
}
