/* For the modules that link libhdf5. */
#ifndef MGPU_TOOLS_MGPU_HDF5_STORAGE_H
#define MGPU_TOOLS_MGPU_HDF5_STORAGE_H

#include <hdf5.h>
#include <stdbool.h>

/* Of a data set's creation properties. Ask this first: even a virtual data set's shape may open
 * other files. */
static inline bool hdf5_is_stored_elsewhere(hid_t properties) {
    return H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) != 0;
}

#endif
