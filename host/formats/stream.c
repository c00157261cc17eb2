/* zlib's own gzread is not used, because it passes over trailing garbage in silence. */
#include "host/formats/stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "host/core/limits.h"
#include "host/core/mapping.h"
#include "host/core/sizes.h"

enum {
    GZIP_MAGIC_0 = 0x1F,
    GZIP_MAGIC_1 = 0x8B,
    GZIP_HEADER_BYTES = 10,
    SAMPLE_BYTES = 64 << 10, /* of a compressed text; a tenth of a second at most */
    GZIP_WINDOW = 16 + MAX_WBITS
};

struct mgpu_stream {
    mgpu_file file;
    mgpu_path name;
    mgpu_stream_source source; /* in place of `file`, if it has a `read` */
    bool gzipped;
    bool between_members; /* bgzip and `cat a.gz b.gz` put several members in one file */
    z_stream inflater;
    unsigned char chunk[MGPU_PIECE_BYTES];
};

static mgpu_status detect_gzip(mgpu_stream *stream) {
    unsigned char magic[2] = {0};
    int64_t got;
    MGPU_TRY(mgpu_file_read(&stream->file, magic, sizeof magic, &got));
    rewind(stream->file.stream);
    if (magic[0] != GZIP_MAGIC_0 || magic[1] != GZIP_MAGIC_1)
        return MGPU_OK;
    if (inflateInit2(&stream->inflater, GZIP_WINDOW) != Z_OK)
        return MGPU_OUT_OF_MEMORY(stream->file.path);
    stream->gzipped = true;
    return MGPU_OK;
}

mgpu_status mgpu_stream_open(const char *path, mgpu_stream **stream) {
    mgpu_stream *opened = calloc(1, sizeof *opened);
    if (!opened)
        return MGPU_OUT_OF_MEMORY(path);
    mgpu_status status = mgpu_file_open(path, &opened->file);
    if (status == MGPU_OK)
        status = mgpu_path_format(&opened->name, "%s", path);
    if (status == MGPU_OK)
        status = detect_gzip(opened);
    if (status == MGPU_OK)
        *stream = opened;
    else
        mgpu_stream_close(opened);
    return status;
}

mgpu_status mgpu_stream_open_source(const char *name, mgpu_stream_source source,
                                    mgpu_stream **stream) {
    if (!(*stream = calloc(1, sizeof **stream)))
        return MGPU_OUT_OF_MEMORY(name);
    snprintf((*stream)->name.text, sizeof(*stream)->name.text, "%s", name);
    (*stream)->source = source;
    return MGPU_OK;
}

void mgpu_stream_close(mgpu_stream *stream) {
    if (stream->source.close)
        stream->source.close(stream->source.context);
    if (stream->gzipped)
        inflateEnd(&stream->inflater);
    mgpu_file_close(&stream->file);
    free(stream);
}

const char *mgpu_stream_name(const mgpu_stream *stream) {
    return stream->name.text;
}

int64_t mgpu_stream_file_bytes(const mgpu_stream *stream) {
    return stream->source.read ? stream->source.packed_bytes : stream->file.bytes;
}

int64_t mgpu_stream_max_bytes(const mgpu_stream *stream) {
    if (stream->source.read)
        return stream->source.bytes;
    return mgpu_size_mul(stream->file.bytes, stream->gzipped ? MGPU_MAX_DEFLATE_RATIO : 1);
}

const mgpu_file *mgpu_stream_plain_file(const mgpu_stream *stream) {
    return stream->gzipped || stream->source.read ? NULL : &stream->file;
}

static mgpu_status damaged(const mgpu_stream *stream, const char *reason) {
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s is a damaged gzip file (%s); fetch or copy it again",
                     stream->file.path, reason);
}

/* Leaves the inflater without input only at the end of the file. */
static mgpu_status refill(mgpu_stream *stream) {
    if (stream->inflater.avail_in > 0)
        return MGPU_OK;
    int64_t got;
    MGPU_TRY(mgpu_file_read(&stream->file, stream->chunk, MGPU_PIECE_BYTES, &got));
    stream->inflater.next_in = stream->chunk;
    stream->inflater.avail_in = (uInt)got;
    return MGPU_OK;
}

/* Makes what progress the input allows on the inflater's output. */
static mgpu_status inflate_some(mgpu_stream *stream) {
    z_stream *inflater = &stream->inflater;
    if (stream->between_members) {
        if (*inflater->next_in != GZIP_MAGIC_0)
            return damaged(stream, "trailing bytes follow the compressed data");
        inflateReset(inflater);
    }
    const int result = inflate(inflater, Z_NO_FLUSH);
    stream->between_members = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END)
        return MGPU_OK;
    if (result == Z_MEM_ERROR)
        return MGPU_OUT_OF_MEMORY(stream->file.path);
    if (result == Z_BUF_ERROR)
        return damaged(stream, "it is truncated");
    return damaged(stream, inflater->msg ? inflater->msg : "it cannot be inflated");
}

mgpu_status mgpu_stream_read(mgpu_stream *stream, void *buffer, int64_t bytes, int64_t *got) {
    if (stream->source.read)
        return stream->source.read(stream->source.context, buffer, bytes, got);
    if (!stream->gzipped)
        return mgpu_file_read(&stream->file, buffer, bytes, got);
    z_stream *inflater = &stream->inflater;
    for (*got = 0; *got < bytes; *got = inflater->next_out - (unsigned char *)buffer) {
        MGPU_TRY(refill(stream));
        if (stream->between_members && inflater->avail_in == 0)
            break;
        inflater->next_out = (unsigned char *)buffer + *got;
        /* A chunk at a time, so that the checksum reads it while it is in the cache. */
        inflater->avail_out = (uInt)mgpu_min(bytes - *got, MGPU_PIECE_BYTES);
        MGPU_TRY(inflate_some(stream));
    }
    return MGPU_OK;
}

/* ---- What it will expand to ---- */

mgpu_status mgpu_stream_check_expansion(const mgpu_stream *stream, int64_t bytes) {
    const int64_t packed = mgpu_stream_file_bytes(stream);
    if (bytes <= MGPU_MAX_EXPANDED_BYTES || bytes <= mgpu_size_mul(packed, MGPU_MAX_EXPANSION))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s would expand from %" PRId64 " bytes to about %" PRId64
                     ", and a file may expand to %d GiB or %d times its size; if it is what you "
                     "want, unpack it first",
                     stream->name.text, packed, bytes, MGPU_MAX_EXPANDED_BYTES >> 30,
                     MGPU_MAX_EXPANSION);
}

mgpu_status mgpu_stream_foresee_expansion(mgpu_stream *stream) {
    if (!stream->gzipped || mgpu_stream_max_bytes(stream) <= MGPU_MAX_EXPANDED_BYTES)
        return MGPU_OK;
    char discarded[1 << 16];
    int64_t taken = 0, yielded = 0;
    for (int64_t got = 1; got > 0 && taken < SAMPLE_BYTES; yielded += got) {
        MGPU_TRY(mgpu_stream_read(stream, discarded, sizeof discarded, &got));
        taken = ftello(stream->file.stream) - stream->inflater.avail_in;
    }
    rewind(stream->file.stream);
    inflateReset(&stream->inflater);
    stream->inflater.avail_in = 0;
    stream->between_members = false;
    const double ratio = (double)yielded / (double)taken;
    return mgpu_stream_check_expansion(stream, (int64_t)(ratio * (double)stream->file.bytes));
}

/* The magic, deflate's number, no reserved flag, and a known level. Compressed data seems so by
 * chance once in ten gigabytes, which only costs the reader its shortcut. */
static bool has_later_member(const unsigned char *file, size_t bytes) {
    static const unsigned char start[] = {GZIP_MAGIC_0, GZIP_MAGIC_1, Z_DEFLATED};
    const unsigned char *at = file, *const end = file + bytes;
    while ((at = memmem(at + 1, (size_t)(end - at - 1), start, sizeof start)))
        if (end - at >= GZIP_HEADER_BYTES && at[3] < 32 && at[8] <= 4)
            return true;
    return false;
}

/* A member ends with its size, modulo 2^32. */
mgpu_status mgpu_stream_rules_out(const mgpu_stream *stream, int64_t bytes, bool *ruled_out) {
    *ruled_out = false;
    if (!stream->gzipped || stream->file.bytes < GZIP_HEADER_BYTES)
        return MGPU_OK;
    mgpu_mapping *mapping;
    MGPU_TRY(mgpu_mapping_open(&stream->file, &mapping));
    const unsigned char *file = mgpu_mapping_data(mapping);
    uint32_t size;
    memcpy(&size, file + stream->file.bytes - sizeof size, sizeof size);
    *ruled_out = size != (uint32_t)bytes && !has_later_member(file, (size_t)stream->file.bytes);
    mgpu_mapping_close(mapping);
    return MGPU_OK;
}
