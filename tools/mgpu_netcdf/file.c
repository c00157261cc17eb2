#include "tools/mgpu_netcdf/file.h"

#include <string.h>
#include <sys/stat.h>

#include "host/core/sizes.h"
#include "tools/mgpu_netcdf/classic_header.h"
#include "tools/mgpu_netcdf/hdf5_check.h"

/* Of CPU time. Sound files take a hundredth of this. A header has only a part of its file. */
enum { LEAST_SECONDS = 3, BYTES_A_SECOND = 256 << 10, MOST_HEADER_BYTES = 16 << 20 };

/* libnetcdf takes some paths for URLs, and opens those. Under this name it gets the very file that
 * was checked. */
typedef struct alias {
    char text[32];
} alias;

static alias alias_of(int descriptor) {
    alias name;
    snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", descriptor);
    return name;
}

void file_guard(const netcdf_file *f, int64_t bytes) {
    if (f->is_output)
        isolated_guard(f->child, 0, MGPU_ERROR_IO,
                       "cannot write %s: the NetCDF library crashed; check that the disk has room",
                       f->path);
    else
        isolated_guard(f->child, LEAST_SECONDS + bytes / BYTES_A_SECOND, MGPU_ERROR_DATA,
                       "%s is damaged: the NetCDF library crashed or hung on it; fetch or copy it "
                       "again",
                       f->path);
}

mgpu_status file_check(const netcdf_file *f, int code, const char *what) {
    if (code == NC_NOERR)
        return MGPU_OK;
    if (f->is_output)
        return MGPU_FAIL(MGPU_ERROR_IO, "cannot write %.200s to %s: %s%s", what, f->path,
                         nc_strerror(code),
                         code == NC_EHDFERR ? "; check that the disk has room" : "");
    if (code == NC_EFILTER || code == NC_ENOFILTER)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s: %.200s is compressed with a filter that this NetCDF library lacks; "
                         "set HDF5_PLUGIN_PATH to its folder, or write the file with zlib",
                         f->path, what);
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s is damaged: %.200s cannot be read (%s); fetch or copy it again", f->path,
                     what, nc_strerror(code));
}

static json_t *stamp_of(const netcdf_file *f) {
    struct stat info = {0};
    (void)fstat(fileno(f->local.stream), &info);
    return json_pack("[I, I, I]", (json_int_t)info.st_size, (json_int_t)info.st_mtim.tv_sec,
                     (json_int_t)info.st_mtim.tv_nsec);
}

static mgpu_status require_stamp(const netcdf_file *f, const json_t *stamp) {
    json_t *now = stamp_of(f);
    const bool same = json_equal(now, stamp);
    json_decref(now);
    return same ? MGPU_OK
                : MGPU_FAIL(MGPU_ERROR_DATA,
                            "%s was written to while it was read; run the command again once it "
                            "is complete",
                            f->path);
}

static mgpu_status check_contents(netcdf_file *f, const char *name) {
    char magic[4] = "";
    int64_t got;
    MGPU_TRY(mgpu_file_read(&f->local, magic, sizeof magic, &got));
    if (got == 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is empty; fetch or copy it again", f->path);
    if (memcmp(magic, "CDF", 3) == 0 && (magic[3] == 1 || magic[3] == 2 || magic[3] == 5))
        return classic_header_check(&f->local, magic[3]);
    return hdf5_check(name, f->path, f->faults = json_object());
}

static mgpu_status open_input(isolated_child *child, const char *path, const json_t *stamp,
                              netcdf_file *f) {
    *f = (netcdf_file){.child = child, .path = path};
    MGPU_TRY(mgpu_file_open(path, &f->local));
    f->stamp = stamp_of(f);
    file_guard(f, mgpu_min(f->local.bytes, MOST_HEADER_BYTES));
    const alias name = alias_of(fileno(f->local.stream));
    MGPU_TRY(stamp ? require_stamp(f, stamp) : check_contents(f, name.text));
    MGPU_TRY(file_check(f, nc_open(name.text, NC_NOWRITE, &f->id), "its header"));
    f->is_open = true;
    return MGPU_OK;
}

mgpu_status file_open(isolated_child *child, const char *path, netcdf_file *f) {
    return open_input(child, path, NULL, f);
}

mgpu_status file_open_surveyed(isolated_child *child, const mgpu_listing *paths,
                               const json_t *survey, int index, netcdf_file *f) {
    return open_input(child, paths->names[index],
                      json_array_get(json_object_get(survey, "stamps"), (size_t)index), f);
}

mgpu_status file_open_output(isolated_child *child, const mgpu_staged_file *staged, bool again,
                             netcdf_file *f) {
    *f = (netcdf_file){.child = child, .path = staged->path, .is_output = true};
    file_guard(f, 0);
    const alias name = alias_of(staged->descriptor);
    const int code = again ? nc_open(name.text, NC_WRITE, &f->id)
                           : nc_create(name.text, NC_NETCDF4 | NC_CLOBBER, &f->id);
    f->is_open = code == NC_NOERR;
    return file_check(f, code, "the header");
}

/* After a failure libhdf5 may crash as it closes, and the process is about to end anyway. */
mgpu_status file_close(netcdf_file *f, mgpu_status status) {
    if (f->is_open && status == MGPU_OK) {
        file_guard(f, MOST_HEADER_BYTES);
        status = file_check(f, nc_close(f->id), "the last part");
    }
    if (f->stamp && require_stamp(f, f->stamp) != MGPU_OK) /* the cause of any other failure */
        status = MGPU_ERROR_DATA;
    json_decref(f->stamp);
    json_decref(f->faults);
    f->stamp = f->faults = NULL;
    f->is_open = false;
    mgpu_file_close(&f->local);
    return status;
}
