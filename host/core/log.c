#include "host/core/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void mgpu_log(const mgpu_logger *logger, mgpu_log_level level, const char *format, ...) {
    if (!logger->write)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, message);
}

void mgpu_log_to_file(void *file, mgpu_log_level level, const char *message) {
    FILE *out = file ? file : stderr;
    const time_t now = time(NULL);
    struct tm local;
    char stamp[32] = "";
    if (localtime_r(&now, &local))
        strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S", &local);
    fprintf(out, "%s %s%s\n", stamp, level == MGPU_LOG_WARNING ? "warning: " : "",
            message ? message : "");
    fflush(out);
}
