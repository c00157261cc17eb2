/* Text as editors and shells save it, a piece at a time. It comes as UTF-8 without a byte-order
 * mark, with '\n' alone at the end of a line. UTF-16 that starts with its mark is converted,
 * and other bytes stay as they are. The file may be gzipped. */
#ifndef MGPU_HOST_FORMATS_TEXT_FILE_H
#define MGPU_HOST_FORMATS_TEXT_FILE_H

#include "host/core/buffer.h"

typedef struct mgpu_text_stream mgpu_text_stream;

/* `path` must outlive the stream. */
mgpu_status mgpu_text_stream_open(const char *path, mgpu_text_stream **stream);
void mgpu_text_stream_close(mgpu_text_stream *stream);

/* Adds the next piece, and a zero after it that is not counted. `ended` says if it was the last. */
mgpu_status mgpu_text_stream_read(mgpu_text_stream *stream, mgpu_buffer *text, bool *ended);

/* The whole file in that form, with a closing zero, from malloc. More than `max_bytes`
 * of that, or a zero character, is MGPU_ERROR_DATA. */
mgpu_status mgpu_text_file_read(const char *path, int64_t max_bytes, char **text);

#endif
