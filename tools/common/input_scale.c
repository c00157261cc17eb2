#include "tools/common/input_scale.h"

#include <math.h>

#include "host/tool_api/runtime.h"

/* As a table of pixels does. Zeros and ones alone could be scaled ones. */
static bool holds_byte_values(const mgpu_array *inputs) {
    double largest = 0;
    for (int64_t i = 0, count = mgpu_array_count(inputs); i < count; i++) {
        const double value = mgpu_array_get(inputs, i);
        if (value != floor(value) || value < 0 || value > 255)
            return false;
        largest = fmax(largest, value);
    }
    return largest > 1;
}

mgpu_status input_scale_choose(const flag_value *given, float of_model, const mgpu_array *inputs,
                               bool of_the_run, float *scale) {
    const bool bytes = inputs->type == MGPU_ELEMENT_U8;
    *scale = given->set ? (float)given->real : of_model;
    if (given->set || of_the_run ||
        !mgpu_scale_is_for_other_type(of_model, bytes ? MGPU_U8 : MGPU_F32))
        return MGPU_OK;
    MGPU_REQUIRE(!bytes,
                 "the model takes its inputs unscaled, as for floats, but these are bytes; give "
                 "--input-scale 0.003921569 if it was trained on values from 0 to 1, or "
                 "--input-scale 1 if on values from 0 to 255");
    MGPU_REQUIRE(holds_byte_values(inputs),
                 "the model multiplies its inputs by 1/255, as for bytes, but these are other "
                 "numbers; give --input-scale 1 if they are scaled already, or else --input-scale "
                 "0.003921569");
    return MGPU_OK;
}
