/* --report: one page of HTML about a checkpoint's scores, which needs no other file. */
#ifndef MGPU_TOOLS_EVAL_REPORT_H
#define MGPU_TOOLS_EVAL_REPORT_H

#include "host/tool_api/checkpoints.h"
#include "tools/mgpu_eval/options.h"
#include "tools/mgpu_eval/scored_rows.h"

/* Refuses a path that is no page's, or that holds anything but an earlier report. Without --report
 * it does nothing. */
mgpu_status report_check_path(const eval_options *options);

/* The file is whole, or as it was. */
mgpu_status report_write(const eval_options *options, const mgpu_source *source,
                         const scored_rows *rows, mgpu_loss_kind loss);

#endif
