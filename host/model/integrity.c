#include "host/model/integrity.h"

static int cuts_on(const mgpu_device *device) {
    return __atomic_load_n(&device->cut_collectives, __ATOMIC_SEQ_CST);
}

bool mgpu_model_is_spoilt(const mgpu_model *model) {
    const mgpu_model *owner = model->owner;
    const mgpu_integrity *i = &owner->integrity;
    return i->spoilt || (i->parallel_trainers > 0 && i->cuts_seen != cuts_on(owner->device));
}

void mgpu_model_set_spoilt(mgpu_model *model, bool spoilt) {
    model->owner->integrity.spoilt = spoilt;
    model->owner->integrity.cuts_seen = cuts_on(model->owner->device);
}

void mgpu_model_count_parallel_trainer(mgpu_model *model, int change) {
    mgpu_model_set_spoilt(model, mgpu_model_is_spoilt(model));
    model->owner->integrity.parallel_trainers += change;
}

mgpu_status mgpu_model_check_intact(const mgpu_model *model) {
    if (!mgpu_model_is_spoilt(model))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_COMM,
                     "an all-reduce was cut short while the model was trained, so its weights may "
                     "hold a partial sum; go on from a checkpoint");
}

mgpu_status mgpu_model_check_saved(const mgpu_model *model, const char *path) {
    const mgpu_model *owner = model->owner;
    int64_t stop_reason = 0;
    if (owner->integrity.stop_reason)
        MGPU_TRY(mgpu_device_copy(model->device, &stop_reason, owner->integrity.stop_reason,
                                  sizeof stop_reason));
    if (stop_reason != MGPU_DIVERGED)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                     "training has diverged, so %s holds the last step before that; "
                     "mgpu_trainer_wait says which, and lets training go on",
                     path);
}
