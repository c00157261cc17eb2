#include "tools/datafiles/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "tools/datafiles/row_store.h"
#include "tools/datafiles/table_checks.h"
#include "tools/datafiles/table_columns.h"

enum { MNIST_PIXELS = 28 * 28, MOST_BYTES_PER_FILE_BYTE = 16 };

typedef struct reader {
    const mgpu_read_request *request;
    mgpu_reading *out;
    mgpu_split *split;
    mgpu_csv *csv; /* of the file in hand, as the roles and the row are */
    mgpu_column_roles roles;
    double *row;
    float *floats;
    int first_file;     /* that has rows; -1 until one has */
    int64_t *file_ends; /* the rows that are kept of each file and those before it */
    int64_t rows, dropped, target_columns;
    bool keeps_words;
    mgpu_row_store inputs, targets, places;
    mgpu_array lines; /* I64, of each row; `places` holds them until the end */
} reader;

static mgpu_status store(const reader *r, int64_t count, mgpu_row_store *to) {
    if (r->request->doubles)
        return mgpu_row_store_add(to, r->row, count * (int64_t)sizeof(double));
    for (int64_t i = 0; i < count; i++)
        r->floats[i] = (float)r->row[i];
    return mgpu_row_store_add(to, r->floats, count * (int64_t)sizeof(float));
}

static mgpu_status read_numbers(reader *r, mgpu_column_list list, mgpu_row_store *to) {
    MGPU_TRY(mgpu_csv_numbers(r->csv, list.columns, list.count, r->row));
    return store(r, list.count, to);
}

/* A stray word among them is still to be refused as that. */
static bool are_too_many_numbers(const mgpu_vocabulary *v) {
    return v->count == MGPU_MAX_CLASS_NAMES &&
           !(isnan(v->words[0].value) && isnan(v->words[v->count - 1].value));
}

static mgpu_status read_targets(reader *r) {
    mgpu_vocabulary *words = &r->out->words;
    if (r->keeps_words && r->request->may_be_values && are_too_many_numbers(words)) {
        MGPU_TRY(mgpu_vocabulary_require_numbers(words));
        mgpu_vocabulary_clear(words);
        r->keeps_words = false;
    }
    if (!r->keeps_words)
        return read_numbers(r, r->roles.targets, &r->targets);
    const char *text;
    bool is_marked;
    const mgpu_word *word;
    MGPU_TRY(mgpu_csv_text(r->csv, r->roles.targets.columns[0], &text, &is_marked));
    MGPU_TRY(mgpu_vocabulary_add(words, text, is_marked, mgpu_csv_describe(r->csv)->line, &word));
    if (r->request->may_be_values && !isnan(word->value))
        return read_numbers(r, r->roles.targets, &r->targets);
    r->row[0] = word->value;
    return store(r, 1, &r->targets);
}

static mgpu_status hand_over(reader *r) {
    const mgpu_element type = r->request->doubles ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32;
    r->split->inputs = (mgpu_array){type, 2, .shape = {r->rows, r->roles.features.count}};
    r->split->targets = (mgpu_array){type, 2, .shape = {r->rows, r->roles.targets.count}};
    r->lines = (mgpu_array){MGPU_ELEMENT_I64, 1, .shape = {r->rows}};
    MGPU_TRY(mgpu_row_store_finish(&r->inputs, &r->split->inputs));
    MGPU_TRY(mgpu_row_store_finish(&r->targets, &r->split->targets));
    return mgpu_row_store_finish(&r->places, &r->lines);
}

static bool is_to_drop(const reader *r) {
    const mgpu_missing_rules *rules = &r->request->missing;
    const mgpu_column_list features = r->roles.features, targets = r->roles.targets;
    if (!mgpu_missing_rules_drop(rules))
        return false;
    const char *words = mgpu_missing_rules_find_fills(rules) ? rules->values : NULL;
    return mgpu_csv_any_missing(r->csv, features.columns, features.count, words) ||
           mgpu_csv_any_missing(r->csv, targets.columns, targets.count, words);
}

static mgpu_status read_row(reader *r) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    const bool drops = is_to_drop(r);
    if (drops && !r->request->choice.inputs_only) {
        r->dropped++;
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_row_store_add(&r->places, &file->line, sizeof file->line));
    r->rows++;
    if (drops) { /* it keeps its place among the predictions */
        r->row[0] = NAN;
        return store(r, r->roles.features.count, &r->inputs);
    }
    MGPU_TRY(read_numbers(r, r->roles.features, &r->inputs));
    return read_targets(r);
}

static mgpu_status read_rows(reader *r) {
    for (bool found = true; found;) {
        MGPU_TRY(read_row(r));
        MGPU_TRY(mgpu_csv_next(r->csv, &found));
    }
    return MGPU_OK;
}

/* ---- The files ---- */

static void close_file(reader *r) {
    mgpu_csv_close(r->csv);
    mgpu_column_roles_free(&r->roles);
    free(r->row);
    free(r->floats);
    r->csv = NULL, r->row = NULL, r->floats = NULL;
    r->roles = (mgpu_column_roles){0};
}

/* A later file is matched to the first, as a test set is. */
static mgpu_column_choice choice_for(const reader *r, int index) {
    const mgpu_column_choice *choice = &r->request->choice;
    return choice->schema || r->first_file < 0 || index == r->first_file
               ? *choice
               : (mgpu_column_choice){.schema = r->out->schema};
}

/* At its first row, if it has one. */
static mgpu_status open_file(reader *r, int index, const mgpu_logger *logger, bool *has_rows) {
    static const mgpu_logger silent;
    close_file(r);
    const char *path = r->out->paths.names[index];
    const mgpu_column_choice choice = choice_for(r, index);
    const json_t *classes = choice.schema && choice.schema->classes
                                ? choice.schema->classes
                                : json_object_get(r->request->choice.earlier_schema, "classes");
    json_t *known = mgpu_column_choice_names(&choice);
    const mgpu_status status =
        known ? mgpu_csv_open(path, known, classes, logger ? logger : &silent, &r->csv)
              : MGPU_OUT_OF_MEMORY(path);
    json_decref(known);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_csv_next(r->csv, has_rows));
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    if (!*has_rows && (!file->names || r->out->paths.count == 1))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has %s; it needs at least one row of values", path,
                         file->names ? "only a header" : "no rows");
    if (!*has_rows)
        return MGPU_OK;
    r->row = calloc((size_t)file->width, sizeof *r->row);
    r->floats = calloc((size_t)file->width, sizeof *r->floats);
    if (!r->row || !r->floats)
        return MGPU_OUT_OF_MEMORY(path);
    return mgpu_column_roles_find(file, &choice, r->first_file < 0 ? logger : &silent, &r->roles);
}

/* So that a message names its columns. */
static mgpu_status return_to_file(reader *r, int index) {
    bool has_rows;
    return mgpu_csv_describe(r->csv)->path == r->out->paths.names[index]
               ? MGPU_OK
               : open_file(r, index, NULL, &has_rows);
}

/* ---- Checks of all the rows ---- */

static int64_t line_of(const reader *r, int64_t row) {
    return ((const int64_t *)r->lines.data)[row];
}

static mgpu_status refuse_fill(reader *r, mgpu_fill fill) {
    int index = 0;
    while (r->file_ends[index] <= fill.row)
        index++;
    MGPU_TRY(return_to_file(r, index));
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    const mgpu_column_list list =
        fill.array == &r->split->inputs ? r->roles.features : r->roles.targets;
    char place[sizeof(mgpu_csv_place) + 32];
    snprintf(place, sizeof place, "line %" PRId64 ", %s", line_of(r, fill.row),
             mgpu_csv_column_text(file, list.columns[fill.column]).text);
    return mgpu_missing_refuse(fill, file->path, place);
}

static mgpu_status handle_missing(reader *r) {
    mgpu_missing_search search = {.path = r->out->files->inputs.text,
                                  .logger = r->request->logger,
                                  .inputs = &r->split->inputs,
                                  .targets =
                                      r->request->choice.inputs_only ? NULL : &r->split->targets,
                                  .words = &r->out->words,
                                  .dropped = r->dropped};
    MGPU_TRY(mgpu_missing_handle(&r->request->missing, &search));
    r->out->is_missing = search.is_missing;
    return search.fill.array ? refuse_fill(r, search.fill) : MGPU_OK;
}

static mgpu_status check_first_row(const reader *r) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    if (file->names || !mgpu_first_row_seems_header(&r->split->inputs, &r->split->targets))
        return MGPU_OK;
    return MGPU_FAIL(
        MGPU_ERROR_DATA,
        "%s, line %" PRId64 ": these numbers look like a header, as they lie far from "
        "those below; if they are one, start the line with '# ', and else put a header above it",
        file->path, line_of(r, 0));
}

/* Where the rows are sorted by their labels, the network learns to read the label off it. */
static void warn_of_counter(const reader *r) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    const mgpu_column_list features = r->roles.features;
    for (int64_t i = 0; !r->request->choice.schema && features.count > 1 && i < features.count;
         i++) {
        if (mgpu_column_counts_rows(&r->split->inputs, i)) {
            mgpu_log(r->request->logger, MGPU_LOG_WARNING,
                     "%s: %s only counts the rows, but is an input; if it is no measurement, add "
                     "it to --ignore-columns",
                     file->path, mgpu_csv_column_text(file, features.columns[i]).text);
            return;
        }
    }
}

static bool names_pixels(const mgpu_csv_table *file, mgpu_column_list features) {
    const mgpu_text pixel = mgpu_text_of("pixel");
    bool named_so = true;
    for (int64_t i = 0; named_so && i < features.count; i++) {
        const char *name = mgpu_name_at(file->names, features.columns[i]);
        named_so = name && mgpu_text_alike((mgpu_text){name, strnlen(name, pixel.length)}, pixel);
    }
    return named_so || features.count == MNIST_PIXELS;
}

/* ---- The whole ---- */

static mgpu_status take_as_first(reader *r, int index, bool *has_pixels) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    r->first_file = index;
    r->target_columns = r->roles.targets.count;
    *has_pixels = names_pixels(file, r->roles.features);
    r->keeps_words = r->request->may_be_classes && r->roles.targets.count == 1;
    return r->request->choice.schema ? MGPU_OK
                                     : mgpu_column_roles_record(&r->roles, file, r->out->schema);
}

/* Else which file sorts first would decide whether a column is an input. */
static mgpu_status require_like_first(const reader *r) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    const mgpu_column_choice *choice = &r->request->choice;
    const mgpu_schema *schema = choice->schema ? choice->schema : r->out->schema;
    const char *first = r->out->paths.names[r->first_file];
    MGPU_REQUIRE(choice->schema || choice->inputs || file->width == mgpu_schema_width(schema),
                 "%s has %" PRId64 " columns, but %s has %" PRId64
                 "; name those to use with --input-columns and --label-column",
                 file->path, file->width, first, mgpu_schema_width(schema));
    MGPU_REQUIRE(r->roles.targets.count == r->target_columns,
                 "%s has other columns of labels than %s; join only files of one kind", file->path,
                 first);
    return MGPU_OK;
}

static mgpu_status read_file(reader *r, int index, bool *has_pixels) {
    bool has_rows;
    MGPU_TRY(open_file(r, index, r->request->logger, &has_rows));
    if (!has_rows)
        return MGPU_OK;
    MGPU_TRY(r->first_file < 0 ? take_as_first(r, index, has_pixels) : require_like_first(r));
    r->out->words.path = r->out->paths.names[index];
    r->out->words.column = r->roles.targets.columns[0] + 1;
    return read_rows(r);
}

static mgpu_status read_files(reader *r, bool *has_pixels) {
    const char *name = r->out->files->inputs.text;
    if (!(r->file_ends = calloc((size_t)r->out->paths.count, sizeof *r->file_ends)))
        return MGPU_OUT_OF_MEMORY(name);
    for (int i = 0; i < r->out->paths.count; i++) {
        MGPU_TRY(read_file(r, i, has_pixels));
        r->file_ends[i] = r->rows;
    }
    r->out->words.path = name;
    if (r->first_file < 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has only headers; it needs at least one row of values", name);
    if (r->rows == 0)
        return mgpu_missing_refuse_all(name);
    MGPU_TRY(return_to_file(r, r->first_file));
    MGPU_TRY(hand_over(r));
    warn_of_counter(r);
    MGPU_TRY(handle_missing(r));
    return check_first_row(r);
}

/* Text shows its rows only as it is read. A disk with more room than the memory is always better.
 */
static int64_t expected_bytes(const mgpu_listing *paths) {
    int64_t bytes = 0;
    struct stat info;
    for (int i = 0; i < paths->count; i++)
        bytes = mgpu_size_add(bytes, stat(paths->names[i], &info) == 0 ? info.st_size : 0);
    return mgpu_min(mgpu_size_mul(bytes, MOST_BYTES_PER_FILE_BYTE), mgpu_memory_allowance().amount);
}

mgpu_status mgpu_table_read(mgpu_reading *reading, bool *seems_pixels) {
    reader r = {
        .request = &reading->request, .out = reading, .split = reading->split, .first_file = -1};
    r.inputs = r.targets = r.places = mgpu_row_store_for(
        reading->files->inputs.text, expected_bytes(&reading->paths), reading->files->is_pattern);
    const mgpu_status status = read_files(&r, seems_pixels);
    close_file(&r);
    mgpu_row_store_free(&r.inputs);
    mgpu_row_store_free(&r.targets);
    mgpu_row_store_free(&r.places);
    mgpu_array_free(&r.lines);
    free(r.file_ends);
    return status;
}
