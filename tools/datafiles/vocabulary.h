/* A column of labels as they were written: the different words, and which one each row has. */
#ifndef MGPU_TOOLS_DATAFILES_VOCABULARY_H
#define MGPU_TOOLS_DATAFILES_VOCABULARY_H

#include "host/core/buffer.h"
#include "host/formats/array.h"
#include "host/formats/json.h"

typedef struct mgpu_word {
    const char *text;
    double value; /* NaN if it is no number */
    bool is_name; /* whatever it seems: it was marked as text, or is spelt like 007 */
    int64_t rows, first;
    const char *path; /* and the column: the vocabulary's, when it was first met */
    int64_t column;
} mgpu_word;

/* Zeroed but for the first two, it is empty. */
typedef struct mgpu_vocabulary {
    const char *path;
    int64_t column; /* from 1, and `first` is then a line. 0: an array, and `first` a row. */
    mgpu_word *words;
    int64_t count;
    mgpu_buffer list, rows; /* hold `words`, and each row's index in it as an int32_t */
    json_t *index;
} mgpu_vocabulary;

/* Adds a row, and points at its word until the next call. Past MGPU_MAX_CLASS_NAMES different ones,
 * it gives MGPU_ERROR_DATA. */
mgpu_status mgpu_vocabulary_add(mgpu_vocabulary *v, const char *text, bool is_marked, int64_t place,
                                const mgpu_word **word);

/* Adds the rows of an array of numbers, or of texts as mgpu_npy_read gives them. */
mgpu_status mgpu_vocabulary_add_array(mgpu_vocabulary *v, const mgpu_array *labels, bool is_text);

/* Forgets the marked rows, and the words that only they have. */
mgpu_status mgpu_vocabulary_drop_rows(mgpu_vocabulary *v, const bool *is_dropped);

/* The failure "<where the word first stands>: '<word>' <fault>". */
mgpu_status mgpu_vocabulary_refuse(const mgpu_word *word, const char *fault, ...) MGPU_PRINTF(2, 3);

/* Fails on the first word that is no number. */
mgpu_status mgpu_vocabulary_require_numbers(const mgpu_vocabulary *v);

void mgpu_vocabulary_clear(mgpu_vocabulary *v);

/* One spelling for each number: 3 for 3.0 and 3E0 too. */
typedef struct mgpu_number_text {
    char text[32];
} mgpu_number_text;

mgpu_number_text mgpu_spell_number(double value);

#endif
