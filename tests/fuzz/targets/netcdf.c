/* One part: {"inputs", "labels", "features": as on the command line, "file": an outline, "changes":
 * how a second file differs from that}. Or else a classic file, of which only the check of its
 * header may see the damage: the tools leave the rest to libnetcdf, in a child process. */
#include <math.h>

#include "tests/fuzz/data_sets.h"
#include "tests/fuzz/json_mutation.h"
#include "tests/fuzz/modules/outlines.h"
#include "tools/datafiles/netcdf_jobs.h"
#include "tools/mgpu_netcdf/classic_header.h"
#include "tools/mgpu_predict/netcdf_output.h"

/* Two bits pick the format. */
enum { FORMAT = FIRST_FREE_BIT, DROPS_MISSING = 4 * FORMAT, PREDICTS = 8 * FORMAT };
enum { PLAIN_HDF5 = 3 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_input(data, size, room, seed);
}

static void try_header(mgpu_text contents) {
    mgpu_file file;
    char magic[4];
    int64_t got;
    CHECK_OK(mgpu_file_open(scratch_write("given.nc", contents), &file));
    CHECK_OK(mgpu_file_read(&file, magic, sizeof magic, &got));
    if (got == sizeof magic)
        (void)ACCEPTS(classic_header_check(&file, magic[3]));
    mgpu_file_close(&file);
}

static const char *write_file(const char *name, unsigned mode, json_t *outline) {
    static const int formats[] = {NC_CLOBBER, NC_64BIT_DATA, NC_NETCDF4};
    const char *path = scratch_path(name);
    const unsigned format = mode / FORMAT % 4;
    if (format == PLAIN_HDF5)
        write_hdf5(path, outline);
    else
        write_netcdf(path, formats[format], outline);
    return path;
}

static void try_weights(const char *path) {
    mgpu_buffer reply = {0};
    (void)ACCEPTS(mgpu_netcdf_run(NETCDF_READ_ARRAYS, path, path, &reply));
    mgpu_buffer_free(&reply);
}

static mgpu_status write_outputs(const mgpu_staged_file *file, const json_t *grid, int64_t rows,
                                 const mgpu_schema *schema, netcdf_array *a) {
    const mgpu_array whole = {MGPU_ELEMENT_F64, 3, .shape = {rows, 2, schema->outputs}};
    MGPU_TRY(schema->classes
                 ? netcdf_array_of_classes(a, rows, schema, false)
                 : netcdf_array_of_outputs(a, &whole, schema, schema->targets, "value", ""));
    for (int64_t i = 0; i < mgpu_array_count(&a->whole); i++)
        CHECK_OK(mgpu_row_store_add(&a->store, &(double){i % 3 ? 1 : NAN}, sizeof(double)));
    return netcdf_array_write(a, file, grid);
}

static void write_predictions(const mgpu_data *data, const mgpu_schema *schema) {
    mgpu_staged_file file;
    json_t *grid = NULL;
    netcdf_array array = {0};
    CHECK_OK(mgpu_staged_open(&file, NULL, scratch_path("predicted")));
    if (ACCEPTS(netcdf_grid_write(&file, data, schema, &grid)))
        (void)ACCEPTS(write_outputs(&file, grid, data->test.inputs.shape[0], schema, &array));
    netcdf_array_free(&array);
    json_decref(grid);
    mgpu_staged_discard(&file);
}

static void try_predicting(mgpu_data_request request) {
    mgpu_data trained_on, data;
    if (!ACCEPTS(mgpu_data_load(&request, &trained_on)))
        return;
    request.input_columns = request.label_columns = request.feature_dims = NULL;
    if (ACCEPTS(mgpu_data_load_inputs(&request, &trained_on.schema, &data)) &&
        trained_on.schema.outputs <= MOST_ELEMENTS)
        write_predictions(&data, &trained_on.schema);
    mgpu_data_free(&data);
    mgpu_data_free(&trained_on);
}

static void try_files(json_t *given, unsigned mode) {
    json_t *outline = json_object_get(given, "file");
    const char *path = write_file("1.nc", mode, outline);
    mgpu_path pattern;
    CHECK_OK(mgpu_path_format(&pattern, "%s/*.nc", scratch_folder()));
    const bool joins =
        json_object_update_recursive(outline, json_object_get(given, "changes")) == 0;
    if (joins)
        write_file("2.nc", mode, outline);
    mgpu_data_request request = request_for(mode, joins ? pattern.text : path);
    request.input_columns = json_string_value(json_object_get(given, "inputs"));
    request.label_columns = json_string_value(json_object_get(given, "labels"));
    request.feature_dims = json_string_value(json_object_get(given, "features"));
    request.missing.drop = mode & DROPS_MISSING;
    if (!request.input_columns)
        try_weights(path);
    if (mode & PREDICTS)
        try_predicting(request);
    else
        try_data_set(request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const input in = input_begin(data, size);
    json_t *given = json_loadb(in.rest.start, in.rest.length, 0, NULL);
    if (given)
        try_files(given, in.mode);
    else
        try_header(in.rest);
    json_decref(given);
    return 0;
}
