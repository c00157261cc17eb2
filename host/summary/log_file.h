/* The file of an event log, which outlasts a full disk.
 *
 * What the system refuses is kept and offered again. A record that is half written is finished
 * rather than cut off, since a running TensorBoard has read that half and waits for the rest. */
#ifndef MGPU_HOST_SUMMARY_LOG_FILE_H
#define MGPU_HOST_SUMMARY_LOG_FILE_H

#include "host/core/buffer.h"
#include "host/core/directory.h"

typedef struct mgpu_log_file {
    mgpu_path folder, path;
    /* Until the file is made: if it is open, the folder is `rest` within it. */
    mgpu_directory anchor;
    mgpu_path rest;
    bool is_confined;    /* to the anchor, even if that is removed */
    int descriptor;      /* -1 until the file is made */
    int64_t whole_bytes; /* of the records that are in the file */
    mgpu_buffer backlog; /* the records after those */
    size_t sent;         /* the bytes of the first of them that are in the file */
} mgpu_log_file;

/* A folder that exists is the one that gets the file, even if it is moved first. */
mgpu_status mgpu_log_file_init(mgpu_log_file *file, const char *folder);

/* If the log's folder was named as that one or as a folder within it, the file is made nowhere
 * else. */
void mgpu_log_file_keep_within(mgpu_log_file *file, const mgpu_directory *folder);

/* Adds to the backlog, unless that has grown too long, and says whether it did. The first call also
 * adds the record that every log opens with. */
bool mgpu_log_file_add(mgpu_log_file *file, const mgpu_buffer *records);

/* Writes as much of the backlog as the system takes. */
mgpu_status mgpu_log_file_write(mgpu_log_file *file);

/* Drops the backlog, and leaves only whole records. */
void mgpu_log_file_close(mgpu_log_file *file);

#endif
