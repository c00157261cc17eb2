/* Parts: a file for --config, and mgpu_train's other arguments, one a line. */
#include <stdlib.h>

#include "tests/fuzz/json_mutation.h"
#include "tools/mgpu_train/parse_options.h"

enum { MAX_ARGUMENTS = 32 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return mutate_json_input(data, size, room, seed);
}

/* The record of the options, or NULL if they are refused. The last --config counts, so the input
 * cannot have another file read. */
static json_t *record_of(char *lines, const char *config) {
    char *arguments[MAX_ARGUMENTS + 2] = {"mgpu_train"};
    int count = 1;
    while (lines && count < MAX_ARGUMENTS)
        arguments[count++] = strsep(&lines, "\n");
    mgpu_path last;
    CHECK_OK(mgpu_path_format(&last, "--config=%s", config));
    arguments[count++] = last.text;
    train_options options;
    const bool accepted = ACCEPTS(options_parse(count, arguments, &options));
    json_t *record = accepted && !options.help.integer ? options_to_json(&options) : NULL;
    CHECK(record || !accepted || options.help.integer);
    options_release(&options);
    return record;
}

/* A run's record must give the same run. */
static void check_round_trip(json_t *record) {
    if (json_is_null(json_object_get(record, "seed"))) /* the job would draw one */
        json_object_set_new(record, "seed", json_integer(7));
    char *text = json_dumps(record, 0);
    CHECK(text);
    json_t *again = record_of(NULL, scratch_write("record.json", mgpu_text_of(text)));
    CHECK(json_equal(record, again));
    json_decref(again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = input_begin(data, size);
    const mgpu_text config = input_part(&in);
    char *lines = input_string(&in);
    json_t *record =
        record_of(lines, scratch_write("config.json", config.length ? config : mgpu_text_of("{}")));
    if (record)
        check_round_trip(record);
    json_decref(record);
    free(lines);
    return 0;
}
