/* A file's variables, whole, as bare weights. */
#include "tools/mgpu_netcdf/encoding.h"
#include "tools/mgpu_netcdf/jobs.h"

typedef struct collector {
    mgpu_buffer *reply;
    int64_t bytes;
} collector;

static mgpu_status read_values(const variable *v, const encoding *e, const mgpu_array *values) {
    mgpu_array stored = *values;
    stored.type = e->stored;
    MGPU_TRY(mgpu_array_allocate(&stored, v->name));
    file_guard(v->file, variable_bytes(v));
    const mgpu_status status =
        file_check(v->file, nc_get_var(v->group, v->id, stored.data), v->name);
    if (status == MGPU_OK)
        (void)encoding_decode(e, stored.data, values); /* an import refuses weights that are NaN */
    mgpu_array_free(&stored);
    return status;
}

static mgpu_status add_array(const variable *v, void *user) {
    collector *c = user;
    const bool is_coordinate =
        v->dims.count == 1 && strcmp(v->dims.list->name, mgpu_path_base(v->name)) == 0;
    if (!mgpu_element_is_number(v->element) || is_coordinate)
        return MGPU_OK;
    const char *fault = mgpu_json_string_at(v->file->faults, v->name);
    MGPU_REQUIRE(!*fault, "%s: %s %s", v->file->path, v->name, fault);
    encoding e;
    MGPU_TRY(variable_check_size(v, &c->bytes));
    MGPU_TRY(encoding_of(v, &e));
    if (e.type != NETCDF_FLOATS &&
        e.type != NETCDF_DOUBLES) /* it says something about the network */
        return MGPU_OK;
    netcdf_array_header header = {
        .array = {e.type == NETCDF_FLOATS ? MGPU_ELEMENT_F32 : MGPU_ELEMENT_F64,
                  .rank = v->dims.count}};
    memcpy(header.name, v->name, sizeof header.name);
    for (int i = 0; i < v->dims.count; i++)
        header.array.shape[i] = v->dims.list[i].size;
    mgpu_buffer_add(c->reply, &header, sizeof header);
    mgpu_array values = header.array;
    MGPU_TRY(mgpu_array_allocate(&values, v->name));
    const mgpu_status status = read_values(v, &e, &values);
    mgpu_buffer_add(c->reply, values.data, (size_t)mgpu_array_bytes(&values));
    mgpu_array_free(&values);
    return status;
}

mgpu_status read_arrays(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    netcdf_file file;
    mgpu_status status = file_open(child, argument, &file);
    if (status == MGPU_OK)
        status = variables_visit(&file, add_array, &(collector){reply, 0});
    return file_close(&file, status);
}
