#include "tools/datafiles/table_columns.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/formats/column_name.h"
#include "tools/datafiles/csv_escape.h"

#define USUAL_LABEL "label"

enum { MISSING = -1, AMBIGUOUS = -2, LISTED_COLUMNS = 6 };

typedef struct finder {
    const mgpu_csv_table *table;
    const mgpu_column_choice *choice;
    const mgpu_logger *logger;
    mgpu_column_roles *roles;
    json_t *exact, *keys; /* from each name, and from its key, to its column */
} finder;

/* ---- Names ---- */

static mgpu_column_key key_of(const char *name) {
    return mgpu_column_key_of(mgpu_text_of(name));
}

static void add_items(json_t *names, const char *list) {
    for (mgpu_text item; mgpu_next_item(&list, &item);)
        json_array_append_new(names, json_stringn_nocheck(item.start, item.length));
}

json_t *mgpu_column_choice_names(const mgpu_column_choice *choice) {
    json_t *names = json_pack("[s]", USUAL_LABEL);
    add_items(names, choice->inputs);
    add_items(names, choice->targets);
    add_items(names, choice->ignored);
    json_array_extend(names, json_object_get(choice->earlier_schema, "features"));
    json_array_extend(names, json_object_get(choice->earlier_schema, "targets"));
    if (choice->schema) {
        json_array_extend(names, choice->schema->features);
        json_array_extend(names, choice->schema->targets);
    }
    json_t *keys = names ? mgpu_column_keys(names) : NULL;
    json_decref(names);
    return keys;
}

static bool enter(json_t *index, const char *name, int64_t column) {
    return json_object_set_new_nocheck(
               index, name, json_integer(json_object_get(index, name) ? AMBIGUOUS : column)) == 0;
}

static mgpu_status index_names(finder *f) {
    for (int64_t column = 0; column < mgpu_list_length(f->table->names); column++) {
        const char *name = mgpu_name_at(f->table->names, column);
        if (!enter(f->exact, name, column) || !enter(f->keys, key_of(name).text, column))
            return MGPU_OUT_OF_MEMORY(f->table->path);
    }
    return MGPU_OK;
}

/* By its key, if there is no exact match. */
static int64_t column_named(const finder *f, const char *name) {
    const json_t *column = json_object_get(f->exact, name);
    column = column ? column : json_object_get(f->keys, key_of(name).text);
    return column ? json_integer_value(column) : MISSING;
}

typedef struct listing {
    char text[LISTED_COLUMNS * 80];
} listing;

/* "4 (mass), 7 (label)". With no `columns`, those from the first on. */
static listing list_columns(const mgpu_csv_table *table, const int64_t *columns, int64_t count) {
    listing list = {""};
    char *end = list.text;
    for (int64_t i = 0; i < mgpu_min(count, LISTED_COLUMNS); i++) {
        const int64_t column = columns ? columns[i] : i;
        const char *name = mgpu_name_at(table->names, column);
        end += sprintf(end, "%s%" PRId64, i ? ", " : "", column + 1);
        end += name ? sprintf(end, " (%.40s)", *name ? name : "no name") : 0;
    }
    if (count > LISTED_COLUMNS)
        sprintf(end, " and %" PRId64 " more", count - LISTED_COLUMNS);
    return list;
}

/* ---- Taking columns ---- */

static void take(const finder *f, int64_t column, mgpu_column_list *list) {
    if (!f->roles->taken[column])
        list->columns[list->count++] = column;
    f->roles->taken[column] = true;
}

static void take_the_rest(const finder *f, mgpu_column_list *list) {
    for (int64_t column = 0; column < f->table->width; column++)
        take(f, column, list);
}

static mgpu_status take_named(const finder *f, const char *name, mgpu_column_list *list) {
    const mgpu_csv_table *table = f->table;
    const int64_t column = column_named(f, name);
    MGPU_REQUIRE(table->names, "%s has no header, and so no column '%.60s'; give a number from 1",
                 table->path, name);
    MGPU_REQUIRE(column != AMBIGUOUS, "%s has several columns called '%.60s'; rename them",
                 table->path, name);
    MGPU_REQUIRE(column != MISSING && !f->roles->taken[column],
                 "%s has no %scolumn '%.60s'; it has %s", table->path,
                 column == MISSING ? "" : "unused ", name,
                 list_columns(table, NULL, table->width).text);
    take(f, column, list);
    return MGPU_OK;
}

static mgpu_status take_typed_item(const finder *f, const char *item, mgpu_column_list *list) {
    if (column_named(f, item) != MISSING || !mgpu_is_plain_integer(item))
        return take_named(f, item, list);
    const bool from_end = *item == '-';
    const int64_t width = f->table->width, number = mgpu_parse_integer(item + from_end);
    const int64_t column = from_end ? width - number : number - 1;
    MGPU_REQUIRE(column >= 0 && column < width,
                 "%s has no column %s; they count from 1 to %" PRId64 ", or back from -1",
                 f->table->path, item, width);
    MGPU_REQUIRE(!f->roles->taken[column], "column %s of %s is chosen twice", item, f->table->path);
    take(f, column, list);
    return MGPU_OK;
}

static mgpu_status take_typed(const finder *f, const char *typed, mgpu_column_list *list) {
    if (typed && column_named(f, typed) != MISSING) /* a name may have commas */
        return take_named(f, typed, list);
    json_t *items = json_array();
    add_items(items, typed && *typed ? typed : NULL);
    mgpu_status status = items ? MGPU_OK : MGPU_OUT_OF_MEMORY(typed);
    for (int64_t i = 0; status == MGPU_OK && i < mgpu_list_length(items); i++)
        status = take_typed_item(f, mgpu_name_at(items, i), list);
    json_decref(items);
    return status;
}

static mgpu_status take_all_named(const finder *f, const json_t *names, mgpu_column_list *list) {
    for (int64_t i = 0; i < mgpu_list_length(names); i++)
        MGPU_TRY(take_named(f, mgpu_name_at(names, i), list));
    return MGPU_OK;
}

static void take_all_numbered(const finder *f, const json_t *numbers, mgpu_column_list *list) {
    for (size_t i = 0; i < json_array_size(numbers); i++)
        take(f, json_integer_value(json_array_get(numbers, i)) - 1, list);
}

/* ---- The rules ---- */

static int64_t count_free(const finder *f) {
    return f->table->width - f->roles->targets.count - f->roles->ignored.count;
}

/* pandas and R write the rows' numbers first, under no name. */
static void ignore_row_numbers(const finder *f) {
    const char *first = mgpu_name_at(f->table->names, 0);
    if (first && (!*first || strcmp(first, "Unnamed: 0") == 0))
        take(f, 0, &f->roles->ignored);
}

/* The last column is a fair guess for a file that stands alone, but not if the training file had
 * its labels elsewhere, or if there need be none. */
static mgpu_status take_usual_label(const finder *f) {
    const mgpu_schema *schema = f->choice->schema;
    mgpu_column_list *list = f->choice->inputs_only ? &f->roles->ignored : &f->roles->targets;
    if (column_named(f, USUAL_LABEL) != MISSING)
        return take_named(f, USUAL_LABEL, list);
    int64_t last = f->table->width - 1;
    while (last > 0 && f->roles->taken[last])
        last--;
    if (!f->choice->inputs_only && !(schema && mgpu_schema_width(schema) > 0))
        take(f, last, list);
    return MGPU_OK;
}

static mgpu_status match_by_name(const finder *f) {
    const mgpu_schema *schema = f->choice->schema;
    mgpu_column_roles *r = f->roles;
    MGPU_TRY(take_all_named(f, schema->features, &r->features));
    if (r->targets.count == 0 && !f->choice->inputs_only)
        MGPU_TRY(schema->has_network_names ? take_usual_label(f)
                                           : take_all_named(f, schema->targets, &r->targets));
    take_the_rest(f, &r->ignored);
    return MGPU_OK;
}

/* Their names, or with no `names` their numbers. */
static bool record(mgpu_column_list list, const json_t *names, json_t **json) {
    *json = json_array();
    for (int64_t i = 0; i < list.count; i++) {
        const int64_t column = list.columns[i];
        json_array_append_new(*json, names ? json_string(mgpu_name_at(names, column))
                                           : json_integer(column + 1));
    }
    return *json && mgpu_list_length(*json) == list.count;
}

static mgpu_status require_places_of_model(const finder *f, mgpu_column_list list,
                                           const json_t *of_model, const char *option) {
    json_t *given = NULL;
    mgpu_status status = MGPU_OK;
    if (f->table->names && record(list, f->table->names, &given))
        status = mgpu_names_require_places(given, of_model, option);
    json_decref(given);
    return status;
}

/* The user has named the inputs. */
static mgpu_status match_the_rest(const finder *f) {
    const mgpu_schema *schema = f->choice->schema;
    mgpu_column_roles *r = f->roles;
    if (schema)
        MGPU_TRY(require_places_of_model(f, r->features, schema->features, "input-columns"));
    if (r->targets.count == 0 && !f->choice->inputs_only) {
        if (schema && f->table->names && schema->targets && !schema->has_network_names)
            MGPU_TRY(take_all_named(f, schema->targets, &r->targets));
        else if (schema && mgpu_schema_width(schema) == f->table->width)
            take_all_numbered(f, schema->target_columns, &r->targets);
        else
            MGPU_TRY(take_usual_label(f));
    }
    take_the_rest(f, &r->ignored);
    return MGPU_OK;
}

static mgpu_status match_by_place(const finder *f) {
    const mgpu_column_choice *choice = f->choice;
    const mgpu_schema *schema = choice->schema;
    mgpu_column_roles *r = f->roles;
    if (schema && mgpu_schema_width(schema) == count_free(f) && count_free(f) == f->table->width) {
        take_all_numbered(f, schema->target_columns,
                          choice->inputs_only ? &r->ignored : &r->targets);
        take_all_numbered(f, schema->ignored_columns, &r->ignored);
        take_all_numbered(f, schema->input_columns, &r->features);
    }
    ignore_row_numbers(f);
    if (choice->inputs_only ? schema && count_free(f) > schema->inputs : r->targets.count == 0)
        MGPU_TRY(take_usual_label(f));
    take_the_rest(f, &r->features);
    return MGPU_OK;
}

static mgpu_status check_roles(const finder *f) {
    const mgpu_csv_table *table = f->table;
    const mgpu_column_roles *r = f->roles;
    const mgpu_schema *schema = f->choice->schema;
    MGPU_REQUIRE(r->targets.count > 0 || schema,
                 "%s has no column left for the labels; give one with --label-column", table->path);
    MGPU_REQUIRE(r->targets.count > 0 || f->choice->inputs_only,
                 "%s has no labels, or not where the training file had them; give it that file's "
                 "columns",
                 table->path);
    MGPU_REQUIRE(!schema || r->features.count == schema->inputs,
                 "%s has %" PRId64 " columns of inputs, but the model takes %" PRId64
                 "; give it the training file's columns, or ignore the others",
                 table->path, r->features.count, schema->inputs);
    MGPU_REQUIRE(r->features.count > 0,
                 "%s has no column for inputs; separate its columns with commas, semicolons, tabs "
                 "or spaces",
                 table->path);
    for (int64_t i = 0; !schema && table->names && i < r->features.count; i++) {
        const char *name = mgpu_name_at(table->names, r->features.columns[i]);
        MGPU_REQUIRE(column_named(f, name) != AMBIGUOUS,
                     "%s has several columns called '%.60s'; rename them", table->path, name);
    }
    return MGPU_OK;
}

static void log_roles(const finder *f, bool by_name) {
    const mgpu_csv_table *table = f->table;
    const mgpu_column_roles *r = f->roles;
    const bool has_targets = r->targets.count > 0, has_ignored = r->ignored.count > 0;
    mgpu_log(f->logger, MGPU_LOG_INFO, "%s has %s header; %" PRId64 " inputs by %s%s%s%s%s",
             table->path, table->names ? "a" : "no", r->features.count, by_name ? "name" : "place",
             has_targets ? "; labels in column " : "",
             list_columns(table, r->targets.columns, r->targets.count).text,
             has_ignored ? "; ignoring column " : "",
             list_columns(table, r->ignored.columns, r->ignored.count).text);
}

static bool has_any(const finder *f, const json_t *names) {
    for (int64_t i = 0; i < mgpu_list_length(names); i++)
        if (column_named(f, mgpu_name_at(names, i)) != MISSING)
            return true;
    return false;
}

static mgpu_status find_roles(finder *f) {
    const mgpu_column_choice *choice = f->choice;
    MGPU_TRY(index_names(f));
    MGPU_TRY(take_typed(f, choice->targets, &f->roles->targets));
    MGPU_TRY(take_typed(f, choice->ignored, &f->roles->ignored));
    MGPU_TRY(take_typed(f, choice->inputs, &f->roles->features));
    const mgpu_schema *schema = choice->schema;
    const bool may_differ = schema && schema->has_network_names;
    if (may_differ && !choice->inputs_only && !choice->targets && has_any(f, schema->targets))
        MGPU_TRY(take_all_named(f, schema->targets, &f->roles->targets));
    const bool by_name = f->table->names && schema && schema->features &&
                         (!may_differ || has_any(f, schema->features));
    MGPU_TRY(choice->inputs ? match_the_rest(f) : by_name ? match_by_name(f) : match_by_place(f));
    MGPU_TRY(check_roles(f));
    log_roles(f, by_name || (choice->inputs && f->table->names));
    return MGPU_OK;
}

mgpu_status mgpu_column_roles_find(const mgpu_csv_table *table, const mgpu_column_choice *choice,
                                   const mgpu_logger *logger, mgpu_column_roles *roles) {
    const size_t width = (size_t)table->width;
    int64_t *room = calloc(3 * width, sizeof *room);
    *roles = (mgpu_column_roles){.features = {room, 0}, .taken = calloc(width, sizeof(bool))};
    if (!room || !roles->taken)
        return MGPU_OUT_OF_MEMORY(table->path);
    roles->targets.columns = room + width;
    roles->ignored.columns = room + 2 * width;
    finder f = {table, choice, logger, roles, json_object(), json_object()};
    const mgpu_status status = find_roles(&f);
    json_decref(f.exact);
    json_decref(f.keys);
    return status;
}

void mgpu_column_roles_free(mgpu_column_roles *roles) {
    free(roles->features.columns);
    free(roles->taken);
}

/* ---- Recording ---- */

static bool is_ascending(mgpu_column_list list) {
    for (int64_t i = 1; i < list.count; i++)
        if (list.columns[i] < list.columns[i - 1])
            return false;
    return true;
}

mgpu_status mgpu_column_roles_record(const mgpu_column_roles *r, const mgpu_csv_table *table,
                                     mgpu_schema *s) {
    s->inputs = r->features.count;
    const bool named = !table->names || (record(r->features, table->names, &s->features) &&
                                         record(r->targets, table->names, &s->targets));
    if (named && record(r->targets, NULL, &s->target_columns) &&
        record(r->ignored, NULL, &s->ignored_columns) &&
        (is_ascending(r->features) || record(r->features, NULL, &s->input_columns)))
        return MGPU_OK;
    return MGPU_OUT_OF_MEMORY(table->path);
}
