/* The thread that encodes an event log's entries and writes them, in order. */
#ifndef MGPU_HOST_SUMMARY_EVENT_WRITER_H
#define MGPU_HOST_SUMMARY_EVENT_WRITER_H

#include "host/core/files.h"
#include "host/summary/entries.h"

typedef struct mgpu_event_writer mgpu_event_writer;

mgpu_status mgpu_event_writer_create(const char *folder, mgpu_event_writer **event_writer);

/* Finishes what it was given. */
void mgpu_event_writer_destroy(mgpu_event_writer *event_writer);

/* Takes the entries over, and leaves them empty. If they are empty already, it just tries the disk
 * again. Waits while the queue is full. */
mgpu_status mgpu_event_writer_give(mgpu_event_writer *event_writer, mgpu_entries *entries);

/* Waits until all that it was given so far has been offered to the system. For any thread. */
void mgpu_event_writer_wait(mgpu_event_writer *event_writer);

/* See mgpu_log_file_keep_within. For the thread that gives it entries. */
void mgpu_event_writer_keep_within(mgpu_event_writer *event_writer, const mgpu_directory *folder);

/* MGPU_ERROR_IO, with the reason, if an event is lost or the system has refused it so far. */
mgpu_status mgpu_event_writer_check(mgpu_event_writer *event_writer);

#endif
