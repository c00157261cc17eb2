#include "tools/mgpu_netcdf/hdf5_check.h"

#include <math.h>
#include <netcdf.h>

#include "host/core/files.h"
#include "host/core/text.h"
#include "tools/mgpu_hdf5/storage.h"

typedef struct visitor {
    const char *path;
    json_t *faults;
} visitor;

static herr_t refuse(const visitor *v, const char *name, const char *fault) {
    mgpu_set_error("%s: %.200s %s another file, which mgpu does not open; give that file, or copy "
                   "its data in",
                   v->path, name, fault);
    return 1;
}

static const char *fault_of_type(hid_t type) {
    const H5T_class_t kind = H5Tget_class(type);
    if (kind == H5T_STRING && H5Tis_variable_str(type) == 0 && H5Tget_size(type) > 1)
        return "holds strings of a fixed length, which netCDF-C misreads; save it with "
               "h5py.string_dtype()";
    if (kind == H5T_FLOAT && H5Tget_size(type) > sizeof(double))
        return "is of floats that are wider than doubles; save it as doubles";
    const bool is_boolean =
        kind == H5T_ENUM && H5Tget_member_index(type, "FALSE") >= 0 && H5Tget_nmembers(type) == 2;
    return is_boolean || kind == H5T_COMPOUND
               ? "is of booleans or a compound type; save it as numbers"
               : NULL;
}

/* Whether what was never written reads as a missing value. HDF5's own fill value does not mean one,
 * and is often 0. A scalar has no mark of being libnetcdf's. */
static bool marks_gaps(hid_t dataset, hid_t properties, hid_t space) {
    H5D_fill_value_t fill;
    if (H5Pfill_value_defined(properties, &fill) < 0 || fill != H5D_FILL_VALUE_USER_DEFINED)
        return false;
    return H5Aexists(dataset, "_FillValue") > 0 || H5Aexists(dataset, "DIMENSION_LIST") > 0 ||
           H5Aexists(dataset, "CLASS") > 0 || H5Sget_simple_extent_ndims(space) == 0;
}

static bool lacks_chunks(hid_t dataset, hid_t properties, hid_t space) {
    hsize_t shape[H5S_MAX_RANK], chunk[H5S_MAX_RANK], stored;
    if (H5Pget_layout(properties) != H5D_CHUNKED)
        return false;
    const int rank = H5Pget_chunk(properties, H5S_MAX_RANK, chunk);
    if (rank != H5Sget_simple_extent_dims(space, shape, NULL) ||
        H5Dget_num_chunks(dataset, space, &stored) < 0)
        return false;
    double needed = 1;
    for (int i = 0; i < rank; i++)
        needed *= ceil((double)shape[i] / (double)chunk[i]);
    return (double)stored < needed;
}

static const char *fault_of_storage(hid_t dataset, hid_t properties) {
    const hid_t space = H5Dget_space(dataset);
    const char *fault = NULL;
    if (H5Sget_simple_extent_npoints(space) > 0 && !marks_gaps(dataset, properties, space))
        fault = H5Dget_storage_size(dataset) == 0
                    ? "was never written; check that the file is complete"
                : lacks_chunks(dataset, properties, space)
                    ? "was written only in part; write the rest, or cut it to what was written"
                    : NULL;
    H5Sclose(space);
    return fault;
}

/* A variable that has a dimension's name, but is not its coordinate, is stored with this prefix. */
#define NO_COORDINATE "_nc4_non_coord_"

static void add_fault(const visitor *v, hid_t dataset, const char *name, const char *fault) {
    const char *base = mgpu_path_base(name);
    const bool has_prefix = mgpu_starts_with(base, NO_COORDINATE);
    mgpu_path twin;
    if (mgpu_path_format(&twin, "/%.*s%s%s", (int)(base - name), name,
                         has_prefix ? "" : NO_COORDINATE,
                         has_prefix ? base + strlen(NO_COORDINATE) : base) == MGPU_OK &&
        (has_prefix || H5Lexists(dataset, twin.text, H5P_DEFAULT) <= 0))
        json_object_set_new_nocheck(v->faults, has_prefix ? twin.text + 1 : name,
                                    json_string(fault));
}

static herr_t visit_dataset(const visitor *v, hid_t dataset, const char *name) {
    const hid_t properties = H5Dget_create_plist(dataset);
    if (properties < 0)
        return -1;
    const herr_t outcome =
        hdf5_is_stored_elsewhere(properties) ? refuse(v, name, "is stored in") : 0;
    const hid_t type = H5Dget_type(dataset);
    const char *fault = fault_of_type(type);
    if (!fault && outcome == 0)
        fault = fault_of_storage(dataset, properties);
    if (fault)
        add_fault(v, dataset, name, fault);
    H5Tclose(type);
    H5Pclose(properties);
    return outcome;
}

/* libnetcdf overruns its buffers with a name of NC_MAX_NAME bytes or more. */
static herr_t check_name(const visitor *v, const char *name) {
    if (strlen(name) < NC_MAX_NAME)
        return 0;
    mgpu_set_error(
        "%s: the name '%.40s...' has over %d bytes, which is netCDF-C's limit; shorten it", v->path,
        name, NC_MAX_NAME - 1);
    return 1;
}

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *info, void *v) {
    (void)object, (void)info;
    return check_name(v, name);
}

/* A soft link leads only to what other links do. */
static herr_t visit(hid_t root, const char *name, const H5L_info_t *link, void *v) {
    if (check_name(v, mgpu_path_base(name)) != 0)
        return 1;
    if (link->type != H5L_TYPE_HARD)
        return link->type == H5L_TYPE_SOFT ? 0 : refuse(v, name, "is a link to");
    const hid_t object = H5Oopen(root, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    herr_t outcome = H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_attribute, v);
    if (outcome == 0 && H5Iget_type(object) == H5I_DATASET)
        outcome = visit_dataset(v, object, name);
    H5Oclose(object);
    return outcome;
}

mgpu_status hdf5_check(const char *alias, const char *path, json_t *faults) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t file = H5Fopen(alias, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (file < 0 && H5Fis_hdf5(alias) == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is no NetCDF or HDF5 file; if it is compressed, unpack it, and else "
                         "fetch or copy it again",
                         path);
    const herr_t outcome =
        file < 0 ? -1
                 : H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, &(visitor){path, faults});
    H5Fclose(file);
    if (outcome < 0)
        mgpu_set_error("%s is truncated or damaged, is still being written, or needs a newer HDF5 "
                       "than %d.%d; fetch or copy it again",
                       path, H5_VERS_MAJOR, H5_VERS_MINOR);
    return outcome == 0 ? MGPU_OK : MGPU_ERROR_DATA;
}
