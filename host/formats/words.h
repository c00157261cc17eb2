/* A list of words: the keys of a pickled dictionary, or the lines of a text file. */
#ifndef MGPU_HOST_FORMATS_WORDS_H
#define MGPU_HOST_FORMATS_WORDS_H

#include <stdint.h>

#include "host/core/buffer.h"
#include "host/core/text.h"

typedef struct mgpu_words {
    const mgpu_text *list; /* a pickle's may hold any bytes */
    int64_t count;
    char *contents;
    mgpu_buffer places;
} mgpu_words;

/* Text is as text_file.h takes it, and blank lines are passed over. After a failure too, the
 * words must be freed. */
mgpu_status mgpu_words_read(const char *path, mgpu_words *words);
void mgpu_words_free(mgpu_words *words);

#endif
