/* The thread that encodes an event log's entries and writes them, in order. */
#ifndef MGPU_HOST_SUMMARY_EVENT_WRITER_H
#define MGPU_HOST_SUMMARY_EVENT_WRITER_H

#include "host/core/files.h"
#include "host/summary/entries.h"

typedef struct mgpu_scribe mgpu_scribe;

mgpu_status mgpu_scribe_create(const char *folder, mgpu_scribe **scribe);

/* Finishes what it was given. */
void mgpu_scribe_destroy(mgpu_scribe *scribe);

/* Takes the entries over, and leaves them empty. If they are empty already, it just tries the disk
 * again. Waits while the queue is full. */
mgpu_status mgpu_scribe_give(mgpu_scribe *scribe, mgpu_entries *entries);

/* Waits until all that it was given so far has been offered to the system. For any thread. */
void mgpu_scribe_wait(mgpu_scribe *scribe);

/* See mgpu_log_file_keep_within. For the thread that gives it entries. */
void mgpu_scribe_keep_within(mgpu_scribe *scribe, const mgpu_directory *folder);

/* MGPU_ERROR_IO, with the reason, if an event is lost or the system has refused it so far. */
mgpu_status mgpu_scribe_check(mgpu_scribe *scribe);

#endif
