#include "host/formats/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The bytes in the UTF-8 character at `text`, or 0 if none starts there. Jansson is the judge. */
static size_t character_bytes(const char *text) {
    const unsigned char lead = (unsigned char)*text;
    if (lead < 0x80)
        return 1;
    const size_t bytes = strnlen(text, lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4);
    json_t *character = json_stringn(text, bytes);
    const size_t valid = character ? bytes : 0;
    json_decref(character);
    return valid;
}

json_t *mgpu_json_text(const char *text) {
    if (!text)
        return json_null();
    char *clean = malloc(4 * strlen(text) + 1);
    if (!clean)
        return NULL;
    size_t length = 0;
    while (*text) {
        const size_t bytes = character_bytes(text);
        if (bytes == 0) {
            length += (size_t)sprintf(clean + length, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        memcpy(clean + length, text, bytes);
        length += bytes;
        text += bytes;
    }
    json_t *string = json_stringn(clean, length);
    free(clean);
    return string;
}

json_t *mgpu_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}
