#include "tools/mgpu_train/checkpoint_note.h"

#include <stdlib.h>
#include <string.h>

#include "host/tool_api/checkpoints.h"

json_t *note_make(const train_options *options, const mgpu_data *data, const data_digests *digests,
                  json_t *adopted) {
    json_t *config = options_to_json(options);
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (f->name && f->role == FLAG_FREE)
            json_object_del(config, f->name);
    /* clang-format off */
    return json_pack("{s:o, s:O?, s:s, s:o, s:o, s:s, s:s*}",
        "config", config,
        "adopted", adopted,
        "data", mgpu_split_fingerprint(&data->train).text,
        "schema", mgpu_schema_to_json(&data->schema),
        "digest", mgpu_digest_to_json(&digests->train),
        "test_digest", mgpu_digest_text(&digests->test).text,
        "validation_digest",
            digests->validation.rows > 0 ? mgpu_digest_text(&digests->validation).text : NULL);
    /* clang-format on */
}

void note_bring_up_to_date(json_t *note) {
    json_t *before_validation = json_pack("{s:s, s:i, s:n}", "hold_out", "random", "hold_out_gap",
                                          0, "validation_fraction");
    json_object_update_missing(json_object_get(note, "config"), before_validation);
    json_decref(before_validation);
}

/* ---- Comparing ---- */

static const json_t *value_in(const json_t *note, const char *option) {
    return json_object_get(json_object_get(note, "config"), option);
}

/* For messages and for comparing: a list has no blanks, and a number has a float's digits. */
static void print_value(const json_t *value, FILE *out) {
    if (json_is_real(value)) {
        fprintf(out, "%.7g", json_real_value(value));
    } else if (json_is_null(value) || (json_is_string(value) && !*json_string_value(value))) {
        fputs("none", out);
    } else if (json_is_string(value)) {
        for (const char *c = json_string_value(value); *c; c++)
            if (*c != ' ' || (c > json_string_value(value) && c[-1] != ',' && c[1] != ',' && c[1]))
                fputc(*c, out);
    } else {
        json_dumpf(value, out, JSON_ENCODE_ANY);
    }
}

typedef struct value_text {
    char text[1 << 14];
} value_text;

static value_text text_of(const json_t *note, const flag *f) {
    value_text result = {""};
    FILE *out = fmemopen(result.text, sizeof result.text - 1, "w");
    if (out) {
        print_value(value_in(note, f->name), out);
        fclose(out);
    }
    return result;
}

/* An option that the earlier note lacks is younger than that checkpoint. */
static bool has_changed(const flag *f, flag_role role, const json_t *before, const json_t *now) {
    return f->role == role && value_in(before, f->name) &&
           strcmp(text_of(before, f).text, text_of(now, f).text) != 0;
}

static mgpu_status require_same_data(const json_t *before, const json_t *now, const char *path) {
    const json_t *was = json_object_get(before, "data"), *is = json_object_get(now, "data");
    const bool is_from_old_table =
        !json_object_get(before, "digest") &&
        json_object_get(json_object_get(before, "schema"), "target_columns");
    MGPU_REQUIRE(
        !json_is_string(was) || json_equal(was, is),
        "--data (%s) contradicts %s, which was trained on other data (%s); give that "
        "data, or use --warm-start-from with a new --model-dir%s",
        json_string_value(is), path, json_string_value(was),
        is_from_old_table ? ". If the table is the same, release 0.1 read it by other rules" : "");
    return MGPU_OK;
}

static mgpu_status require_same_values(const json_t *before, const json_t *now, const char *path) {
    const mgpu_digest was = mgpu_digest_from_json(json_object_get(before, "digest"));
    const mgpu_digest is = mgpu_digest_from_json(json_object_get(now, "digest"));
    const char *changed = was.inputs != is.inputs     ? "its inputs have changed"
                          : was.targets != is.targets ? "its targets have changed"
                          : was.digits != is.digits ? "its values have changed in their last digits"
                                                    : NULL;
    MGPU_REQUIRE(was.rows == 0 || !changed,
                 "--data contradicts %s, which was trained on other data: %s; give that data, or "
                 "use --warm-start-from with a new --model-dir",
                 path, changed);
    return MGPU_OK;
}

/* ---- Names ---- */

static const json_t *names_in(const json_t *note, const char *list) {
    return json_object_get(json_object_get(note, "schema"), list);
}

static mgpu_status require_equal_names(const json_t *was, const json_t *is, const char *what,
                                       const char *path) {
    if ((!was && !is) || json_equal(was, is))
        return MGPU_OK;
    size_t i = 0;
    while (json_equal(json_array_get(was, i), json_array_get(is, i)))
        i++;
    const char *old = mgpu_name_at(was, (int64_t)i), *name = mgpu_name_at(is, (int64_t)i);
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "--data contradicts %s, which was trained with other names: %s %zu is %.60s, "
                     "and was %.60s; restore the names, or use --warm-start-from with a new "
                     "--model-dir",
                     path, what, i + 1, name ? name : "unnamed", old ? old : "unnamed");
}

/* Release 0.1 had other rules for finding a header, and for its text. So its names count only if
 * they are of the same line as today's, which shows in one that both have. */
static mgpu_status require_like_names(const json_t *was, const json_t *is, bool are_columns,
                                      const char *what, const char *path) {
    if (!was || mgpu_list_length(was) != mgpu_list_length(is))
        return MGPU_OK;
    mgpu_name_order order;
    MGPU_TRY(mgpu_name_order_find(was, is, are_columns, &order));
    free(order.theirs);
    const bool same = order.unmatched == 0 && order.first_moved < 0;
    return same || order.unmatched == order.count ? MGPU_OK
                                                  : require_equal_names(was, is, what, path);
}

/* The inputs and then the targets; the caller's reference. NULL if they have no names. */
static json_t *columns_in(const json_t *note) {
    json_t *columns = json_deep_copy(names_in(note, "features"));
    json_array_extend(columns, (json_t *)names_in(note, "targets"));
    return columns;
}

static mgpu_status require_names_of_old_release(const json_t *before, const json_t *now,
                                                const char *path) {
    json_t *was = columns_in(before), *is = columns_in(now);
    const mgpu_status status = require_like_names(was, is, true, "column", path);
    json_decref(is);
    json_decref(was);
    MGPU_TRY(status);
    return require_like_names(names_in(before, "classes"), names_in(now, "classes"), false, "class",
                              path);
}

static mgpu_status require_same_names(const json_t *before, const json_t *now, const char *path) {
    static const char *const lists[][2] = {
        {"features", "input"}, {"targets", "target"}, {"classes", "class"}};
    if (!json_object_get(before, "digest"))
        return require_names_of_old_release(before, now, path);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        MGPU_TRY(require_equal_names(names_in(before, lists[i][0]), names_in(now, lists[i][0]),
                                     lists[i][1], path));
    return MGPU_OK;
}

/* ---- The whole ---- */

static bool test_set_has_changed(const json_t *before, const json_t *now) {
    const json_t *was = json_object_get(before, "test_digest");
    return was && !json_equal(was, json_object_get(now, "test_digest"));
}

static mgpu_status require_same_option(const flag *f, const json_t *before, const json_t *now,
                                       const char *path) {
    MGPU_REQUIRE(!has_changed(f, FLAG_FIXED, before, now),
                 "--%s %.200s contradicts %s, which was trained with %.200s; give that, or start "
                 "afresh with --clear-model or another --model-dir",
                 flag_name(f).text, text_of(now, f).text, path, text_of(before, f).text);
    return MGPU_OK;
}

mgpu_status note_require_agreement(const json_t *before, const json_t *now, const char *path) {
    const flag *const end = options_table.flags + options_table.count;
    /* These make other rows of the same file, and are then the ones to blame. */
    for (const flag *f = options_table.flags; f < end; f++)
        if (flag_is_one_of(f, "input_columns, feature_dims, label_column, ignore_columns, "
                              "missing_value, drop_missing, derivative_weight"))
            MGPU_TRY(require_same_option(f, before, now, path));
    MGPU_TRY(require_same_data(before, now, path));
    for (const flag *f = options_table.flags; f < end; f++)
        MGPU_TRY(require_same_option(f, before, now, path));
    /* Last, since an option such as --standardize changes what is read. */
    MGPU_TRY(require_same_values(before, now, path));
    const json_t *validated_on = json_object_get(before, "validation_digest");
    MGPU_REQUIRE(!validated_on ||
                     json_equal(validated_on, json_object_get(now, "validation_digest")),
                 "--validation-data contradicts %s, whose best step was chosen on other rows (%s); "
                 "give those, or use --warm-start-from with a new --model-dir",
                 path, json_is_string(validated_on) ? json_string_value(validated_on) : "");
    return require_same_names(before, now, path);
}

mgpu_status note_require_no_change(const json_t *before, const json_t *now, const char *path,
                                   const char *more) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        MGPU_REQUIRE(!has_changed(f, FLAG_TUNABLE, before, now),
                     "--%s %.200s would have no effect, as %s has finished with %.200s; give more "
                     "%s, or start afresh with --clear-model or another --model-dir",
                     flag_name(f).text, text_of(now, f).text, path, text_of(before, f).text, more);
    MGPU_REQUIRE(!test_set_has_changed(before, now),
                 "the test set has changed since %s finished; score it with mgpu_eval, or give "
                 "more %s",
                 path, more);
    MGPU_REQUIRE(
        json_object_get(before, "validation_digest") || !json_object_get(now, "validation_digest"),
        "--validation-data would have no effect, as %s has finished without it; give more %s", path,
        more);
    return MGPU_OK;
}

void note_print_changes(const json_t *before, const json_t *now, console *c) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (has_changed(f, FLAG_TUNABLE, before, now))
            console_info(c, "--%s was %s, and is now %s", flag_name(f).text,
                         text_of(before, f).text, text_of(now, f).text);
    if (test_set_has_changed(before, now))
        console_info(c, "the test set has changed, so its scores do not compare with earlier ones");
}
