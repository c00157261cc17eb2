/* Text files as editors and shells save them. */
#ifndef MGPU_HOST_FORMATS_TEXT_FILE_H
#define MGPU_HOST_FORMATS_TEXT_FILE_H

#include <stdint.h>

#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The whole file as UTF-8 with a closing zero, from malloc. It drops a byte-order mark, converts
 * UTF-16, and ends every line with '\n' alone. Other bytes stay as they are. A file of more than
 * `max_bytes`, or with a zero character, is MGPU_ERROR_DATA. */
mgpu_status mgpu_text_file_read(const char *path, int64_t max_bytes, char **text);

#ifdef __cplusplus
}
#endif
#endif
