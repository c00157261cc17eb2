/* One part: a pickled dictionary, or a list of words. */
#include <malloc.h>

#include "host/formats/words.h"
#include "tests/fuzz/harness.h"

enum { NAMED_AS_TEXT = 1 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const input in = input_begin(data, size);
    const char *path = scratch_write(in.mode & NAMED_AS_TEXT ? "words.txt" : "words.pkl", in.rest);
    mgpu_words words;
    if (ACCEPTS(mgpu_words_read(path, &words))) {
        const char *start = words.contents, *end = start + malloc_usable_size(words.contents);
        CHECK(words.count <= end - start);
        for (int64_t i = 0; i < words.count; i++) {
            const mgpu_text word = words.list[i];
            CHECK(word.start >= start && word.start <= end);
            CHECK(word.length <= (size_t)(end - word.start));
        }
    }
    mgpu_words_free(&words);
    return 0;
}
