#include "host/formats/json.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "host/core/limits.h"
#include "host/core/utf8.h"

/* Each value but the outermost follows a comma or an opening bracket. */
static bool has_too_many_values(const char *text, size_t bytes, json_error_t *error) {
    *error = (json_error_t){.line = 1};
    bool quoted = false;
    int values = 0;
    for (size_t i = 0; i < bytes && values < MGPU_MAX_JSON_VALUES; i++) {
        const char c = text[i];
        i += quoted && c == '\\';
        quoted ^= c == '"';
        values += !quoted && (c == ',' || c == '[' || c == '{');
        error->line += c == '\n';
        error->column = c == '\n' ? 0 : error->column + 1;
    }
    snprintf(error->text, sizeof error->text, "it has more than the %d values that JSON may have",
             MGPU_MAX_JSON_VALUES);
    return values == MGPU_MAX_JSON_VALUES;
}

json_t *mgpu_json_parse(const char *text, size_t bytes, json_error_t *error) {
    if (bytes >= MGPU_MAX_JSON_VALUES && has_too_many_values(text, bytes, error))
        return NULL;
    return json_loadb(text, bytes, JSON_REJECT_DUPLICATES, error);
}

json_t *mgpu_json_text(const char *text) {
    if (!text)
        return json_null();
    char *clean = mgpu_utf8_copy(text);
    json_t *string = json_string(clean);
    free(clean);
    return string;
}

json_t *mgpu_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}
