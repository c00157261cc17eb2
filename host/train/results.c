#include "host/train/results.h"

#include <stdlib.h>

#include "host/core/files.h"
#include "host/formats/json.h"

static void print_text(const char *label, const char *text, FILE *out) {
    fputs(label, out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(out, *c < ' ' ? "\\x%02x" : "%c", *c);
}

/* Through Jansson, which unlike printf ignores the host program's locale. */
static void print_accuracy(double accuracy, FILE *out) {
    json_t *number = json_real(accuracy);
    fputs("Acc:", out);
    if (json_dumpf(number, out, JSON_ENCODE_ANY | MGPU_JSON_DIGITS) != 0)
        fputs("nan", out);
    json_decref(number);
}

mgpu_status mgpu_results_add(const char *path, double accuracy, const char *tag,
                             const char *parameters, bool once) {
    char *line = NULL;
    size_t length;
    FILE *out = open_memstream(&line, &length);
    if (!out)
        return MGPU_OUT_OF_MEMORY("a line of results");
    print_accuracy(accuracy, out);
    print_text(" Tag:", tag, out);
    print_text(" Params: ", parameters, out);
    fputs(" \n", out);
    const mgpu_status status = fclose(out) == 0 ? mgpu_append_line(path, line, once)
                                                : MGPU_OUT_OF_MEMORY("a line of results");
    free(line);
    return status;
}

mgpu_status mgpu_results_append(const char *path, double accuracy, const char *tag,
                                const char *parameters) {
    MGPU_REQUIRE_POINTER(tag);
    MGPU_REQUIRE_POINTER(parameters);
    return mgpu_results_add(path ? path : "results/results.txt", accuracy, tag, parameters, false);
}
