#include "tools/datafiles/file_names.h"

#include <stdio.h>
#include <string.h>

#include "host/core/text.h"

static const char input_words[] = "images, inputs", target_words[] = "labels, targets",
                  train_words[] = "train, training", test_words[] = "t10k, test, testing",
                  ending_words[] = "idx, ubyte, byte, short, int, float, double, bin, gz";

static bool is_in(const char *word, const char *list) {
    return mgpu_is_one_of(mgpu_text_of(word), list);
}

static bool is_ending_word(const char *word) {
    return is_in(word, ending_words) ||
           (mgpu_starts_with(word, "idx") && mgpu_parse_integer(word + 3) >= 0);
}

/* Cuts `text` into lower-case words, and returns their number. */
static int split_words(char *text, char **words) {
    for (char *c = text; *c; c++)
        *c = mgpu_lower(*c);
    int count = 0;
    char *rest = NULL;
    while ((words[count] = strtok_r(count ? NULL : text, "-._ ", &rest)))
        count++;
    return count;
}

mgpu_file_name mgpu_file_name_parse(const char *name) {
    char text[NAME_MAX + 1], *words[NAME_MAX / 2 + 2];
    snprintf(text, sizeof text, "%s", name);
    const int count = split_words(text, words);

    mgpu_file_name parsed = {.idx_ending = true};
    int role = count - 1;
    for (; role >= 0 && !is_in(words[role], input_words) && !is_in(words[role], target_words);
         role--)
        parsed.idx_ending = parsed.idx_ending && is_ending_word(words[role]);
    if (role < 0)
        return parsed;
    parsed.role = is_in(words[role], input_words) ? MGPU_FILE_INPUTS : MGPU_FILE_TARGETS;
    parsed.gzipped = strcmp(words[count - 1], "gz") == 0;

    /* The family is shorter than the name, so it fits. */
    char *end = parsed.family;
    for (int i = 0; i < role; i++) {
        if (i == role - 1 && is_in(words[i], train_words))
            parsed.split = MGPU_SPLIT_TRAIN;
        else if (i == role - 1 && is_in(words[i], test_words))
            parsed.split = MGPU_SPLIT_TEST;
        else
            end = stpcpy(stpcpy(end, words[i]), "-");
    }
    return parsed;
}

bool mgpu_is_netcdf_name(const char *path) {
    return mgpu_has_extension(path, ".nc") || mgpu_has_extension(path, ".nc4") ||
           mgpu_has_extension(path, ".cdf");
}
