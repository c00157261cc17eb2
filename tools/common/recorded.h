/* What a checkpoint, and the run.json beside it, say of its data; and which files are a run's. */
#ifndef MGPU_TOOLS_COMMON_RECORDED_H
#define MGPU_TOOLS_COMMON_RECORDED_H

#include "host/tool_api/checkpoints.h"
#include "tools/common/data.h"

/* Another framework's checkpoint gives only the widths in its schema. */
typedef struct recorded_model {
    mgpu_model_info info;
    mgpu_task task; /* MGPU_TASK_FROM_TARGETS if the file does not say */
    bool standardizes, standardizes_targets;
    mgpu_trained_on trained_on;
    mgpu_schema schema;
} recorded_model;

/* After a failure too, the schema must be freed. */
mgpu_status recorded_model_read(const mgpu_source *source, recorded_model *model);

/* For data as that model was trained on; the source and the logger are the caller's to set. */
mgpu_data_request recorded_request(const recorded_model *model);

/* Unless `data` is set, sets it to the run's or the default, and gives an unset `test_data` the
 * run's. Their texts point into `record`, which is the caller's to release. */
void recorded_data(const mgpu_source *source, flag_value *data, flag_value *test_data,
                   json_t **record);

/* The rows of the request's data that the model has not seen. */
mgpu_status recorded_load_test(const mgpu_source *source, recorded_model *model,
                               mgpu_data_request request, mgpu_data *data);

/* Whether the path, or the file that it links to, has a name that a model folder gives a meaning
 * to, or is a part of a TensorFlow checkpoint. */
bool is_file_of_a_run(const char *path);

/* By its header alone. */
bool is_our_checkpoint(const char *path);

#endif
