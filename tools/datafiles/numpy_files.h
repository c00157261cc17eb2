/* The arrays of a data set among the members of an .npz, or the .npy files of a folder. */
#ifndef MGPU_TOOLS_DATAFILES_NUMPY_FILES_H
#define MGPU_TOOLS_DATAFILES_NUMPY_FILES_H

#include "tools/datafiles/file_names.h"

bool mgpu_folder_has_npy(const char *folder);

/* `path` is an .npz, a folder, or the inputs in one. Case does not matter in the names. */
mgpu_status mgpu_numpy_locate(const char *path, bool is_archive, mgpu_split_query query,
                              mgpu_split_files *files);

#endif
