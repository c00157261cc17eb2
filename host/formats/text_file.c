#include "host/formats/text_file.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/files.h"

/* With room for a closing zero. */
typedef struct buffer {
    char *data;
    size_t bytes;
} buffer;

static mgpu_status read_all(mgpu_file *file, int64_t max_bytes, buffer *b) {
    if (file->bytes > max_bytes)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has %" PRId64 " bytes, and such a file may have %" PRId64, file->path,
                         file->bytes, max_bytes);
    b->data = malloc((size_t)file->bytes + 1);
    if (!b->data)
        return MGPU_OUT_OF_MEMORY(file->path);
    int64_t got;
    MGPU_TRY(mgpu_file_read(file, b->data, file->bytes, &got));
    b->bytes = (size_t)got;
    return MGPU_OK;
}

/* By its mark, or else by the zero in a first character that is ASCII. NULL if it is not UTF-16. */
static const char *utf16_kind(buffer b) {
    if (b.bytes < 2)
        return NULL;
    if (memcmp(b.data, "\xff\xfe", 2) == 0 || (b.data[0] && !b.data[1]))
        return "UTF-16LE";
    return memcmp(b.data, "\xfe\xff", 2) == 0 || (!b.data[0] && b.data[1]) ? "UTF-16BE" : NULL;
}

static mgpu_status convert(const char *path, const char *kind, buffer *b) {
    size_t left = b->bytes, room = b->bytes / 2 * 3;
    char *utf8 = malloc(room + 1), *from = b->data, *to = utf8;
    if (!utf8)
        return MGPU_OUT_OF_MEMORY(path);
    iconv_t converter = iconv_open("UTF-8", kind);
    if ((intptr_t)converter != -1) {
        iconv(converter, &from, &left, &to, &room);
        iconv_close(converter);
    }
    free(b->data);
    *b = (buffer){utf8, (size_t)(to - utf8)};
    if (left > 0)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s cannot be read as the UTF-16 that it starts as; save it as UTF-8",
                         path);
    return MGPU_OK;
}

static mgpu_status clean(const char *path, buffer b) {
    if (memchr(b.data, '\0', b.bytes))
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s is not text, as it holds a zero byte", path);
    b.data[b.bytes] = '\0';
    const char *from = b.data + (strncmp(b.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    char *to = b.data;
    for (; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = *from == '\r' ? '\n' : *from;
    *to = '\0';
    return MGPU_OK;
}

mgpu_status mgpu_text_file_read(const char *path, int64_t max_bytes, char **text) {
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    buffer b = {0};
    mgpu_status status = read_all(&file, max_bytes, &b);
    mgpu_file_close(&file);
    const char *kind = status == MGPU_OK ? utf16_kind(b) : NULL;
    if (kind)
        status = convert(path, kind, &b);
    if (status == MGPU_OK)
        status = clean(path, b);
    if (status == MGPU_OK)
        *text = b.data;
    else
        free(b.data);
    return status;
}
