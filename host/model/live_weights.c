#include "host/model/live_weights.h"

#include "host/core/crc32c.h"
#include "host/device/memory.h"
#include "host/network/compare.h"
#include "host/ops/checks.h"

float mgpu_model_float_scale(const mgpu_model *model) {
    return mgpu_scale_or_usual(model->owner->info.input_scale, MGPU_F32);
}

/* Where the parameters lie counts too, since another release may pad them otherwise. */
static uint32_t checksum_of(const mgpu_network *network) {
    uint32_t crc = mgpu_network_checksum(network, false);
    for (int i = 0; i < network->parameters.count; i++) {
        const mgpu_parameter *p = &network->parameters.list[i];
        const int64_t place[] = {p->offset, p->ld};
        crc = mgpu_crc32c(crc, place, sizeof place);
    }
    return crc;
}

/* The scale is in hexadecimal bits, which no locale changes. */
mgpu_layout_text mgpu_model_layout(const mgpu_model *model) {
    static const char *const sides[2][2] = {{"neither", "targets"}, {"inputs", "both"}};
    const mgpu_network *n = &model->network;
    const float scale = mgpu_model_float_scale(model);
    uint32_t scale_bits;
    memcpy(&scale_bits, &scale, sizeof scale);
    mgpu_layout_text layout;
    snprintf(layout.text, sizeof layout.text,
             "%" PRId64 " to %" PRId64 ", network %08" PRIx32
             ", standardises %s, input scale %08" PRIx32,
             n->inputs, n->outputs, checksum_of(n),
             sides[mgpu_model_standardizes(model, MGPU_SIDE_INPUTS)]
                  [mgpu_model_standardizes(model, MGPU_SIDE_TARGETS)],
             scale_bits);
    return layout;
}

/* Headers that users have kept read these three, in this order. None of the arrays ever moves. */
static mgpu_status make_table(mgpu_model *owner) {
    const void *const table[] = {owner->weights, owner->standardizer[MGPU_SIDE_INPUTS].mean,
                                 owner->standardizer[MGPU_SIDE_TARGETS].mean};
    void *memory;
    MGPU_TRY(mgpu_device_reserve(owner->device, "the weights", sizeof table, &memory));
    const mgpu_status status = mgpu_device_copy(owner->device, memory, table, sizeof table);
    if (status == MGPU_OK)
        owner->live_table = memory;
    else
        mgpu_device_free(owner->device, memory);
    return status;
}

mgpu_status mgpu_model_live_weights(mgpu_model *model, const char *layout, const void **weights) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(layout);
    MGPU_REQUIRE_POINTER(weights);
    mgpu_model *owner = model->owner;
    const mgpu_layout_text own = mgpu_model_layout(model);
    MGPU_REQUIRE(strcmp(layout, own.text) == 0,
                 "the header has the layout '%.200s', but the model has '%s'; save this model, and "
                 "export the header from that",
                 layout, own.text);
    mgpu_column_transform unused; /* these fail if the statistics are not yet known */
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, 1, &unused));
    MGPU_TRY(mgpu_model_transform(model, MGPU_OUTPUTS_OUT, 1, &unused));
    MGPU_TRY(mgpu_model_check_intact(model));
    if (!owner->live_table)
        MGPU_TRY(make_table(owner));
    /* The header has the scale built in, so a later step on bytes must not choose another. */
    owner->info.input_scale = mgpu_model_float_scale(model);
    *weights = owner->live_table;
    return MGPU_OK;
}
