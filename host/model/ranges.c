/* The named ranges of a model's inputs and outputs. */
#include "host/model/model.h"

const mgpu_column_range *mgpu_model_range(const mgpu_model *model, mgpu_side side, int index) {
    if (!model || (unsigned)side >= MGPU_SIDES || index < 0 ||
        index >= model->network.ranges[side].count)
        return NULL;
    return &model->network.ranges[side].list[index];
}

mgpu_status mgpu_model_find_range(const mgpu_model *model, mgpu_side side, const char *name,
                                  const mgpu_column_range **range) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(name);
    MGPU_REQUIRE_POINTER(range);
    MGPU_REQUIRE((unsigned)side < MGPU_SIDES, "unknown side %d", (int)side);
    const mgpu_column_ranges *ranges = &model->network.ranges[side];
    const char *what = side == MGPU_SIDE_INPUTS ? "input" : "output";
    for (int i = 0; i < ranges->count; i++) {
        if (strcmp(ranges->list[i].name, name) == 0) {
            *range = &ranges->list[i];
            return MGPU_OK;
        }
    }
    if (ranges->count == 0)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "the model's %ss have no names", what);
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                     "there is no %s '%.200s'; they run from '%.200s' to '%.200s'", what, name,
                     ranges->list[0].name, ranges->list[ranges->count - 1].name);
}
