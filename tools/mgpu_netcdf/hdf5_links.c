#include "tools/mgpu_netcdf/hdf5_links.h"

#include "tools/mgpu_hdf5/storage.h"

static herr_t refuse(const char *path, const char *name, const char *fault) {
    mgpu_set_error("%s: %.200s %s another file, which mgpu does not open; give that file, or copy "
                   "its data in",
                   path, name, fault);
    return 1;
}

/* A soft link leads only to what other links do. */
static herr_t visit(hid_t root, const char *name, const H5L_info_t *link, void *path) {
    if (link->type != H5L_TYPE_HARD)
        return link->type == H5L_TYPE_SOFT ? 0 : refuse(path, name, "is a link to");
    const hid_t object = H5Oopen(root, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    herr_t outcome = 0;
    if (H5Iget_type(object) == H5I_DATASET) {
        const hid_t properties = H5Dget_create_plist(object);
        outcome = properties < 0                         ? -1
                  : hdf5_is_stored_elsewhere(properties) ? refuse(path, name, "is stored in")
                                                         : 0;
        H5Pclose(properties);
    }
    H5Oclose(object);
    return outcome;
}

mgpu_status hdf5_links_check(const char *alias, const char *path) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t file = H5Fopen(alias, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (file < 0 && H5Fis_hdf5(alias) == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is no NetCDF or HDF5 file; if it is compressed, unpack it, and else "
                         "fetch or copy it again",
                         path);
    const herr_t outcome =
        file < 0 ? -1 : H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, (void *)path);
    H5Fclose(file);
    if (outcome < 0)
        mgpu_set_error("%s is truncated or damaged, or is still being written; fetch or copy it "
                       "again",
                       path);
    return outcome == 0 ? MGPU_OK : MGPU_ERROR_DATA;
}
