#include "tools/datafiles/read_split.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tools/datafiles/idx.h"
#include "tools/datafiles/jacobians.h"
#include "tools/datafiles/join_arrays.h"
#include "tools/datafiles/netcdf_columns.h"
#include "tools/datafiles/netcdf_split.h"
#include "tools/datafiles/npy.h"
#include "tools/datafiles/pattern.h"
#include "tools/datafiles/table.h"
#include "tools/datafiles/values.h"

enum {
    MNIST_SIDE = 28,
    LEAST_BRIGHT_PIXEL = 2 /* inputs that are all 0 or 1 have their scale already */
};

/* Smaller IDX inputs are read: that takes milliseconds, puts them in huge pages, and leaves the run
 * independent of the file. */
static const int64_t least_mapped_bytes = 64 << 20;

/* ---- Arrays ---- */

/* `is_text` is NULL for inputs. */
static mgpu_status read_array(const mgpu_split_files *files, const char *name, mgpu_array *array,
                              bool *is_text) {
    const char *archive = files->archive.text;
    if (files->format == MGPU_FORMAT_IDX)
        MGPU_TRY(mgpu_idx_read(name, is_text ? INT64_MAX : least_mapped_bytes, array));
    else if (*archive)
        MGPU_TRY(mgpu_npy_read(archive, name + strlen(archive) + 1, array, is_text));
    else
        MGPU_TRY(mgpu_npy_read(name, NULL, array, is_text));
    if (array->rank == 0 || mgpu_array_count(array) == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has the shape %s; it needs at least one row of values", name,
                         mgpu_array_shape_text(array).text);
    return MGPU_OK;
}

static mgpu_status read_targets(mgpu_reading *r, const mgpu_split_files *files, mgpu_split *split) {
    const mgpu_array *inputs = &split->inputs;
    mgpu_array *targets = &split->targets;
    bool is_text = false;
    MGPU_TRY(read_array(files, files->targets.text, targets, &is_text));
    if (inputs->shape[0] != targets->shape[0])
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has %" PRId64 " rows, but %s has %" PRId64
                         "; use files that belong together, with a row for each sample",
                         files->inputs.text, inputs->shape[0], files->targets.text,
                         targets->shape[0]);
    if (!is_text)
        return MGPU_OK;
    if (targets->rank < 2 || mgpu_array_columns(targets) != targets->shape[targets->rank - 1])
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s holds texts, but not one for each row",
                         files->targets.text);
    return mgpu_vocabulary_add_array(&r->words, targets, true);
}

/* `files` are the reading's own, or those of one part. */
static mgpu_status read_jacobians(const mgpu_reading *r, const mgpu_split_files *files,
                                  mgpu_split *split) {
    const char *name = files->jacobians.text;
    if (!r->request.reads_jacobians || !*r->files->jacobians.text)
        return MGPU_OK;
    MGPU_REQUIRE(*name,
                 "%s has no derivatives beside it, unlike %s; give each file its own, with NaN "
                 "where they are not known",
                 files->targets.text, r->files->jacobians.text);
    MGPU_REQUIRE(!files->jacobians_are_stray,
                 "%s seems to hold derivatives, but its name goes with no inputs; call them "
                 "dydx_train beside x_train, dydx_test beside x_test, or dydx beside x, or else "
                 "give that array another name",
                 name);
    MGPU_TRY(read_array(files, name, &split->jacobians, NULL));
    return mgpu_jacobians_check_shape(split, name);
}

static mgpu_status fit_to_model(const mgpu_reading *r, const char *name, mgpu_array *inputs) {
    const int64_t wanted = r->request.choice.schema->inputs;
    if (inputs->rank == 1 && inputs->shape[0] == wanted) { /* one sample */
        inputs->shape[inputs->rank++] = wanted;
        inputs->shape[0] = 1;
    }
    MGPU_REQUIRE(mgpu_array_columns(inputs) == wanted,
                 "%s has the shape %s, but the model takes %" PRId64 " values a row", name,
                 mgpu_array_shape_text(inputs).text, wanted);
    return MGPU_OK;
}

static mgpu_status read_part(mgpu_reading *r, const mgpu_split_files *files, mgpu_split *split) {
    MGPU_TRY(read_array(files, files->inputs.text, &split->inputs, NULL));
    if (r->request.choice.inputs_only)
        return fit_to_model(r, files->inputs.text, &split->inputs);
    MGPU_TRY(read_targets(r, files, split));
    return read_jacobians(r, files, split);
}

static mgpu_status refuse_fill(const mgpu_reading *r, mgpu_fill fill) {
    const bool is_input = fill.array == &r->split->inputs;
    const json_t *variables =
        json_object_get(json_object_get(r->survey, "selection"), is_input ? "inputs" : "targets");
    char place[MGPU_NAME_BYTES];
    if (variables)
        snprintf(place, sizeof place, "variable %s",
                 mgpu_netcdf_variable_at(variables, fill.column));
    else
        snprintf(place, sizeof place, "row %" PRId64 ", column %" PRId64, fill.row, fill.column);
    if (fill.array == &r->split->jacobians)
        return mgpu_missing_refuse(fill, mgpu_reading_name_of_jacobians(r), place);
    return mgpu_missing_refuse(fill, is_input ? r->files->inputs.text : r->files->targets.text,
                               place);
}

/* `left_out` is as mgpu_netcdf_read gives it. */
static mgpu_status handle_missing(mgpu_reading *r, int64_t left_out, bool *inputs_are_finite) {
    const bool inputs_only = r->request.choice.inputs_only;
    mgpu_missing_search search = {.path = r->files->inputs.text,
                                  .logger = r->request.logger,
                                  .inputs = &r->split->inputs,
                                  .targets = inputs_only ? NULL : &r->split->targets,
                                  .jacobians =
                                      r->split->jacobians.rank > 0 ? &r->split->jacobians : NULL,
                                  .targets_are_text = r->words.count > 0,
                                  .words = &r->words,
                                  .dropped = inputs_only ? 0 : left_out,
                                  .has_gaps = inputs_only && left_out > 0};
    MGPU_TRY(mgpu_missing_handle(&r->request.missing, &search));
    r->is_missing = search.is_missing;
    *inputs_are_finite = search.inputs_are_finite;
    return search.fill.array ? refuse_fill(r, search.fill) : MGPU_OK;
}

static mgpu_status read_arrays(mgpu_reading *r) {
    const char *name = r->files->inputs.text;
    mgpu_array *inputs = &r->split->inputs;
    int64_t left_out = 0;
    MGPU_TRY(r->files->format == MGPU_FORMAT_NETCDF ? mgpu_netcdf_read(r, &left_out)
             : r->files->is_pattern                 ? mgpu_arrays_join(r, read_part)
                                                    : read_part(r, r->files, r->split));
    bool are_finite;
    MGPU_TRY(handle_missing(r, left_out, &are_finite));
    r->are_pixels = inputs->type == MGPU_ELEMENT_U8;
    if (r->are_pixels)
        return MGPU_OK;
    return are_finite
               ? mgpu_values_convert(inputs, name, r->request.doubles) /* with no second pass */
               : mgpu_values_check_and_convert(inputs, name, r->request.doubles);
}

/* ---- Tables ---- */

static mgpu_status take_as_pixels(mgpu_reading *r) {
    const char *path = r->files->inputs.text;
    mgpu_array *inputs = &r->split->inputs;
    MGPU_TRY(mgpu_values_try_bytes(inputs, path, r->like ? 0 : LEAST_BRIGHT_PIXEL));
    r->are_pixels = inputs->type == MGPU_ELEMENT_U8 || mgpu_values_are_within(inputs, 0, 1);
    if (inputs->type != MGPU_ELEMENT_U8)
        return MGPU_OK;
    if (inputs->shape[1] == MNIST_SIDE * MNIST_SIDE) {
        inputs->rank = 3;
        inputs->shape[1] = inputs->shape[2] = MNIST_SIDE;
    }
    if (!r->like)
        mgpu_log(r->request.logger, MGPU_LOG_INFO,
                 "%s holds pixels from 0 to 255, so they get the scale of IDX bytes: 1/255, unless "
                 "another is set",
                 path);
    return MGPU_OK;
}

static mgpu_status read_table(mgpu_reading *r) {
    bool seems_pixels;
    MGPU_TRY(mgpu_table_read(r, &seems_pixels));
    const bool pixels = r->like ? r->like->type == MGPU_ELEMENT_U8 : seems_pixels;
    return pixels ? take_as_pixels(r) : MGPU_OK;
}

mgpu_status mgpu_split_files_read(mgpu_reading *r) {
    r->words = (mgpu_vocabulary){.path = r->files->targets.text};
    if (r->files->is_pattern || mgpu_format_has_names(r->files->format))
        MGPU_TRY(mgpu_pattern_list(r->files->inputs.text, &r->paths));
    return r->files->format == MGPU_FORMAT_TABLE ? read_table(r) : read_arrays(r);
}

void mgpu_reading_end(mgpu_reading *r) {
    mgpu_vocabulary_clear(&r->words);
    mgpu_listing_free(&r->paths);
    json_decref(r->survey);
}
