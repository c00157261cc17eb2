#include "host/formats/words.h"

#include <stdlib.h>

#include "host/core/files.h"
#include "host/core/limits.h"
#include "host/core/utf8.h"
#include "host/formats/pickle.h"
#include "host/formats/text_file.h"

/* Since protocol 2 a pickle opens with a byte that no UTF-8 does. Older ones go by their name. */
static mgpu_status detect_pickle(const char *path, bool *is_pickle) {
    mgpu_file file;
    MGPU_TRY(mgpu_file_open(path, &file));
    *is_pickle = fgetc(file.stream) == 0x80 || mgpu_ends_with(path, ".pkl") ||
                 mgpu_ends_with(path, ".pickle");
    mgpu_file_close(&file);
    return MGPU_OK;
}

static mgpu_status require_utf8(const char *path, size_t number, mgpu_text line) {
    for (size_t at = 0, bytes; at < line.length; at += bytes)
        if (!(bytes = mgpu_utf8_character(line.start + at, line.length - at)))
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "line %zu of %s has the byte 0x%02x, which is not UTF-8 text; save it "
                             "as UTF-8, with a word a line",
                             number, path, (unsigned char)line.start[at]);
    return MGPU_OK;
}

static mgpu_status split_lines(const char *path, const char *text, mgpu_buffer *lines) {
    for (size_t number = 1; *text; number++) {
        const mgpu_text line = {text, (size_t)(strchrnul(text, '\n') - text)};
        text += line.length + (text[line.length] == '\n');
        MGPU_TRY(require_utf8(path, number, line));
        if (strspn(line.start, " \t") == line.length)
            continue;
        if (lines->bytes == MGPU_MAX_WORDS * sizeof line)
            return MGPU_FAIL(MGPU_ERROR_DATA, "%s has more than the %d words that a list may have",
                             path, MGPU_MAX_WORDS);
        mgpu_buffer_add(lines, &line, sizeof line);
    }
    return lines->failed ? MGPU_OUT_OF_MEMORY(path) : MGPU_OK;
}

mgpu_status mgpu_words_read(const char *path, mgpu_words *words) {
    *words = (mgpu_words){0};
    bool is_pickle;
    MGPU_TRY(detect_pickle(path, &is_pickle));
    if (is_pickle) {
        int64_t bytes;
        MGPU_TRY(mgpu_read_file(path, MGPU_MAX_WORD_LIST_BYTES, &words->contents, &bytes));
        MGPU_TRY(
            mgpu_pickle_keys(path, (mgpu_text){words->contents, (size_t)bytes}, &words->places));
    } else {
        MGPU_TRY(mgpu_text_file_read(path, MGPU_MAX_WORD_LIST_BYTES, &words->contents));
        MGPU_TRY(split_lines(path, words->contents, &words->places));
    }
    words->list = (const mgpu_text *)words->places.data;
    words->count = (int64_t)(words->places.bytes / sizeof *words->list);
    return MGPU_OK;
}

void mgpu_words_free(mgpu_words *words) {
    free(words->contents);
    mgpu_buffer_free(&words->places);
    *words = (mgpu_words){0};
}
