#include "tools/datafiles/column_choice.h"

#include <inttypes.h>

#include "host/core/error.h"

mgpu_status mgpu_names_require_places(const json_t *given, const json_t *of_model,
                                      const char *option) {
    json_t *places = json_object();
    for (int64_t i = 0; i < mgpu_list_length(of_model); i++)
        json_object_set_new_nocheck(places, mgpu_name_at(of_model, i), json_integer(i + 1));
    int64_t at = 0, place = 0;
    while (at < mgpu_list_length(given) && (place == 0 || place == at))
        place = json_integer_value(json_object_get(places, mgpu_name_at(given, at++)));
    json_decref(places);
    MGPU_REQUIRE(place == 0 || place == at,
                 "--%s puts %.60s in place %" PRId64 ", but the model has it in place %" PRId64
                 "; drop the option, or give the order of training",
                 option, mgpu_name_at(given, at - 1), at, place);
    return MGPU_OK;
}
