/* Logging.
 *
 *     mgpu_device_options options;
 *     mgpu_device_options_init(&options, sizeof options);
 *     options.log = mgpu_log_to_file;
 *     options.log_user = stdout;
 *     mgpu_device *verbose;
 *     mgpu_device_create(&options, &verbose);
 *
 * The library passes its messages to the function in a device's options. Without one, it prints its
 * warnings on stderr, and nothing else. What would change a result is an error, never a warning. */
#ifndef MGPU_LOG_H
#define MGPU_LOG_H

#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum mgpu_log_level { MGPU_LOG_INFO = 0, MGPU_LOG_WARNING = 1 } mgpu_log_level;

/* `message` is one line, without a newline, and is valid only during the call. */
typedef void (*mgpu_log_fn)(void *user, mgpu_log_level level, const char *message);

/* A ready-made mgpu_log_fn: time-stamped lines on `file`, a FILE *, or on stderr if it is NULL.
 * Warnings are yellow. Colour shows only on a terminal, and never if NO_COLOR is set. */
MGPU_API void mgpu_log_to_file(void *file, mgpu_log_level level, const char *message);

/* A ready-made mgpu_log_fn that does nothing, and so silences the warnings. */
MGPU_API void mgpu_log_nowhere(void *user, mgpu_log_level level, const char *message);

/* A time-stamped line in "gray", "red", "green", "yellow", "blue", "magenta", "cyan", "white" or
 * "crimson". Any other name is MGPU_ERROR_ARGUMENT. */
MGPU_API mgpu_status mgpu_log_in_color(void *file, const char *color, const char *message);

#ifdef __cplusplus
}
#endif
#endif
