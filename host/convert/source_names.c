/* What a source calls its columns. */
#include <inttypes.h>

#include "host/convert/source.h"

static const json_t *ranges_of(const mgpu_source *source, mgpu_side side) {
    return json_object_get(json_object_get(source->provenance, "model"),
                           side == MGPU_SIDE_INPUTS ? "input_names" : "output_names");
}

json_t *mgpu_source_column_names(const mgpu_source *source, mgpu_side side) {
    const json_t *ranges = ranges_of(source, side);
    json_t *names = json_array_size(ranges) > 0 ? json_array() : NULL;
    for (size_t i = 0; names && i < json_array_size(ranges); i++) {
        const char *name = "";
        json_int_t count = 0;
        bool good = json_unpack(json_array_get(ranges, i), "[s, I!]", &name, &count) == 0 &&
                    count <= MGPU_MAX_COLUMNS - mgpu_list_length(names);
        for (int64_t j = 0; good && j < count; j++)
            good = json_array_append_new(
                       names, count == 1 ? json_string(name)
                                         : json_sprintf("%.200s_%" PRId64, name, j)) == 0;
        if (!good) {
            json_decref(names);
            names = NULL;
        }
    }
    return names;
}

static json_t *names_of_single_columns(const mgpu_source *source, mgpu_side side, int64_t columns) {
    json_t *names = mgpu_list_length(ranges_of(source, side)) == columns
                        ? mgpu_source_column_names(source, side)
                        : NULL;
    if (mgpu_list_length(names) == columns)
        return names;
    json_decref(names);
    return NULL;
}

mgpu_status mgpu_source_schema(const mgpu_source *source, const mgpu_description *d,
                               mgpu_schema *s) {
    *s = (mgpu_schema){.inputs = d->info.inputs, .outputs = d->info.outputs};
    MGPU_TRY(
        mgpu_schema_from_json(json_object_get(source->provenance, "schema"), source->path.text, s));
    if (s->features || s->targets || s->target_columns)
        return MGPU_OK;
    s->features = names_of_single_columns(source, MGPU_SIDE_INPUTS, s->inputs);
    if (!s->classes)
        s->targets = names_of_single_columns(source, MGPU_SIDE_TARGETS, s->outputs);
    s->has_network_names = s->features || s->targets;
    return MGPU_OK;
}
