/* Options from a JSON file, and as JSON for a record. */
#include <stdlib.h>
#include <string.h>

#include "host/core/error.h"
#include "tools/common/flags.h"

/* ---- Reading ---- */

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
    MGPU_TRY(flags_find(table, argument.text, &f));
    MGPU_REQUIRE(f->kind != FLAG_ACTION && !strchr(name, '='), "%s belongs on the command line",
                 argument.text);
    flag_value *target = flag_value_in(values, f);
    if (json_is_null(value) || (target->given && !target->from_file))
        return MGPU_OK;
    MGPU_TRY(add_text(f, value, texts));
    MGPU_TRY(flag_assign(f, json_string_value(json_array_get(texts, json_array_size(texts) - 1)),
                         true, values));
    target->from_file = true;
    return MGPU_OK;
}

/* ---- Writing ---- */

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
