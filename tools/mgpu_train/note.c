#include "tools/mgpu_train/note.h"

#include <inttypes.h>
#include <string.h>

#include "host/core/crc32c.h"
#include "host/core/sizes.h"

/* Enough to tell data sets apart, in a time that does not grow with them. */
enum { FINGERPRINT_ROWS = 4096 };

phrase note_fingerprint(const mgpu_split *split) {
    const mgpu_array *inputs = &split->inputs, *targets = &split->targets;
    const int64_t rows = inputs->shape[0], row_bytes = mgpu_array_bytes(inputs) / rows;
    uint32_t crc = 0;
    for (int64_t row = 0; row < rows; row += mgpu_ceil_div(rows, FINGERPRINT_ROWS)) {
        const double target = mgpu_array_get(targets, row * (mgpu_array_count(targets) / rows));
        crc = mgpu_crc32c(crc, (const char *)inputs->data + row * row_bytes, row_bytes);
        crc = mgpu_crc32c(crc, &target, sizeof target);
    }
    phrase result;
    snprintf(result.text, sizeof result.text,
             "%" PRId64 " rows of %" PRId64 " features, checksum %08" PRIx32, rows,
             mgpu_array_count(inputs) / rows, crc);
    return result;
}

json_t *note_make(const train_options *options, const mgpu_data *data, json_t *adopted) {
    json_t *config = options_to_json(options);
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (f->name && f->role == FLAG_FREE)
            json_object_del(config, f->name);
    return json_pack("{s:o, s:O?, s:s}", "config", config, "adopted", adopted, "data",
                     note_fingerprint(&data->train).text);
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
    /* The seed picks the rows that are held out, and then it is the one to blame. */
    const bool same_seed = json_equal(value_in(before, "seed"), value_in(now, "seed"));
    MGPU_REQUIRE(!json_is_string(was) || json_equal(was, is) || !same_seed,
                 "--data (%s) contradicts %s, which was trained on other data (%s); give that "
                 "data, or use --warm-start-from with a new --model-dir",
                 json_string_value(is), path, json_string_value(was));
    return MGPU_OK;
}

mgpu_status note_require_agreement(const json_t *before, const json_t *now, const char *path) {
    MGPU_TRY(require_same_data(before, now, path));
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        MGPU_REQUIRE(
            !has_changed(f, FLAG_FIXED, before, now),
            "--%s %.200s contradicts %s, which was trained with %.200s; give that, or start "
            "afresh with --clear-model or another --model-dir",
            flag_name(f).text, text_of(now, f).text, path, text_of(before, f).text);
    return MGPU_OK;
}

mgpu_status note_require_no_change(const json_t *before, const json_t *now, const char *path) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        MGPU_REQUIRE(
            !has_changed(f, FLAG_TUNABLE, before, now),
            "--%s %.200s would have no effect, as %s has finished with %.200s; give more "
            "--steps or --epochs, or start afresh with --clear-model or another --model-dir",
            flag_name(f).text, text_of(now, f).text, path, text_of(before, f).text);
    return MGPU_OK;
}

void note_print_changes(const json_t *before, const json_t *now, console *c) {
    for (const flag *f = options_table.flags; f < options_table.flags + options_table.count; f++)
        if (has_changed(f, FLAG_TUNABLE, before, now))
            console_info(c, "--%s was %s, and is now %s", flag_name(f).text,
                         text_of(before, f).text, text_of(now, f).text);
}
