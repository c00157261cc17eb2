#include "host/formats/json.h"

#include <math.h>
#include <stdlib.h>

#include "host/core/utf8.h"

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
