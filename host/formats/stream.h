/* The bytes of a file that may be gzipped, which its contents tell and its name does not; or of
 * another source, such as a member of a zip archive. */
#ifndef MGPU_HOST_FORMATS_STREAM_H
#define MGPU_HOST_FORMATS_STREAM_H

#include "host/core/buffer.h"
#include "host/core/files.h"

/* How much to work on at a time: it stays in the cache. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { MGPU_PIECE_BYTES = 64 }; /* so that a short input has many seams */
#else
enum { MGPU_PIECE_BYTES = 256 * 1024 };
#endif

typedef struct mgpu_stream mgpu_stream;

enum { MGPU_MAX_DEFLATE_RATIO = 1032 }; /* at best, two bits stand for 258 bytes */

typedef struct mgpu_stream_source {
    void *context;
    int64_t packed_bytes, bytes;
    mgpu_status (*read)(void *context, void *buffer, int64_t bytes, int64_t *got);
    void (*close)(void *context); /* for the stream to call, once it is open */
} mgpu_stream_source;

/* `path` must outlive the stream. */
mgpu_status mgpu_stream_open(const char *path, mgpu_stream **stream);
mgpu_status mgpu_stream_open_source(const char *name, mgpu_stream_source source,
                                    mgpu_stream **stream);
void mgpu_stream_close(mgpu_stream *stream);

const char *mgpu_stream_name(const mgpu_stream *stream);

/* The size on disk, and the most bytes that a file of that size can yield. They are equal unless
 * it is compressed. */
int64_t mgpu_stream_file_bytes(const mgpu_stream *stream);
int64_t mgpu_stream_max_bytes(const mgpu_stream *stream);

/* That a file of its size may expand to so many bytes. */
mgpu_status mgpu_stream_check_expansion(const mgpu_stream *stream, int64_t bytes);

/* The same for contents with no header to give their size, which is judged from their start. Call
 * it before any read. */
mgpu_status mgpu_stream_foresee_expansion(mgpu_stream *stream);

/* Whether the end of a gzipped file shows that it does not yield exactly so many bytes. */
mgpu_status mgpu_stream_rules_out(const mgpu_stream *stream, int64_t bytes, bool *ruled_out);

/* NULL if it is gzipped, or from another source. */
const mgpu_file *mgpu_stream_plain_file(const mgpu_stream *stream);

/* Reads the next `bytes`; `got` is less only at the end. A checksum is tested at the end, so trust
 * what was read only once a read has come up short. */
mgpu_status mgpu_stream_read(mgpu_stream *stream, void *buffer, int64_t bytes, int64_t *got);

#endif
