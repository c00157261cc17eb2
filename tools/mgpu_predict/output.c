#include "tools/mgpu_predict/output.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "host/core/sizes.h"
#include "host/core/text.h"
#include "host/core/utf8.h"
#include "tools/datafiles/csv_escape.h"
#include "tools/datafiles/npy.h"

enum { PENDING_BYTES = 1 << 20 };

static mgpu_path unfinished[2]; /* the predictions and their Jacobians, in either order */
static struct sigaction earlier[NSIG];

static void on_signal(int number, siginfo_t *info, void *context) {
    unlink(unfinished[0].text);
    unlink(unfinished[1].text);
    if (earlier[number].sa_flags & SA_SIGINFO) { /* as for a mapped input that was cut short */
        earlier[number].sa_sigaction(number, info, context);
        return;
    }
    sigaction(number, &earlier[number], NULL);
    raise(number);
}

/* Removes the file if a signal ends the process. Each then does what it would have done. */
static void cleanup_on_signals(const char *path) {
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGXCPU, SIGBUS};
    const bool is_second = unfinished[0].text[0] != '\0';
    snprintf(unfinished[is_second].text, sizeof unfinished->text, "%s", path);
    if (is_second)
        return;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction *before = &earlier[fatal[i]];
        /* One that nohup has set aside ends nothing, and neither need one that a library takes. */
        if (sigaction(fatal[i], NULL, before) == 0 &&
            (before->sa_handler == SIG_DFL || fatal[i] == SIGBUS))
            sigaction(fatal[i], &action, NULL);
    }
}

static mgpu_status begin(output *o, const char *path) {
    o->format = mgpu_is_netcdf_name(path)          ? OUTPUT_NETCDF
                : mgpu_has_extension(path, ".npy") ? OUTPUT_NPY
                                                   : OUTPUT_CSV;
    MGPU_TRY(mgpu_staged_open(&o->file, NULL, path));
    cleanup_on_signals(o->file.temporary.text);
    return o->format == OUTPUT_NETCDF ? netcdf_grid_write(&o->file, o->data, o->schema, &o->grid)
                                      : MGPU_OK;
}

static mgpu_status flush(output *o) {
    if (o->pending.failed)
        return MGPU_OUT_OF_MEMORY(o->file.path);
    const mgpu_bytes piece = {o->pending.data, (int64_t)o->pending.bytes};
    o->pending.bytes = 0;
    return mgpu_staged_write(&o->file, piece);
}

static mgpu_status flush_if_full(output *o) {
    return o->pending.bytes >= PENDING_BYTES || o->pending.failed ? flush(o) : MGPU_OK;
}

mgpu_status output_finish(output *o) {
    MGPU_TRY(o->format == OUTPUT_NETCDF ? netcdf_array_write(&o->array, &o->file, o->grid)
                                        : flush(o));
    return mgpu_staged_commit(&o->file);
}

void output_release(output *o) {
    mgpu_staged_discard(&o->file);
    mgpu_buffer_free(&o->pending);
    netcdf_array_free(&o->array);
    json_decref(o->grid);
}

static bool is_ascii(const char *text) {
    while (text && *text && (unsigned char)*text < 0x80)
        text++;
    return !text || !*text;
}

/* Without a byte-order mark, Excel takes UTF-8 for a legacy encoding. */
static void mark_if_needed(output *o, const char *heading, const json_t *names) {
    bool ascii = is_ascii(heading);
    for (int64_t i = 0; i < mgpu_list_length(names); i++)
        ascii &= is_ascii(mgpu_name_at(names, i));
    if (!ascii)
        mgpu_buffer_add(&o->pending, "\xef\xbb\xbf", 3);
}

/* ---- Classes ---- */

/* Returns their number. `codes` may be NULL. */
static int64_t code_points(const char *name, uint32_t *codes) {
    int64_t count = 0;
    for (size_t left = strlen(name); left > 0; count++) {
        const size_t bytes = mgpu_utf8_character(name, left); /* JSON has only whole ones */
        if (codes)
            codes[count] = mgpu_utf8_decode(name, bytes);
        name += bytes;
        left -= bytes;
    }
    return count;
}

/* 0 if all are whole numbers. */
static int64_t text_length(const json_t *names) {
    int64_t length = 1;
    bool numbers = true;
    for (int64_t i = 0; i < mgpu_list_length(names); i++) {
        length = mgpu_max(length, code_points(mgpu_name_at(names, i), NULL));
        numbers &= mgpu_is_plain_integer(mgpu_name_at(names, i));
    }
    return numbers ? 0 : length;
}

mgpu_status output_begin_classes(output *o, const char *path, int64_t rows) {
    const mgpu_schema *schema = o->schema;
    MGPU_TRY(begin(o, path));
    o->classes = schema->classes;
    o->text_length = text_length(o->classes);
    if (o->format == OUTPUT_NETCDF)
        return netcdf_array_of_classes(&o->array, rows, schema, o->text_length == 0);
    if (o->format == OUTPUT_NPY) {
        const bool texts = o->text_length > 0;
        const mgpu_array whole = {.type = texts ? MGPU_ELEMENT_U32 : MGPU_ELEMENT_I64,
                                  .rank = 1 + texts,
                                  .shape = {rows, o->text_length}};
        return mgpu_npy_add_header(&o->pending, &whole, texts);
    }
    const char *heading = mgpu_name_at(schema->targets, 0);
    mark_if_needed(o, heading, o->classes);
    mgpu_spreadsheet_add_name(&o->pending, heading && *heading ? heading : "label");
    mgpu_buffer_add(&o->pending, "\n", 1);
    return MGPU_OK;
}

static void add_class_line(output *o, int64_t place) {
    if (place == NO_CLASS)
        mgpu_buffer_print(&o->pending, "NA");
    else if (o->classes)
        mgpu_spreadsheet_add_name(&o->pending, mgpu_name_at(o->classes, place));
    else
        mgpu_buffer_print(&o->pending, "%" PRId64, place);
    mgpu_buffer_add(&o->pending, "\n", 1);
}

static void add_class_text(output *o, int64_t place) {
    const size_t bytes = (size_t)o->text_length * sizeof(uint32_t);
    uint32_t *codes = mgpu_buffer_grow(&o->pending, bytes);
    if (codes)
        code_points(place == NO_CLASS ? "" : mgpu_name_at(o->classes, place),
                    memset(codes, 0, bytes));
}

static int64_t number_of(const output *o, int64_t place) {
    const char *name = o->text_length == 0 ? mgpu_name_at(o->classes, place) : NULL;
    if (name)
        return *name == '-' ? -mgpu_parse_integer(name + 1) : mgpu_parse_integer(name);
    return place == NO_CLASS ? INT64_MIN : place;
}

mgpu_status output_add_class(output *o, int64_t place) {
    if (o->format == OUTPUT_NETCDF) {
        const double number = place == NO_CLASS ? NAN : (double)number_of(o, place);
        return mgpu_row_store_add(&o->array.store, &number, sizeof number);
    }
    if (o->format == OUTPUT_CSV)
        add_class_line(o, place);
    else if (o->text_length > 0)
        add_class_text(o, place);
    else
        mgpu_buffer_add(&o->pending, &(int64_t){number_of(o, place)}, sizeof(int64_t));
    return flush_if_full(o);
}

/* ---- Values ---- */

/* `member` is -1 unless the columns are those of several. */
static void add_heading(mgpu_buffer *text, int64_t member, int64_t column, const char *name,
                        const char *stem) {
    mgpu_buffer whole = {0};
    if (member >= 0)
        mgpu_buffer_print(&whole, "member%" PRId64 "/", member);
    if (!name || !*name)
        mgpu_buffer_print(&whole, "%s_%" PRId64, stem, column);
    else if (mgpu_is_plain_integer(name)) /* a header of numbers would pass for a row */
        mgpu_buffer_print(&whole, "%s_%s", stem, name);
    else
        mgpu_buffer_print(&whole, "%s", name);
    mgpu_buffer_add(&whole, "", 1);
    text->failed |= whole.failed;
    if (!whole.failed)
        mgpu_spreadsheet_add_name(text, whole.data);
    mgpu_buffer_free(&whole);
}

static void add_headings(mgpu_buffer *text, const mgpu_array *whole, const json_t *names,
                         const char *stem) {
    const int64_t outputs = whole->shape[whole->rank - 1], columns = mgpu_array_columns(whole);
    for (int64_t i = 0; i < columns; i++) {
        add_heading(text, whole->rank == 3 ? i / outputs : -1, i % outputs,
                    mgpu_name_at(names, i % outputs), stem);
        mgpu_buffer_add(text, i + 1 < columns ? "," : "\n", 1);
    }
}

mgpu_status output_begin_values(output *o, const char *path, const mgpu_array *whole,
                                const json_t *names, const char *stem) {
    MGPU_TRY(begin(o, path));
    if (o->format == OUTPUT_NETCDF)
        return netcdf_array_of_outputs(&o->array, whole, o->schema, names, stem,
                                       o->suffix ? o->suffix : "");
    if (o->format == OUTPUT_NPY) {
        MGPU_TRY(mgpu_npy_add_header(&o->pending, whole, false));
    } else {
        mark_if_needed(o, NULL, names);
        add_headings(&o->pending, whole, names, stem);
    }
    return flush(o);
}

mgpu_status output_add_values(output *o, const mgpu_array *values, int64_t rows) {
    const int64_t columns = values->shape[1], count = rows * columns;
    if (o->format == OUTPUT_NETCDF)
        return mgpu_row_store_add_elements(&o->array.store, values, 0, count, values->type);
    if (o->format == OUTPUT_NPY)
        return mgpu_staged_write(
            &o->file, (mgpu_bytes){values->data, count * mgpu_element_bytes(values->type)});
    const int digits = values->type == MGPU_ELEMENT_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int64_t i = 0; i < count; i++) {
        char cell[40];
        const int length = snprintf(cell, sizeof cell, "%.*g%c", digits, mgpu_array_get(values, i),
                                    (i + 1) % columns ? ',' : '\n');
        mgpu_buffer_add(&o->pending, cell, (size_t)length);
        MGPU_TRY(flush_if_full(o));
    }
    return MGPU_OK;
}
