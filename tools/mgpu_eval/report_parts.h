/* The sections of a report. Each has a bounded size, whatever the rows, outputs or steps. */
#ifndef MGPU_TOOLS_EVAL_REPORT_PARTS_H
#define MGPU_TOOLS_EVAL_REPORT_PARTS_H

#include "tools/mgpu_eval/html.h"
#include "tools/mgpu_eval/scored_rows.h"

enum { MAX_TABLE_ROWS = 500 };

/* From the event log in a model folder, with a mark at the step that was scored. */
void report_curves(mgpu_buffer *page, const char *folder, int64_t step);

/* A table of the outputs, and a parity plot and a histogram of errors for each. */
mgpu_status report_regression(mgpu_buffer *page, const scored_rows *rows);

/* A regression's scores against the outputs' order. */
void report_profile(mgpu_buffer *page, const scored_rows *rows);

/* A confusion matrix, and each class's recall and precision. One output stands for two classes. */
mgpu_status report_classes(mgpu_buffer *page, const scored_rows *rows);

/* The right and wrong answers of outputs that each say yes or no. */
mgpu_status report_sigmoids(mgpu_buffer *page, const scored_rows *rows);

#endif
