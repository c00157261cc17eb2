#include "host/formats/tensorflow/state.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host/core/text.h"
#include "host/formats/tensorflow/bundle.h"
#include "host/formats/tensorflow/table.h"
#include "host/formats/text_file.h"

#define STATE_NAME "checkpoint"
#define NEWEST "model_checkpoint_path"
#define KEPT "all_model_checkpoint_paths"
#define TIMES "all_model_checkpoint_timestamps"

/* ---- Protobuf's text format, a field a line ---- */

/* What follows "<field>:", or NULL if the line has another field. */
static const char *value_of(const char *line, const char *field) {
    line += strspn(line, " \t");
    if (!mgpu_starts_with(line, field))
        return NULL;
    line += strlen(field);
    line += strspn(line, " \t");
    return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

/* Takes what follows a backslash. One that starts no escape stands for itself, as in a Windows path
 * that was typed in. */
static char take_escape(const char **text) {
    static const char letters[] = "abfnrtv?'\"\\", meanings[] = "\a\b\f\n\r\t\v?'\"\\";
    const char *letter = **text ? strchr(letters, **text) : NULL;
    if (letter) {
        ++*text;
        return meanings[letter - letters];
    }
    const bool hex = **text == 'x';
    const size_t run = strspn(*text + hex, hex ? "0123456789abcdefABCDEF" : "01234567");
    const size_t most = hex ? 2 : 3, count = run < most ? run : most;
    if (count == 0)
        return '\\';
    char digits[4] = "";
    memcpy(digits, *text + hex, count);
    *text += hex + count;
    return (char)strtol(digits, NULL, hex ? 16 : 8);
}

/* False unless `value` is a whole quoted string. */
static bool unquote(const char *value, mgpu_path *path) {
    if (!value || (*value != '"' && *value != '\''))
        return false;
    const char quote = *value++;
    size_t length = 0;
    while (*value && *value != quote && length < sizeof path->text - 1) {
        const char c = *value++;
        path->text[length++] = c == '\\' ? take_escape(&value) : c;
    }
    path->text[length] = '\0';
    return *value == quote;
}

static void print_field(mgpu_buffer *out, const char *field, const char *value) {
    mgpu_buffer_print(out, "%s: \"", field);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\')
            mgpu_buffer_print(out, "\\%03o", *c);
        else
            mgpu_buffer_add(out, c, 1);
    }
    mgpu_buffer_print(out, "\"\n");
}

/* `text` is NULL if the folder has no such file. */
static mgpu_status read_state(const char *folder, mgpu_path *path, char **text) {
    *text = NULL;
    MGPU_TRY(mgpu_path_format(path, "%s/" STATE_NAME, folder));
    return mgpu_is_file(path->text) ? mgpu_text_file_read(path->text, MGPU_MAX_SETTINGS_BYTES, text)
                                    : MGPU_OK;
}

/* Cuts the text into its lines. */
static bool find_newest(char *text, mgpu_path *name) {
    for (const char *line; (line = strsep(&text, "\n"));)
        if (unquote(value_of(line, NEWEST), name) && name->text[0])
            return true;
    return false;
}

/* ---- Finding the newest ---- */

mgpu_status mgpu_tf_refuse_v1(const char *path) {
    if (mgpu_ends_with(path, ".index") || !mgpu_is_tf_table(path))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is a TensorFlow checkpoint in the V1 format, and mgpu reads V2; restore "
                     "it with tf.compat.v1.train.Saver, and save it again",
                     path);
}

static mgpu_status refuse_v1_files(const char *folder, const mgpu_listing *listing) {
    for (int i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        if (!strstr(name, "ckpt") || strstr(name, ".safetensors") || strstr(name, ".index"))
            continue;
        mgpu_path path;
        MGPU_TRY(mgpu_path_format(&path, "%s/%s", folder, name));
        MGPU_TRY(mgpu_tf_refuse_v1(path.text));
    }
    return MGPU_OK;
}

/* Other programs' files end in ".index" too. A bundle's data files sort just before its index. */
static bool is_bundle_index(const mgpu_listing *listing, int i) {
    const char *name = listing->names[i];
    if (!mgpu_ends_with(name, ".index"))
        return false;
    const size_t stem = strlen(name) - strlen(".index");
    return strstr(name, "ckpt") || (i > 0 && strncmp(listing->names[i - 1], name, stem) == 0 &&
                                    mgpu_starts_with(listing->names[i - 1] + stem, ".data-"));
}

static mgpu_status find_highest(const char *folder, mgpu_path *prefix) {
    mgpu_listing listing;
    MGPU_TRY(mgpu_list_folder(folder, &listing));
    mgpu_status status = MGPU_OK;
    int64_t highest = -1;
    for (int i = 0; status == MGPU_OK && i < listing.count; i++) {
        if (!is_bundle_index(&listing, i))
            continue;
        const char *name = listing.names[i], *end = strrchr(name, '.'), *digits = end;
        while (digits > name && digits[-1] >= '0' && digits[-1] <= '9')
            digits--;
        const int64_t number = digits < end ? mgpu_take_integer(&digits) : 0;
        if (number >= highest) {
            highest = number;
            status = mgpu_path_format(prefix, "%s/%.*s", folder, (int)(end - name), name);
        }
    }
    if (highest < 0)
        status = refuse_v1_files(folder, &listing);
    mgpu_listing_free(&listing);
    return status;
}

static mgpu_status resolve(const char *folder, const char *name, mgpu_path *prefix) {
    const char *base = mgpu_path_base(name), *backslash = strrchr(base, '\\');
    const bool absolute = name[0] == '/';
    mgpu_path own, named, highest;
    MGPU_TRY(mgpu_path_format(&own, "%s/%s", folder, backslash ? backslash + 1 : base));
    MGPU_TRY(mgpu_path_format(&named, "%s%s%s", absolute ? "" : folder, absolute ? "" : "/", name));
    if (mgpu_tf_bundle_prefix(absolute ? own.text : named.text, prefix) ||
        mgpu_tf_bundle_prefix(absolute ? named.text : own.text, prefix))
        return MGPU_OK;
    MGPU_TRY(mgpu_tf_refuse_v1(own.text));
    MGPU_TRY(find_highest(folder, &highest));
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s/" STATE_NAME " names the checkpoint %s, but there is no %s.index; bring "
                     "that back, or correct or remove the file " STATE_NAME,
                     folder, name, own.text);
}

static mgpu_status find_latest(const char *folder, mgpu_path *prefix) {
    mgpu_path state, name, unreadable;
    char *text;
    /* A file of that name that is not text, or is huge, is another program's. */
    const mgpu_status status = read_state(folder, &state, &text);
    if (status != MGPU_ERROR_DATA)
        MGPU_TRY(status);
    MGPU_TRY(mgpu_path_format(&unreadable, "%s", mgpu_last_error()));
    const bool blank = status == MGPU_OK && (!text || text[strspn(text, " \t\n")] == '\0');
    const bool named = find_newest(text, &name);
    free(text);
    if (named)
        return resolve(folder, name.text, prefix);
    MGPU_TRY(find_highest(folder, prefix));
    if (blank || !prefix->text[0])
        return MGPU_OK;
    if (status != MGPU_OK)
        return MGPU_FAIL(status, "%s; correct or remove it", unreadable.text);
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s has no line like " NEWEST ": \"%s\"; add that, or remove the file",
                     state.text, mgpu_path_base(prefix->text));
}

mgpu_status mgpu_tf_latest(const char *folder, mgpu_path *prefix) {
    prefix->text[0] = '\0';
    const mgpu_status status = mgpu_is_folder(folder) ? find_latest(folder, prefix) : MGPU_OK;
    if (status != MGPU_OK)
        prefix->text[0] = '\0';
    return status;
}

/* ---- Writing ---- */

/* False if the old text has a line that no state file would. */
static bool print_state(mgpu_buffer *out, char *old, const char *name) {
    print_field(out, NEWEST, name);
    bool listed = false, timed = false;
    for (const char *line; (line = strsep(&old, "\n"));) {
        const char first = line[strspn(line, " \t")];
        if (first == '\0' || value_of(line, NEWEST))
            continue;
        if (first != '#' && !value_of(line, KEPT) && !value_of(line, TIMES) &&
            !value_of(line, "last_preserved_timestamp"))
            return false;
        mgpu_path kept;
        if (unquote(value_of(line, KEPT), &kept) && strcmp(mgpu_path_base(kept.text), name) == 0)
            listed = true;
        timed = timed || value_of(line, TIMES);
        mgpu_buffer_print(out, "%s\n", line);
    }
    if (!listed)
        print_field(out, KEPT, name);
    if (!listed && timed) /* CheckpointManager pairs the two lists */
        mgpu_buffer_print(out, TIMES ": %lld\n", (long long)time(NULL));
    return true;
}

static mgpu_status rewrite_state(const char *path, char *old, const char *name, mgpu_buffer *text) {
    if (!print_state(text, old, name))
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not TensorFlow's state file; move it, or use another folder", path);
    return text->failed
               ? MGPU_OUT_OF_MEMORY(path)
               : mgpu_write_file(NULL, path, &(mgpu_bytes){text->data, (int64_t)text->bytes}, 1);
}

mgpu_status mgpu_tf_set_latest(const char *prefix) {
    mgpu_path folder, state;
    char *old;
    MGPU_TRY(mgpu_path_folder(prefix, &folder));
    MGPU_TRY(read_state(folder.text, &state, &old));
    mgpu_buffer text = {0};
    const mgpu_status status = rewrite_state(state.text, old, mgpu_path_base(prefix), &text);
    mgpu_buffer_free(&text);
    free(old);
    return status;
}
