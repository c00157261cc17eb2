#include "host/convert/var_map.h"

#include <stdlib.h>

#include "host/convert/weights.h"
#include "host/core/files.h"
#include "host/formats/json.h"
#include "host/formats/text_file.h"

typedef struct mapping {
    const mgpu_parameters *parameters;
    mgpu_renaming *renamings;
} mapping;

/* A name as people write it: with blanks or quotes around it, or a scope's closing slash. */
static mgpu_text tidy(mgpu_text name) {
    while (name.length > 0 && strchr(" \t\"'", *name.start))
        name = (mgpu_text){name.start + 1, name.length - 1};
    while (name.length > 0 && strchr(" \t\"'/", name.start[name.length - 1]))
        name.length--;
    return mgpu_variable_name(name);
}

static bool names_parameters(const mapping *m, mgpu_text scope) {
    for (int i = 0; i < m->parameters->count; i++)
        if (mgpu_name_after_scope(m->parameters->list[i].name, scope))
            return true;
    return false;
}

/* Of two pairs that cover a parameter, the one that reaches further into its name wins. */
static mgpu_status rename_scope(const mapping *m, mgpu_text ours, mgpu_text theirs) {
    for (int i = 0; i < m->parameters->count; i++) {
        const char *name = m->parameters->list[i].name, *rest = mgpu_name_after_scope(name, ours);
        mgpu_renaming *r = &m->renamings[i];
        if (!rest || (r->theirs && rest < r->rest))
            continue;
        MGPU_REQUIRE(!r->theirs || rest != r->rest ||
                         mgpu_text_equal(theirs, mgpu_text_of(r->theirs)),
                     "the variable map pairs %.*s with both %s and %.*s; keep one",
                     (int)(rest - name), name, r->theirs, (int)theirs.length, theirs.start);
        free(r->theirs);
        *r = (mgpu_renaming){strndup(theirs.start, theirs.length), rest};
        if (!r->theirs)
            return MGPU_OUT_OF_MEMORY("the variable map");
    }
    return MGPU_OK;
}

static mgpu_status add_pair(const mapping *m, mgpu_text left, mgpu_text right) {
    left = tidy(left);
    right = tidy(right);
    MGPU_REQUIRE(left.length > 0 && right.length > 0,
                 "the variable map's pair '%.*s=%.*s' lacks a name; write it as ours=theirs",
                 (int)left.length, left.start, (int)right.length, right.start);
    if (names_parameters(m, left))
        return rename_scope(m, left, right);
    MGPU_REQUIRE(names_parameters(m, right),
                 "neither side of the variable map's pair '%.*s=%.*s' names a parameter; they run "
                 "from '%s' to '%s'",
                 (int)left.length, left.start, (int)right.length, right.start,
                 m->parameters->list[0].name, m->parameters->list[m->parameters->count - 1].name);
    return rename_scope(m, right, left);
}

static mgpu_status add_list(const mapping *m, const char *list) {
    for (mgpu_text item; mgpu_next_item(&list, &item);) {
        if (item.length == 0)
            continue;
        const char *equals = memchr(item.start, '=', item.length), *end = item.start + item.length;
        MGPU_REQUIRE(equals && !memchr(equals + 1, '=', (size_t)(end - equals - 1)),
                     "the variable map holds '%.*s', which is not one pair; write ours=theirs, "
                     "with commas between pairs",
                     item.length < 200 ? (int)item.length : 200, item.start);
        MGPU_TRY(add_pair(m, (mgpu_text){item.start, (size_t)(equals - item.start)},
                          (mgpu_text){equals + 1, (size_t)(end - equals - 1)}));
    }
    return MGPU_OK;
}

static mgpu_status add_object(const mapping *m, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        MGPU_REQUIRE(json_is_string(value),
                     "the variable map's value for \"%s\" is no string; give a name in quotes",
                     key);
        MGPU_TRY(add_pair(m, mgpu_text_of(key), mgpu_text_of(json_string_value(value))));
    }
    return MGPU_OK;
}

static bool is_json(const char *text) {
    return text[strspn(text, " \t\r\n")] == '{';
}

static mgpu_status add_json(const mapping *m, const char *text) {
    json_error_t error;
    json_t *object = mgpu_json_parse(text, strlen(text), &error);
    MGPU_REQUIRE(object, "the variable map is not valid JSON at line %d: %s", error.line,
                 error.text);
    const mgpu_status status = add_object(m, object);
    json_decref(object);
    return status;
}

/* Cuts the text into its lines, each of which is a list and then perhaps a comment. */
static mgpu_status add_lines(const mapping *m, char *text) {
    MGPU_REQUIRE(text[strspn(text, " \t\r\n")],
                 "the variable map is empty; write ours=theirs in it");
    for (char *line; (line = strsep(&text, "\n"));)
        MGPU_TRY(add_list(m, strsep(&line, "#")));
    return MGPU_OK;
}

mgpu_status mgpu_var_map_read(const char *map, const mgpu_parameters *parameters,
                              mgpu_renaming *renamings) {
    const mapping m = {parameters, renamings};
    if (!map || !*map)
        return MGPU_OK;
    MGPU_REQUIRE(parameters->count > 0, "the model has no parameters for a variable map to name");
    if (!mgpu_is_file(map)) {
        MGPU_REQUIRE(is_json(map) || strchr(map, '='),
                     "the variable map '%.200s' is neither a file nor pairs such as ours=theirs",
                     map);
        return is_json(map) ? add_json(&m, map) : add_list(&m, map);
    }
    char *text;
    MGPU_TRY(mgpu_text_file_read(map, MGPU_MAX_SETTINGS_BYTES, &text));
    const mgpu_status status = is_json(text) ? add_json(&m, text) : add_lines(&m, text);
    if (status != MGPU_OK)
        mgpu_set_error("%s: %s", map, mgpu_last_error());
    free(text);
    return status;
}
