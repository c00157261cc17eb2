/* Encodes an event log's entries and writes them, in order, on a thread of its own. */
#ifndef MGPU_HOST_SUMMARY_EVENT_WRITER_H
#define MGPU_HOST_SUMMARY_EVENT_WRITER_H

#include "host/core/write_queue.h"
#include "host/summary/entries.h"
#include "host/summary/log_file.h"

typedef struct mgpu_event_writer {
    mgpu_log_file file; /* these two are the thread's alone */
    double limits[MGPU_DEFAULT_BUCKETS];
    mgpu_write_queue queue; /* whose mutex guards the rest */
    bool behind, lost;
    char reason[MGPU_PATH_BYTES + 256]; /* of the latest refusal */
} mgpu_event_writer;

/* It must be zeroed, and not move in between. Stopping writes what it was given, if it started. */
mgpu_status mgpu_event_writer_start(mgpu_event_writer *writer, const char *folder);
void mgpu_event_writer_stop(mgpu_event_writer *writer);

/* Takes the entries over, and leaves them empty. If they are empty already, it just tries the disk
 * again. Waits while the queue is full. */
mgpu_status mgpu_event_writer_submit(mgpu_event_writer *writer, mgpu_entries *entries);

/* See mgpu_log_file_keep_within. For the thread that submits entries. */
void mgpu_event_writer_keep_within(mgpu_event_writer *writer, const mgpu_directory *folder);

/* MGPU_ERROR_IO, with the reason, if an event is lost or the system has refused it so far. */
mgpu_status mgpu_event_writer_check(mgpu_event_writer *writer);

#endif
