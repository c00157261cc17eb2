#ifndef MGPU_TOOLS_EVAL_WATCH_H
#define MGPU_TOOLS_EVAL_WATCH_H

#include "tools/mgpu_eval/evaluator.h"

/* Scores the folder's newest checkpoint whenever that changes, until the run has finished, the
 * timeout has passed, or a signal is caught. */
mgpu_status watch_folder(evaluator *e);

#endif
