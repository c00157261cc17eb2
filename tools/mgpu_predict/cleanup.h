/* Removing an unfinished file when a signal ends the process. */
#ifndef MGPU_TOOLS_PREDICT_CLEANUP_H
#define MGPU_TOOLS_PREDICT_CLEANUP_H

/* For one file in a process. Each signal then does what it would have done. */
void cleanup_on_signals(const char *path);

#endif
