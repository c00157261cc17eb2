#include "tools/mgpu_netcdf/define.h"

enum { CHUNK_ELEMENTS = 1 << 18 };

bool dimension_fits(const netcdf_file *file, const dimension *d) {
    int id;
    size_t size;
    return nc_inq_dimid(file->id, d->name, &id) != NC_NOERR ||
           (nc_inq_dimlen(file->id, id, &size) == NC_NOERR && (int64_t)size == d->size);
}

static mgpu_status define_dimension(const netcdf_file *file, const dimension *d, int *id) {
    if (nc_inq_dimid(file->id, d->name, id) == NC_NOERR)
        return MGPU_OK;
    return file_check(
        file, nc_def_dim(file->id, d->name, d->is_unlimited ? NC_UNLIMITED : (size_t)d->size, id),
        d->name);
}

/* By default a chunk has one record, however small that is. */
static mgpu_status define_chunks(const variable *v) {
    const slab s = slab_first(&v->dims, CHUNK_ELEMENTS);
    size_t extents[MGPU_MAX_RANK];
    for (int i = 0; i < v->dims.count; i++)
        extents[i] = (size_t)mgpu_max(s.count[i], 1);
    return file_check(v->file, nc_def_var_chunking(v->group, v->id, NC_CHUNKED, extents), v->name);
}

mgpu_status variable_define(variable *v) {
    int ids[MGPU_MAX_RANK];
    bool has_records = false;
    for (int i = 0; i < v->dims.count; i++) {
        MGPU_TRY(define_dimension(v->file, &v->dims.list[i], &ids[i]));
        has_records |= v->dims.list[i].is_unlimited;
    }
    MGPU_TRY(file_check(
        v->file, nc_def_var(v->group, mgpu_path_base(v->name), v->type, v->dims.count, ids, &v->id),
        v->name));
    return has_records ? define_chunks(v) : MGPU_OK;
}
