#include "host/checkpoint/rank_folders.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "host/core/text.h"

#define INFIX ".ranks-"
#define FILE_START "rank-"

enum { CHECKSUM_DIGITS = 8, ENDING_BYTES = sizeof INFIX - 1 + CHECKSUM_DIGITS };

mgpu_status mgpu_rank_folder_path(const char *checkpoint, uint32_t checksum, mgpu_path *folder) {
    return mgpu_path_format(folder, "%s" INFIX "%08" PRIx32, checkpoint, checksum);
}

mgpu_status mgpu_rank_file_path(const char *folder, int rank, mgpu_path *file) {
    return mgpu_path_format(file, "%s/" FILE_START "%d.safetensors", folder, rank);
}

bool mgpu_is_rank_folder_name(const char *name) {
    const size_t length = strlen(name);
    return length > ENDING_BYTES && !strchr(name, '/') &&
           mgpu_starts_with(name + length - ENDING_BYTES, INFIX) &&
           strspn(name + length - CHECKSUM_DIGITS, "0123456789abcdef") == CHECKSUM_DIGITS;
}

static mgpu_status remove_files(const mgpu_directory *folder, int64_t *removed) {
    mgpu_listing listing;
    mgpu_status status = mgpu_directory_list(folder, &listing);
    for (int i = 0; status == MGPU_OK && i < listing.count; i++) {
        if (!mgpu_starts_with(listing.names[i], FILE_START))
            continue;
        status = mgpu_directory_remove(folder, listing.names[i]);
        *removed += status == MGPU_OK;
    }
    mgpu_listing_free(&listing);
    return status;
}

static mgpu_status remove_folder(const mgpu_directory *parent, const char *name, int64_t *removed) {
    mgpu_directory folder;
    MGPU_TRY(mgpu_directory_open(parent, name, &folder));
    const mgpu_status status = remove_files(&folder, removed);
    mgpu_directory_close(&folder);
    unlinkat(parent->descriptor, name, AT_REMOVEDIR); /* this fails if something else is there */
    return status;
}

/* Any other failure than a missing file leaves it in doubt. */
static bool is_gone(const mgpu_directory *parent, const char *checkpoint, const char *ending) {
    mgpu_path name;
    return mgpu_path_format(&name, "%s%s", checkpoint, ending) == MGPU_OK &&
           faccessat(parent->descriptor, name.text, F_OK, 0) != 0 && errno == ENOENT;
}

static bool is_superseded(const char *name, const char *current) {
    const size_t length = strlen(name);
    return strlen(current) == length && strncmp(name, current, length - CHECKSUM_DIGITS) == 0 &&
           strcmp(name, current) != 0;
}

static bool is_orphan(const mgpu_directory *parent, const char *name,
                      bool (*is_chosen)(const char *checkpoint)) {
    mgpu_path checkpoint;
    return is_chosen &&
           mgpu_path_format(&checkpoint, "%.*s", (int)(strlen(name) - ENDING_BYTES), name) ==
               MGPU_OK &&
           is_chosen(checkpoint.text) && is_gone(parent, checkpoint.text, "") &&
           is_gone(parent, checkpoint.text, ".damaged");
}

mgpu_status mgpu_rank_folders_sweep(const mgpu_directory *parent,
                                    bool (*is_chosen)(const char *checkpoint), const char *current,
                                    int64_t *removed) {
    mgpu_listing listing;
    mgpu_status status = mgpu_directory_list(parent, &listing);
    for (int i = 0; status == MGPU_OK && i < listing.count; i++) {
        const char *name = listing.names[i];
        if (mgpu_is_rank_folder_name(name) &&
            (is_superseded(name, current) || is_orphan(parent, name, is_chosen)))
            status = remove_folder(parent, name, removed);
    }
    mgpu_listing_free(&listing);
    return status;
}
