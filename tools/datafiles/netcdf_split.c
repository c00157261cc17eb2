#include "tools/datafiles/netcdf_split.h"

#include <inttypes.h>

#include "host/core/core_share.h"
#include "host/core/cores.h"
#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "tools/datafiles/netcdf_columns.h"
#include "tools/datafiles/netcdf_jobs.h"
#include "tools/datafiles/values.h"

enum {
    LEAST_BYTES_A_PROCESS = 16 << 20,
    LEAST_FILES_A_PROCESS = 32,
    LEAST_MEMORY_A_PROCESS = 256 << 20
};

static const char *name_of(const mgpu_reading *r) {
    return r->files->inputs.text;
}

static const json_t *selection_of(const mgpu_reading *r) {
    return json_object_get(r->survey, "selection");
}

static const json_t *variables_of(const mgpu_reading *r, int side) {
    return json_object_get(selection_of(r), netcdf_side_key(side));
}

static netcdf_value_type type_of(const mgpu_reading *r, int side) {
    return (netcdf_value_type)json_integer_value(
        json_array_get(json_object_get(r->survey, "types"), (size_t)side));
}

/* ---- The survey ---- */

static void log_survey(const mgpu_reading *r) {
    mgpu_buffer dims = {0};
    const json_t *names = json_object_get(selection_of(r), "row_dims");
    for (int64_t i = 0; i < mgpu_list_length(names); i++)
        mgpu_buffer_print(&dims, "%s%s", i ? ", " : "", mgpu_name_at(names, i));
    mgpu_log(r->request.logger, MGPU_LOG_INFO,
             "%s has %" PRId64 " rows along (%.*s), in %d file%s; %" PRId64
             " inputs from %zu variable%s",
             name_of(r), netcdf_integer_at(r->survey, "rows"), (int)dims.bytes,
             dims.data ? dims.data : "", r->paths.count, r->paths.count == 1 ? "" : "s",
             mgpu_netcdf_columns(variables_of(r, NETCDF_INPUTS)),
             json_array_size(variables_of(r, NETCDF_INPUTS)),
             json_array_size(variables_of(r, NETCDF_INPUTS)) == 1 ? "" : "s");
    mgpu_buffer_free(&dims);
}

/* A model's schema has settled which dimensions make columns. */
static mgpu_status report_doubt(const mgpu_reading *r) {
    const char *doubt = mgpu_json_string_at(r->survey, "doubt");
    if (!*doubt || r->request.choice.schema)
        return MGPU_OK;
    MGPU_REQUIRE(r->request.choice.feature_dims,
                 "%s; give that dimension in --feature-dims if it should make columns, and else "
                 "give --feature-dims ''",
                 doubt);
    mgpu_log(r->request.logger, MGPU_LOG_WARNING,
             "%s; if that dimension should make columns, add it to --feature-dims", doubt);
    return MGPU_OK;
}

static mgpu_status take_survey(mgpu_reading *r) {
    const mgpu_column_choice *choice = &r->request.choice;
    const mgpu_schema *schema = choice->schema;
    MGPU_REQUIRE(!choice->ignored || !*choice->ignored,
                 "--ignore-columns is for tables; name the inputs of %s with --input-columns",
                 name_of(r));
    json_t *wanted;
    mgpu_status status = mgpu_netcdf_wanted(choice, &wanted);
    const netcdf_survey_job job = {
        &r->paths, wanted, schema ? schema->variables : NULL, choice->inputs_only,
        .as_arrays =
            schema && schema->inputs != mgpu_list_length(json_object_get(wanted, "inputs"))};
    if (status == MGPU_OK)
        status = mgpu_netcdf_ask(NETCDF_SURVEY, &job, name_of(r), &r->survey);
    json_decref(wanted);
    MGPU_TRY(status);
    const int64_t inputs = mgpu_netcdf_columns(variables_of(r, NETCDF_INPUTS));
    MGPU_REQUIRE(!schema || inputs == schema->inputs,
                 "the variables of %s make %" PRId64 " inputs, but the model takes %" PRId64
                 "; check --input-columns and --feature-dims",
                 name_of(r), inputs, schema->inputs);
    if (netcdf_integer_at(r->survey, "rows") == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has no records; it needs at least one row of values",
                         name_of(r));
    MGPU_TRY(report_doubt(r));
    return schema ? MGPU_OK : mgpu_netcdf_record(selection_of(r), r->schema);
}

/* ---- The rows ---- */

/* One variable of inputs keeps its shape, as it may be an image. */
static mgpu_array array_for(const mgpu_reading *r, int side, int64_t rows) {
    const json_t *variables = variables_of(r, side),
                 *features = json_object_get(json_array_get(variables, 0), "features");
    const netcdf_value_type type = type_of(r, side);
    const bool is_wide =
        (type == NETCDF_DOUBLES && r->request.doubles) ||
        (type == NETCDF_INTEGERS && (r->request.doubles || side == NETCDF_TARGETS));
    mgpu_array array = {is_wide ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32, 2,
                        .shape = {rows, mgpu_netcdf_columns(variables)}};
    const size_t rank = json_array_size(features);
    if (side == NETCDF_INPUTS && json_array_size(variables) == 1 && rank > 1 &&
        rank < MGPU_MAX_RANK)
        for (array.rank = 1; (size_t)array.rank <= rank; array.rank++)
            array.shape[array.rank] =
                netcdf_integer_at(json_array_get(features, (size_t)array.rank - 1), "size");
    return array;
}

/* Inflating and transposing take most of the time. Texts are numbered as they are met. */
static int count_processes(const mgpu_reading *r) {
    const int64_t memory = mgpu_memory_allowance().amount;
    const int threads = mgpu_openmp_num_threads();
    const int64_t chunk = netcdf_integer_at(r->survey, "chunk_bytes");
    int64_t count = mgpu_min(ISOLATED_MOST_CHILDREN, threads > 0 ? threads : mgpu_usable_cores());
    count = mgpu_min(count, mgpu_array_bytes(&r->split->inputs) / LEAST_BYTES_A_PROCESS +
                                r->paths.count / LEAST_FILES_A_PROCESS);
    count =
        mgpu_min(count, memory / mgpu_max(LEAST_MEMORY_A_PROCESS, NETCDF_CHUNKS_IN_MEMORY * chunk));
    return type_of(r, NETCDF_TARGETS) == NETCDF_TEXTS ? 1 : (int)mgpu_max(count, 1);
}

/* A part starts where it would if no row were left out. */
static mgpu_status close_gaps(const mgpu_reading *r, json_t *const *parts, mgpu_row_store *store,
                              mgpu_array *array) {
    const int64_t row_bytes = mgpu_array_bytes(array) / array->shape[0];
    for (array->shape[0] = 0; *parts; parts++) {
        const int64_t rows = netcdf_integer_at(*parts, "rows");
        MGPU_TRY(mgpu_row_store_add_written(store, netcdf_integer_at(*parts, "first") * row_bytes,
                                            rows * row_bytes));
        array->shape[0] += rows;
    }
    return array->shape[0] > 0 ? mgpu_row_store_finish(store, array)
                               : mgpu_missing_refuse_all(name_of(r));
}

static mgpu_status read_into(mgpu_reading *r, mgpu_row_store *stores, json_t **parts) {
    const int sides = r->request.choice.inputs_only ? 1 : NETCDF_SIDES;
    mgpu_array *const arrays[] = {&r->split->inputs, &r->split->targets};
    netcdf_rows_job job = {.paths = &r->paths,
                           .survey = r->survey,
                           .stores = stores,
                           .types = {MGPU_ELEMENT_F32, MGPU_ELEMENT_F32},
                           .passes_non_finite = mgpu_missing_rules_drop(&r->request.missing)};
    for (int side = 0; side < sides; side++) {
        *arrays[side] = array_for(r, side, netcdf_integer_at(r->survey, "rows"));
        job.types[side] = arrays[side]->type;
        stores[side] = mgpu_row_store_for(name_of(r), mgpu_array_bytes(arrays[side]), true);
        MGPU_TRY(mgpu_row_store_share(&stores[side]));
    }
    log_survey(r);
    job.processes = count_processes(r);
    MGPU_TRY(mgpu_netcdf_ask_each(NETCDF_READ_ROWS, &job, name_of(r), job.processes, parts));
    for (int side = 0; side < sides; side++)
        MGPU_TRY(close_gaps(r, parts, &stores[side], arrays[side]));
    return MGPU_OK;
}

static mgpu_status add_words(mgpu_reading *r, const json_t *texts) {
    const mgpu_array *labels = &r->split->targets;
    for (int64_t row = 0; row < labels->shape[0]; row++) {
        const mgpu_word *word;
        MGPU_TRY(mgpu_vocabulary_add(&r->words,
                                     mgpu_name_at(texts, (int64_t)mgpu_array_get(labels, row)),
                                     true, row, &word));
    }
    return MGPU_OK;
}

static mgpu_status restore_types(mgpu_reading *r, const json_t *texts) {
    mgpu_array *inputs = &r->split->inputs, *targets = &r->split->targets;
    const bool are_pixels = type_of(r, NETCDF_INPUTS) == NETCDF_BYTES && inputs->shape[1] > 1 &&
                            json_array_size(variables_of(r, NETCDF_INPUTS)) == 1;
    if (are_pixels)
        MGPU_TRY(mgpu_values_cast(inputs, name_of(r), MGPU_ELEMENT_U8));
    if (r->request.choice.inputs_only)
        return MGPU_OK;
    const netcdf_value_type type = type_of(r, NETCDF_TARGETS);
    if (type == NETCDF_TEXTS)
        MGPU_TRY(add_words(r, texts));
    const bool is_whole = type != NETCDF_FLOATS && type != NETCDF_DOUBLES;
    if (is_whole && targets->shape[1] == 1 && mgpu_values_are_within(targets, -0x1p30f, 0x1p30f))
        return mgpu_values_cast(targets, name_of(r), MGPU_ELEMENT_I32);
    return MGPU_OK;
}

mgpu_status mgpu_netcdf_read(mgpu_reading *r, int64_t *left_out) {
    MGPU_TRY(take_survey(r));
    mgpu_row_store stores[NETCDF_SIDES] = {0};
    json_t *parts[ISOLATED_MOST_CHILDREN + 1] = {0};
    mgpu_status status = read_into(r, stores, parts);
    for (int side = 0; side < NETCDF_SIDES; side++)
        mgpu_row_store_free(&stores[side]);
    if (status == MGPU_OK)
        status = restore_types(r, json_object_get(*parts, "texts"));
    *left_out = 0;
    for (json_t **part = parts; *part; part++) {
        *left_out += netcdf_integer_at(*part, "missing");
        json_decref(*part);
    }
    return status;
}
