#include "tools/mgpu_netcdf/hdf5_check.h"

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
    const bool is_boolean =
        kind == H5T_ENUM && H5Tget_member_index(type, "FALSE") >= 0 && H5Tget_nmembers(type) == 2;
    return is_boolean || kind == H5T_COMPOUND
               ? "is of booleans or a compound type; save it as numbers"
               : NULL;
}

/* It would read as zeros. */
static bool is_unwritten(hid_t dataset, hid_t properties) {
    H5D_fill_value_t fill;
    if (H5Pfill_value_defined(properties, &fill) < 0 || fill == H5D_FILL_VALUE_USER_DEFINED)
        return false;
    const hid_t space = H5Dget_space(dataset);
    const bool has_elements = H5Sget_simple_extent_npoints(space) > 0;
    H5Sclose(space);
    return has_elements && H5Dget_storage_size(dataset) == 0;
}

static herr_t visit_dataset(const visitor *v, hid_t dataset, const char *name) {
    const hid_t properties = H5Dget_create_plist(dataset);
    if (properties < 0)
        return -1;
    const herr_t outcome =
        hdf5_is_stored_elsewhere(properties) ? refuse(v, name, "is stored in") : 0;
    const hid_t type = H5Dget_type(dataset);
    const char *fault = outcome == 0 && is_unwritten(dataset, properties)
                            ? "was never written; check that the file is complete"
                            : fault_of_type(type);
    if (fault)
        json_object_set_new_nocheck(v->faults, name, json_string(fault));
    H5Tclose(type);
    H5Pclose(properties);
    return outcome;
}

/* A soft link leads only to what other links do. */
static herr_t visit(hid_t root, const char *name, const H5L_info_t *link, void *v) {
    if (link->type != H5L_TYPE_HARD)
        return link->type == H5L_TYPE_SOFT ? 0 : refuse(v, name, "is a link to");
    const hid_t object = H5Oopen(root, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    const herr_t outcome = H5Iget_type(object) == H5I_DATASET ? visit_dataset(v, object, name) : 0;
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
