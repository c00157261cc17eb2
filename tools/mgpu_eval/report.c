#include "tools/mgpu_eval/report.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "host/core/text.h"
#include "host/tool_api/runtime.h"
#include "tools/common/output_scores.h"
#include "tools/common/program.h"
#include "tools/mgpu_eval/report_parts.h"

enum { MAX_PATH_CHARACTERS = 400 };

/* ---- The path ---- */

/* An input is known by its contents, so it may have any name, and a pattern may match it. But none
 * starts as a report does. */
static mgpu_status require_page_or_nothing(const char *path) {
    mgpu_file file = {0};
    char start[sizeof HTML_OPENING] = "";
    int64_t got = 0;
    if (!mgpu_is_file(path))
        return MGPU_OK;
    mgpu_status status = mgpu_file_open(path, &file);
    if (status == MGPU_OK)
        status = mgpu_file_read(&file, start, sizeof start - 1, &got);
    mgpu_file_close(&file);
    MGPU_TRY(as_bad_input(status));
    MGPU_REQUIRE(
        got == 0 || strcmp(start, HTML_OPENING) == 0,
        "--report %s would replace a file that is no earlier report; remove it, or name another",
        path);
    return MGPU_OK;
}

mgpu_status report_check_path(const eval_options *o) {
    if (!o->report.set)
        return MGPU_OK;
    const char *path = o->report.text;
    MGPU_REQUIRE(mgpu_has_extension(path, ".html") || mgpu_has_extension(path, ".htm"),
                 "--report %s is a web page; end its name in .html", path);
    MGPU_REQUIRE(mgpu_is_file(path) || access(path, F_OK) != 0,
                 "--report %s is a folder or a special file; name a plain file", path);
    return require_page_or_nothing(path);
}

/* ---- The page ---- */

static void write_path(mgpu_buffer *page, const char *path) {
    html(page, "<bdi>");
    html_text(page, path, MAX_PATH_CHARACTERS);
    html(page, "</bdi>");
}

static void write_heading(mgpu_buffer *page, const eval_options *o, const mgpu_source *source,
                          const scored_rows *rows) {
    html(page, "<h1>");
    write_path(page, o->model_dir.text);
    html(page, "</h1>\n<p>The network ");
    html_name(page, mgpu_model_outline_of(rows->model).text);
    const int members = mgpu_model_describe(rows->model)->members;
    if (members > 1)
        html(page, ", as the mean of %d members,", members);
    html(page, " of ");
    write_path(page, source->path.text);
    if (source->is_best)
        html(page, ": the best by validation, in a run of %s steps",
             html_count(source->newest_step).text);
    html(page, ".<br>Scored by mgpu %s on %s test rows of ", mgpu_version(),
         html_count(rows->scores.rows).text);
    write_path(page, o->test_data.text ? o->test_data.text : o->data.text);
    html(page, ".</p>\n");
}

static void write_tile(mgpu_buffer *page, const char *label, double value) {
    if (!isnan(value))
        html(page, "<div>%s<b>%s</b></div>", label, html_real(value).text);
}

static bool has_constant_target(const mgpu_model *model) {
    const mgpu_output_scores *s;
    int64_t i = 0;
    while ((s = mgpu_model_output_scores(model, i)) && s->deviation != 0)
        i++;
    return s != NULL;
}

static void write_tiles(mgpu_buffer *page, const scored_rows *rows, mgpu_loss_kind loss) {
    const mgpu_scores *s = &rows->scores;
    const bool several = mgpu_model_output_scores(rows->model, 1) != NULL;
    html(page, "<div class=\"tiles\">");
    write_tile(page, "Accuracy", s->accuracy);
    const char *mean = has_constant_target(rows->model)
                           ? "Mean R&#178;, with constant targets as 0 or 1"
                           : "Mean R&#178;";
    write_tile(page, several ? mean : "R&#178;", s->r_squared);
    const int64_t index = mgpu_model_worst_output(rows->model);
    if (several && index >= 0) {
        const mgpu_output_scores *worst = mgpu_model_output_scores(rows->model, index);
        html(page, "<div>Worst output: ");
        html_name(page, output_name_of(rows->schema, rows->model, index).text);
        html(page, "<b>%s</b></div>",
             html_real(isnan(worst->accuracy) ? worst->r_squared : worst->accuracy).text);
    }
    write_tile(page, several ? "RMSE over all outputs" : "RMSE", s->rmse);
    html(page, "<div>Loss (%s)<b>%s</b></div></div>\n", mgpu_loss_name(loss),
         isnan(s->loss) ? "not finite" : html_real(s->loss).text);
}

/* The log beside a file of another name may be of any run. */
static mgpu_status write_curves(mgpu_buffer *page, const mgpu_source *source) {
    mgpu_path folder, usual;
    MGPU_TRY(mgpu_path_folder(source->path.text, &folder));
    MGPU_TRY(mgpu_folder_path(".", source->step, &usual));
    if (strcmp(mgpu_path_base(usual.text), mgpu_path_base(source->path.text)) == 0)
        report_curves(page, folder.text, source->step);
    return MGPU_OK;
}

static mgpu_status write_scores(mgpu_buffer *page, const scored_rows *rows, mgpu_loss_kind loss) {
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY && mgpu_model_describe(rows->model)->outputs > 1)
        return report_sigmoids(page, rows);
    return isnan(rows->scores.accuracy) ? report_regression(page, rows)
                                        : report_classes(page, rows);
}

static mgpu_status write_page(mgpu_buffer *page, const eval_options *o, const mgpu_source *source,
                              const scored_rows *rows, mgpu_loss_kind loss) {
    html_begin(page, o->model_dir.text);
    write_heading(page, o, source, rows);
    write_tiles(page, rows, loss);
    MGPU_TRY(write_curves(page, source));
    MGPU_TRY(write_scores(page, rows, loss));
    html_end(page);
    if (page->failed)
        return MGPU_OUT_OF_MEMORY("the report");
    const mgpu_bytes contents = {page->data, (int64_t)page->bytes};
    if (mgpu_make_folders_for(o->report.text) != MGPU_OK ||
        mgpu_write_file(NULL, o->report.text, &contents, 1) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_IO, "the report is not written: %s", mgpu_last_error());
    return MGPU_OK;
}

mgpu_status report_write(const eval_options *options, const mgpu_source *source,
                         const scored_rows *rows, mgpu_loss_kind loss) {
    mgpu_buffer page = {0};
    const mgpu_status status = write_page(&page, options, source, rows, loss);
    mgpu_buffer_free(&page);
    return status;
}
