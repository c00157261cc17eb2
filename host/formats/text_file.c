#include "host/formats/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/formats/stream.h"

struct mgpu_text_stream {
    mgpu_stream *bytes;
    bool started, is_utf16, after_return;
    iconv_t converter;
    size_t held; /* bytes of `piece` that are still to be converted */
    char piece[MGPU_PIECE_BYTES];
};

mgpu_status mgpu_text_stream_open(const char *path, mgpu_text_stream **stream) {
    mgpu_text_stream *s = calloc(1, sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY(path);
    mgpu_status status = mgpu_stream_open(path, &s->bytes);
    if (status == MGPU_OK)
        status = mgpu_stream_foresee_expansion(s->bytes);
    if (status == MGPU_OK)
        *stream = s;
    else
        mgpu_text_stream_close(s);
    return status;
}

void mgpu_text_stream_close(mgpu_text_stream *s) {
    if (!s)
        return;
    if (s->is_utf16)
        iconv_close(s->converter);
    if (s->bytes)
        mgpu_stream_close(s->bytes);
    free(s);
}

static mgpu_status not_utf16(const mgpu_text_stream *s) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s cannot be read as the UTF-16 that it starts as; save it as UTF-8",
                     mgpu_stream_name(s->bytes));
}

/* The converter takes the byte order from the mark. */
static mgpu_status choose_encoding(mgpu_text_stream *s) {
    if (memcmp(s->piece, "\xff\xfe", 2) != 0 && memcmp(s->piece, "\xfe\xff", 2) != 0)
        return MGPU_OK;
    s->converter = iconv_open("UTF-8", "UTF-16");
    s->is_utf16 = (intptr_t)s->converter != -1;
    return s->is_utf16 ? MGPU_OK : not_utf16(s);
}

/* A piece may end within a character, whose start is then held for the next. */
static mgpu_status convert(mgpu_text_stream *s, bool is_last, char **to, size_t room) {
    if (!s->is_utf16) {
        *to = mempcpy(*to, s->piece, s->held);
        s->held = 0;
        return MGPU_OK;
    }
    char *from = s->piece;
    if (iconv(s->converter, &from, &s->held, to, &room) == (size_t)-1 &&
        (is_last || errno != EINVAL))
        return not_utf16(s);
    memmove(s->piece, from, s->held);
    return MGPU_OK;
}

/* Moves [from, end) back to `to`, and returns its new end. */
static char *mend_line_ends(mgpu_text_stream *s, char *to, const char *from, const char *end) {
    while (from < end) {
        from += s->after_return && *from == '\n';
        const char *found = memchr(from, '\r', (size_t)(end - from));
        const size_t length = (size_t)((found ? found : end) - from);
        memmove(to, from, length);
        to += length;
        s->after_return = found != NULL;
        if (found)
            *to++ = '\n';
        from = found ? found + 1 : end;
    }
    return to;
}

mgpu_status mgpu_text_stream_read(mgpu_text_stream *s, mgpu_buffer *text, bool *ended) {
    const int64_t wanted = MGPU_PIECE_BYTES - (int64_t)s->held;
    int64_t got;
    MGPU_TRY(mgpu_stream_read(s->bytes, s->piece + s->held, wanted, &got));
    s->held += (size_t)got;
    *ended = got < wanted;
    if (!s->started)
        MGPU_TRY(choose_encoding(s));
    const size_t room = s->held * 3 / 2;
    char *start = mgpu_buffer_grow(text, room + 1), *end = start;
    if (!start)
        return MGPU_OUT_OF_MEMORY(mgpu_stream_name(s->bytes));
    MGPU_TRY(convert(s, *ended, &end, room));
    const bool marked = !s->started && end - start >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0;
    s->started = true;
    end = mend_line_ends(s, start, start + (marked ? 3 : 0), end);
    *end = '\0';
    text->bytes = (size_t)(end - text->data);
    return MGPU_OK;
}

static mgpu_status read_all(mgpu_text_stream *stream, const char *path, int64_t max_bytes,
                            mgpu_buffer *all) {
    for (bool ended = false; !ended;) {
        MGPU_TRY(mgpu_text_stream_read(stream, all, &ended));
        if ((int64_t)all->bytes > max_bytes)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "%s has more than the %" PRId64 " bytes that such a file may have",
                             path, max_bytes);
    }
    if (strlen(all->data) < all->bytes)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is not text, as it holds a zero byte; save it as UTF-8", path);
    return MGPU_OK;
}

mgpu_status mgpu_text_file_read(const char *path, int64_t max_bytes, char **text) {
    mgpu_text_stream *stream;
    MGPU_TRY(mgpu_text_stream_open(path, &stream));
    mgpu_buffer all = {0};
    const mgpu_status status = read_all(stream, path, max_bytes, &all);
    mgpu_text_stream_close(stream);
    if (status == MGPU_OK)
        *text = all.data;
    else
        mgpu_buffer_free(&all);
    return status;
}
