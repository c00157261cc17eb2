/* An evaluation that goes into the log. */
#ifndef MGPU_HOST_SUMMARY_CURVES_H
#define MGPU_HOST_SUMMARY_CURVES_H

#include "mgpu/events.h"

/* mgpu_model_evaluate, which also writes its scores under "test". Unless `thresholds` is 0, the
 * same pass gives a curve there for each of the first 100 classes, from the softmax of the outputs,
 * or one for all the outputs of a sigmoid. `scores` may be NULL. Commits. It is collective if the
 * data set is spread over ranks. */
mgpu_status mgpu_events_evaluate(mgpu_events *events, int64_t step, mgpu_model *model,
                                 const mgpu_dataset *dataset, mgpu_loss_kind loss, int thresholds,
                                 mgpu_scores *scores);

#endif
