#include "tools/datafiles/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tools/datafiles/table_checks.h"

enum { MNIST_PIXELS = 28 * 28 };

typedef struct reader {
    const mgpu_table_request *request;
    mgpu_reading *out;
    mgpu_split *split;
    mgpu_csv *csv;
    mgpu_column_roles roles;
    bool keeps_words;
    double *row;
    mgpu_buffer inputs, targets, lines; /* an int64_t for each row */
    int64_t dropped;
} reader;

static mgpu_status store(const reader *r, int64_t count, mgpu_buffer *buffer) {
    if (r->request->doubles) {
        mgpu_buffer_add(buffer, r->row, (size_t)count * sizeof(double));
    } else {
        float *to = mgpu_buffer_grow(buffer, (size_t)count * sizeof *to);
        for (int64_t i = 0; to && i < count; i++)
            to[i] = (float)r->row[i];
    }
    return buffer->failed ? MGPU_OUT_OF_MEMORY(mgpu_csv_describe(r->csv)->path) : MGPU_OK;
}

static mgpu_status read_numbers(reader *r, mgpu_column_list list, mgpu_buffer *buffer) {
    MGPU_TRY(mgpu_csv_numbers(r->csv, list.columns, list.count, r->row));
    return store(r, list.count, buffer);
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

/* The array takes the buffer's memory over, less the room for growth. */
static void hand_over(const reader *r, int64_t rows, int64_t columns, mgpu_buffer *buffer,
                      mgpu_array *array) {
    void *shrunk = realloc(buffer->data, buffer->bytes + 1);
    *array = (mgpu_array){.type = r->request->doubles ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32,
                          .rank = 2,
                          .shape = {rows, columns},
                          .data = shrunk ? shrunk : buffer->data};
    *buffer = (mgpu_buffer){0};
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
    mgpu_buffer_add(&r->lines, &file->line, sizeof file->line);
    if (r->lines.failed)
        return MGPU_OUT_OF_MEMORY(file->path);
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

static int64_t line_of(const reader *r, int64_t row) {
    return ((const int64_t *)r->lines.data)[row];
}

static mgpu_status handle_missing(const reader *r) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    mgpu_missing_search search = {.path = file->path,
                                  .logger = r->request->logger,
                                  .inputs = &r->split->inputs,
                                  .targets =
                                      r->request->choice.inputs_only ? NULL : &r->split->targets,
                                  .words = &r->out->words,
                                  .dropped = r->dropped};
    MGPU_TRY(mgpu_missing_handle(&r->request->missing, &search));
    r->out->is_missing = search.is_missing;
    const mgpu_fill fill = search.fill;
    if (!fill.array)
        return MGPU_OK;
    const mgpu_column_list list =
        fill.array == &r->split->inputs ? r->roles.features : r->roles.targets;
    char place[sizeof(mgpu_csv_place) + 32];
    snprintf(place, sizeof place, "line %" PRId64 ", %s", line_of(r, fill.row),
             mgpu_csv_column_text(file, list.columns[fill.column]).text);
    return mgpu_missing_refuse(fill, file->path, place);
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

static mgpu_status read_table(reader *r, bool *has_pixels) {
    const mgpu_csv_table *file = mgpu_csv_describe(r->csv);
    const mgpu_table_request *request = r->request;
    bool found;
    MGPU_TRY(mgpu_csv_next(r->csv, &found));
    if (!found)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has %s; it needs at least one row of values",
                         file->path, file->names ? "only a header" : "no rows");
    MGPU_TRY(mgpu_column_roles_find(file, &request->choice, request->logger, &r->roles));
    if (!request->choice.schema)
        MGPU_TRY(mgpu_column_roles_record(&r->roles, file, r->out->schema));
    *has_pixels = names_pixels(file, r->roles.features);
    r->keeps_words = request->may_be_classes && r->roles.targets.count == 1;
    r->out->words.column = r->roles.targets.columns[0] + 1;
    if (!(r->row = calloc((size_t)file->width, sizeof *r->row)))
        return MGPU_OUT_OF_MEMORY(file->path);
    MGPU_TRY(read_rows(r));
    const int64_t rows = (int64_t)(r->lines.bytes / sizeof(int64_t));
    if (rows == 0)
        return mgpu_missing_refuse_all(file->path);
    hand_over(r, rows, r->roles.features.count, &r->inputs, &r->split->inputs);
    hand_over(r, rows, r->roles.targets.count, &r->targets, &r->split->targets);
    warn_of_counter(r);
    MGPU_TRY(handle_missing(r));
    return check_first_row(r);
}

mgpu_status mgpu_table_read(mgpu_reading *reading, bool *seems_pixels) {
    const char *path = reading->files->inputs.text;
    const mgpu_table_request *request = &reading->request;
    reader r = {.request = request, .out = reading, .split = reading->split};
    const mgpu_column_choice *choice = &request->choice;
    const json_t *classes = choice->schema ? choice->schema->classes
                                           : json_object_get(choice->earlier_schema, "classes");
    json_t *known = mgpu_column_choice_names(choice);
    mgpu_status status = known ? mgpu_csv_open(path, known, classes, request->logger, &r.csv)
                               : MGPU_OUT_OF_MEMORY(path);
    json_decref(known);
    if (status == MGPU_OK)
        status = read_table(&r, seems_pixels);
    mgpu_csv_close(r.csv);
    mgpu_column_roles_free(&r.roles);
    mgpu_buffer_free(&r.inputs);
    mgpu_buffer_free(&r.targets);
    mgpu_buffer_free(&r.lines);
    free(r.row);
    return status;
}
