#include "host/formats/words.h"

#include <iconv.h>

#include "host/core/utf8.h"
#include "host/formats/pickle.h"

static bool starts_with(const mgpu_buffer *contents, const char *bytes) {
    return strncmp(contents->data, bytes, strlen(bytes)) == 0;
}

/* Since protocol 2 a pickle opens with a byte that no UTF-8 does. Older ones go by their name. */
static bool is_pickle(const char *path, const mgpu_buffer *contents) {
    const char *extension = strrchr(path, '.');
    return starts_with(contents, "\x80") ||
           (extension && (strcmp(extension, ".pkl") == 0 || strcmp(extension, ".pickle") == 0));
}

static mgpu_status convert_utf16(const char *path, mgpu_buffer *contents) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s is UTF-16, which this system cannot convert; save it as UTF-8", path);
    mgpu_buffer text = {0};
    size_t left = contents->bytes, room = 2 * left;
    char *from = contents->data, *to = mgpu_buffer_grow(&text, room);
    if (to) {
        iconv(converter, &from, &left, &to, &room);
        text.bytes -= room;
    }
    iconv_close(converter);
    const size_t converted = contents->bytes - left;
    mgpu_buffer_free(contents);
    *contents = text;
    if (!to)
        return MGPU_OUT_OF_MEMORY(path);
    if (left > 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s stops being UTF-16 at byte %zu; save it as UTF-8",
                         path, converted);
    return MGPU_OK;
}

static bool is_blank(const char *start, const char *end) {
    while (start < end && (*start == ' ' || *start == '\t'))
        start++;
    return start == end;
}

static mgpu_status split_lines(const char *path, const mgpu_buffer *text, mgpu_buffer *lines) {
    const char *at = text->data, *end = at + text->bytes;
    if (text->bytes >= 3 && starts_with(text, "\xEF\xBB\xBF"))
        at += 3;
    for (size_t number = 1; at < end; number++) {
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r') {
            const size_t bytes = *at ? mgpu_utf8_character(at, (size_t)(end - at)) : 0;
            if (bytes == 0)
                return MGPU_FAIL(MGPU_ERROR_DATA,
                                 "line %zu of %s has the byte 0x%02x, which is not UTF-8 text; "
                                 "save it as UTF-8, with a word a line",
                                 number, path, (unsigned char)*at);
            at += bytes;
        }
        if (!is_blank(start, at))
            mgpu_buffer_add(lines, &(mgpu_text){start, (size_t)(at - start)}, sizeof(mgpu_text));
        if (at < end)
            at += end - at >= 2 && memcmp(at, "\r\n", 2) == 0 ? 2 : 1;
    }
    return lines->failed ? MGPU_OUT_OF_MEMORY(path) : MGPU_OK;
}

mgpu_status mgpu_words_read(const char *path, mgpu_words *words) {
    *words = (mgpu_words){0};
    mgpu_buffer *contents = &words->contents;
    MGPU_TRY(mgpu_buffer_add_file(contents, path));
    if (is_pickle(path, contents)) {
        MGPU_TRY(
            mgpu_pickle_keys(path, (mgpu_text){contents->data, contents->bytes}, &words->places));
    } else {
        if (starts_with(contents, "\xFF\xFE") || starts_with(contents, "\xFE\xFF"))
            MGPU_TRY(convert_utf16(path, contents));
        MGPU_TRY(split_lines(path, contents, &words->places));
    }
    words->list = (const mgpu_text *)words->places.data;
    words->count = (int64_t)(words->places.bytes / sizeof *words->list);
    return MGPU_OK;
}

void mgpu_words_free(mgpu_words *words) {
    mgpu_buffer_free(&words->contents);
    mgpu_buffer_free(&words->places);
}
