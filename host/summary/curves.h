/* An evaluation that goes into the log. */
#ifndef MGPU_HOST_SUMMARY_CURVES_H
#define MGPU_HOST_SUMMARY_CURVES_H

#include "host/core/text.h"
#include "mgpu/events.h"

/* More charts would be of no use. The worst score covers all the outputs. */
enum { MGPU_MAX_TAGGED_OUTPUTS = 1000 };

/* Names the outputs in the tags of their scores. Others are "output_<index>". */
mgpu_status mgpu_events_name_outputs(mgpu_events *events, const mgpu_text *names, int64_t count);

/* Writes the scores that apply under `set`, such as "test". If there is a model, it adds those of
 * each output at its latest evaluation, as "<set>_rmse/<name>", and the worst of them. Commits. */
mgpu_status mgpu_events_scores(mgpu_events *events, const char *set, int64_t step,
                               const mgpu_scores *scores, const mgpu_model *model);

/* mgpu_model_evaluate, which also writes its scores under "test". Unless `thresholds` is 0, the
 * same pass gives a curve there for each of the first 100 classes, from the softmax of the outputs,
 * or one for all the outputs of a sigmoid. `scores` may be NULL. Commits. It is collective if the
 * data set is spread over ranks. */
mgpu_status mgpu_events_evaluate(mgpu_events *events, int64_t step, mgpu_model *model,
                                 const mgpu_dataset *dataset, mgpu_loss_kind loss, int thresholds,
                                 mgpu_scores *scores);

#endif
