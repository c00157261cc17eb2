#include "host/summary/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "host/core/clock.h"
#include "host/core/sizes.h"
#include "host/core/text.h"
#include "host/formats/tensorflow/events.pb-c.h"
#include "host/formats/tensorflow/tfrecord.h"

#define PREFIX "events.out.tfevents."

/* The start of a run, which says what to drop, is thus kept however long the disk stays full. */
enum { MAX_BACKLOG_BYTES = 16 << 20, TIME_DIGITS = 10 };

mgpu_status mgpu_log_file_init(mgpu_log_file *file, const char *folder) {
    *file = (mgpu_log_file){.descriptor = -1, .rest = {"."}};
    if (mgpu_is_folder(folder)) /* any trouble shows again when the file is made */
        (void)mgpu_directory_open(NULL, folder, &file->anchor);
    return mgpu_path_format(&file->folder, "%s", folder);
}

/* What `path` has beyond `folder`: "." if nothing, and NULL if it does not lie within. */
static const char *path_within(const char *path, const mgpu_directory *folder) {
    mgpu_path prefix;
    for (size_t length = strlen(path); length > 0; length--) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        snprintf(prefix.text, sizeof prefix.text, "%.*s", (int)length, path);
        const char *rest = path + length + strspn(path + length, "/");
        if (strcmp(prefix.text, folder->path.text) == 0 ||
            mgpu_directory_is_at(folder, prefix.text))
            return *rest ? rest : ".";
    }
    return NULL;
}

void mgpu_log_file_keep_within(mgpu_log_file *file, const mgpu_directory *folder) {
    const char *rest = path_within(file->folder.text, folder);
    if (!rest || file->descriptor >= 0)
        return;
    mgpu_directory_close(&file->anchor);
    file->anchor = *folder;
    file->anchor.descriptor = fcntl(folder->descriptor, F_DUPFD_CLOEXEC, 0);
    file->anchor.open = file->anchor.descriptor >= 0;
    file->is_confined = true;
    memmove(file->rest.text, rest, strlen(rest) + 1);
}

/* TensorBoard reads files in the order of their names, and the last run's node may have had another
 * clock. So the time is later than that in any name there. */
static mgpu_status choose_time(const mgpu_directory *folder, int64_t *seconds) {
    mgpu_listing listing;
    MGPU_TRY(mgpu_directory_list(folder, &listing));
    *seconds = time(NULL);
    for (int i = 0; i < listing.count; i++) {
        if (strncmp(listing.names[i], PREFIX, strlen(PREFIX)) != 0)
            continue;
        const char *digits = listing.names[i] + strlen(PREFIX), *end = digits;
        const int64_t named = mgpu_take_integer(&end);
        if (end - digits == TIME_DIGITS)
            *seconds = mgpu_max(*seconds, mgpu_min(named + 1, 9999999999));
    }
    mgpu_listing_free(&listing);
    return MGPU_OK;
}

static mgpu_status create_in(mgpu_log_file *file, const mgpu_directory *folder) {
    int64_t seconds;
    MGPU_TRY(choose_time(folder, &seconds));
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    for (int n = 0; file->descriptor < 0; n++) {
        MGPU_TRY(mgpu_path_format(&file->path, "%s/" PREFIX "%0*" PRId64 ".%.*s.%d.%d.mgpu",
                                  file->folder.text, TIME_DIGITS, seconds, (int)strcspn(host, "/"),
                                  host, (int)getpid(), n));
        file->descriptor = openat(folder->descriptor, mgpu_path_base(file->path.text),
                                  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->descriptor < 0 && errno != EEXIST)
            return mgpu_refused("create", file->path.text);
    }
    mgpu_directory_close(&file->anchor);
    return MGPU_OK;
}

static mgpu_status create(mgpu_log_file *file) {
    const bool anchored =
        file->is_confined || (file->anchor.open && !mgpu_directory_is_removed(&file->anchor));
    mgpu_directory folder;
    MGPU_TRY(anchored ? mgpu_directory_make(&file->anchor, file->rest.text, &folder)
                      : mgpu_directory_make(NULL, file->folder.text, &folder));
    const mgpu_status status = create_in(file, &folder);
    mgpu_directory_close(&folder);
    return status;
}

/* Without it, TensorBoard would not heed the starts of runs. */
static void add_version(mgpu_buffer *records) {
    Mgpu__Tf__Event event = MGPU__TF__EVENT__INIT;
    event.wall_time = mgpu_unix_seconds();
    event.what_case = MGPU__TF__EVENT__WHAT_FILE_VERSION;
    event.file_version = "brain.Event:2";
    mgpu_tfrecord_add(records, &event.base);
}

bool mgpu_log_file_add(mgpu_log_file *file, const mgpu_buffer *records) {
    if (records->failed || file->backlog.bytes > MAX_BACKLOG_BYTES)
        return false;
    if (file->whole_bytes == 0 && file->backlog.bytes == 0)
        add_version(&file->backlog);
    mgpu_buffer_add(&file->backlog, records->data, records->bytes);
    const bool added = !file->backlog.failed;
    file->backlog.failed = false;
    return added;
}

static void forget_whole_records(mgpu_log_file *file) {
    mgpu_buffer *backlog = &file->backlog;
    size_t whole = 0;
    while (whole < file->sent && whole + mgpu_tfrecord_bytes(backlog->data + whole) <= file->sent)
        whole += mgpu_tfrecord_bytes(backlog->data + whole);
    if (whole == 0)
        return;
    memmove(backlog->data, backlog->data + whole, backlog->bytes - whole);
    backlog->bytes -= whole;
    file->sent -= whole;
    file->whole_bytes += (int64_t)whole;
}

mgpu_status mgpu_log_file_write(mgpu_log_file *file) {
    if (file->descriptor < 0 && file->backlog.bytes > 0)
        MGPU_TRY(create(file));
    while (file->backlog.bytes > 0) {
        const ssize_t written = write(file->descriptor, file->backlog.data + file->sent,
                                      file->backlog.bytes - file->sent);
        if (written <= 0)
            return mgpu_refused("write", file->path.text);
        file->sent += (size_t)written;
        forget_whole_records(file);
    }
    return MGPU_OK;
}

void mgpu_log_file_close(mgpu_log_file *file) {
    if (file->descriptor >= 0) {
        /* TensorBoard copes if this fails; stricter readers refuse half a record. */
        if (file->sent > 0 && ftruncate(file->descriptor, file->whole_bytes) == 0)
            file->sent = 0;
        close(file->descriptor);
    }
    mgpu_directory_close(&file->anchor);
    mgpu_buffer_free(&file->backlog);
}
