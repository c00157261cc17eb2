#include "host/convert/first_member.h"

#include <stdlib.h>

#include "host/convert/layers.h"

#define FIRST_SCOPE "member0/"

mgpu_status mgpu_first_member_of_network(const mgpu_network *whole, mgpu_network *first) {
    const int count = whole->parameters.count / whole->members;
    mgpu_parameter *list = calloc((size_t)count + 1, sizeof *list);
    *first = *whole;
    first->members = 1;
    first->parameters = (mgpu_parameters){list, count, whole->member_floats};
    if (!list)
        return MGPU_OUT_OF_MEMORY("a warm start");
    const size_t scope = whole->members > 1 ? strlen(FIRST_SCOPE) : 0;
    for (int i = 0; i < count; i++) {
        list[i] = whole->parameters.list[i];
        snprintf(list[i].name, sizeof list[i].name, "%s", whole->parameters.list[i].name + scope);
        list[i].info.name = list[i].name;
    }
    return MGPU_OK;
}

mgpu_status mgpu_first_member_of_source(const mgpu_source *whole, mgpu_layer_hints hints,
                                        mgpu_source *first) {
    *first = *whole;
    return mgpu_layers_find_within(&whole->contents, whole->path.text, true, FIRST_SCOPE, hints,
                                   &first->layers);
}

mgpu_status mgpu_weight_of_member(mgpu_source *whole, const mgpu_weight *of_first, int member,
                                  const mgpu_weight **own) {
    *own = NULL;
    if (!of_first)
        return MGPU_OK;
    mgpu_path name;
    MGPU_TRY(mgpu_path_format(&name, "member%d/%.*s", member, (int)of_first->name.length,
                              of_first->name.start));
    const mgpu_name_index found =
        mgpu_names_equal_to(whole->layers.by_name, mgpu_text_of(name.text));
    mgpu_weight *weight =
        found.begin < found.end ? &whole->layers.weights[found.begin->place] : NULL;
    if (!weight || strcmp(mgpu_array_shape_text(&weight->tensor->array).text,
                          mgpu_array_shape_text(&of_first->tensor->array).text) != 0)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has no %s in the shape of %s", whole->path.text,
                         name.text, of_first->tensor->name);
    weight->ignored = of_first->ignored;
    *own = weight;
    return MGPU_OK;
}
