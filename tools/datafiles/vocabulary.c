#include "tools/datafiles/vocabulary.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "host/core/utf8.h"
#include "tools/datafiles/csv_escape.h"
#include "tools/datafiles/decimal.h"

mgpu_number_text mgpu_spell_number(double value) {
    mgpu_number_text number;
    snprintf(number.text, sizeof number.text, "%.*g", value == floor(value) ? 20 : 15,
             value == 0 ? 0 : value);
    return number;
}

mgpu_status mgpu_vocabulary_refuse(const mgpu_word *word, const char *fault, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, fault);
    vsnprintf(text, sizeof text, fault, arguments);
    va_end(arguments);
    if (word->column == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s: the label '%.60s' in row %" PRId64 " %s", word->path,
                         word->text, word->first, text);
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s, line %" PRId64 ", column %" PRId64 ": '%.60s' %s",
                     word->path, word->first, word->column, word->text, text);
}

mgpu_status mgpu_vocabulary_require_numbers(const mgpu_vocabulary *v) {
    for (int64_t i = 0; i < v->count; i++)
        if (isnan(v->words[i].value))
            return mgpu_vocabulary_refuse(
                &v->words[i],
                mgpu_is_missing(mgpu_text_of(v->words[i].text))
                    ? "is not a number, but a missing value; correct it, or give --drop-missing"
                    : "is not a number; correct it, or classify if the labels are names");
    return MGPU_OK;
}

static mgpu_word describe(const mgpu_vocabulary *v, const char *text, bool is_marked,
                          int64_t place) {
    mgpu_decimal number;
    const bool is_number = !is_marked && mgpu_decimal_parse(mgpu_text_of(text), &number);
    const bool is_code = !text[strspn(text, "0123456789")] && !mgpu_is_plain_integer(text);
    return (mgpu_word){.text = text,
                       .value = is_number ? number.value : NAN,
                       .is_name = is_marked || is_code,
                       .first = place,
                       .path = v->path,
                       .column = v->column};
}

static mgpu_status add_word(mgpu_vocabulary *v, mgpu_word word) {
    if (v->count == MGPU_MAX_CLASS_NAMES)
        return mgpu_vocabulary_refuse(&word, "is one class more than the %d that there may be",
                                      MGPU_MAX_CLASS_NAMES);
    if (!*word.text || strlen(word.text) > MGPU_MAX_CLASS_NAME_BYTES)
        return mgpu_vocabulary_refuse(&word, "is no name for a class, which has 1 to %d bytes",
                                      MGPU_MAX_CLASS_NAME_BYTES);
    if (!v->index)
        v->index = json_object();
    if (json_object_set_new_nocheck(v->index, word.text, json_integer(v->count)) != 0)
        return MGPU_OUT_OF_MEMORY(v->path);
    word.text = json_object_iter_key(json_object_iter_at(v->index, word.text));
    mgpu_buffer_add(&v->list, &word, sizeof word);
    v->words = (mgpu_word *)v->list.data;
    v->count = (int64_t)(v->list.bytes / sizeof word);
    return MGPU_OK;
}

mgpu_status mgpu_vocabulary_add(mgpu_vocabulary *v, const char *text, bool is_marked, int64_t place,
                                const mgpu_word **word) {
    const json_t *known = json_object_get(v->index, text);
    const int32_t index = (int32_t)(known ? json_integer_value(known) : v->count);
    if (!known)
        MGPU_TRY(add_word(v, describe(v, text, is_marked, place)));
    if (!v->words || v->list.failed)
        return MGPU_OUT_OF_MEMORY(v->path);
    v->words[index].rows++;
    *word = &v->words[index];
    mgpu_buffer_add(&v->rows, &index, sizeof index);
    return v->rows.failed ? MGPU_OUT_OF_MEMORY(v->path) : MGPU_OK;
}

/* One that is too long is cut a little past the limit, and so is still refused. */
static void spell_text(const mgpu_array *labels, int64_t row, char *text) {
    const int64_t length = labels->shape[labels->rank - 1];
    char *end = text;
    for (int64_t i = 0; i < length && end - text <= MGPU_MAX_CLASS_NAME_BYTES; i++) {
        const uint32_t code = (uint32_t)mgpu_array_get(labels, row * length + i);
        if (labels->type == MGPU_ELEMENT_U8)
            *end++ = (char)code;
        else
            end += mgpu_utf8_encode(code, end);
    }
    *end = '\0';
}

mgpu_status mgpu_vocabulary_add_array(mgpu_vocabulary *v, const mgpu_array *labels, bool is_text) {
    for (int64_t row = 0; row < labels->shape[0]; row++) {
        char text[MGPU_MAX_CLASS_NAME_BYTES + 8];
        if (is_text)
            spell_text(labels, row, text);
        else
            snprintf(text, sizeof text, "%s", mgpu_spell_number(mgpu_array_get(labels, row)).text);
        const mgpu_word *word;
        MGPU_TRY(mgpu_vocabulary_add(v, text, is_text, row, &word));
        if (!is_text && isnan(word->value))
            return mgpu_vocabulary_refuse(word, "is not finite; correct it, or drop the row");
    }
    return MGPU_OK;
}

static mgpu_status add_kept_rows(mgpu_vocabulary *v, const mgpu_vocabulary *all,
                                 const bool *is_dropped) {
    for (size_t row = 0; row < all->rows.bytes / sizeof(int32_t); row++) {
        const mgpu_word *word = &all->words[((const int32_t *)all->rows.data)[row]];
        const bool is_marked = word->is_name && isnan(word->value);
        v->path = word->path, v->column = word->column;
        if (!is_dropped[row])
            MGPU_TRY(mgpu_vocabulary_add(v, word->text, is_marked, word->first, &word));
    }
    return MGPU_OK;
}

mgpu_status mgpu_vocabulary_drop_rows(mgpu_vocabulary *v, const bool *is_dropped) {
    mgpu_vocabulary all = *v;
    *v = (mgpu_vocabulary){.path = all.path, .column = all.column};
    const mgpu_status status = add_kept_rows(v, &all, is_dropped);
    v->path = all.path, v->column = all.column;
    mgpu_vocabulary_clear(&all);
    return status;
}

void mgpu_vocabulary_clear(mgpu_vocabulary *v) {
    mgpu_buffer_free(&v->list);
    mgpu_buffer_free(&v->rows);
    json_decref(v->index);
    *v = (mgpu_vocabulary){.path = v->path, .column = v->column};
}
