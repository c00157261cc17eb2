/* A training set and a test set, in host memory and checked against each other. */
#ifndef MGPU_TOOLS_DATAFILES_LOAD_H
#define MGPU_TOOLS_DATAFILES_LOAD_H

#include "host/core/log.h"
#include "host/data/schema.h"
#include "tools/datafiles/locate.h"
#include "tools/datafiles/missing.h"
#include "tools/datafiles/trained_on.h"

typedef enum mgpu_task {
    MGPU_TASK_CLASSIFY,
    MGPU_TASK_REGRESS,
    MGPU_TASK_FROM_TARGETS /* by their type, or for a table by their values */
} mgpu_task;

typedef enum mgpu_standardizing {
    MGPU_STANDARDIZE_NONE,
    MGPU_STANDARDIZE_ALL,
    MGPU_STANDARDIZE_TARGETS
} mgpu_standardizing;

typedef struct mgpu_data_request {
    mgpu_data_source source;
    const char *input_columns, *label_columns, *ignored_columns; /* see mgpu_column_choice */
    const char *feature_dims;
    const json_t *earlier_schema; /* of a run that resumes, to know its header by; may be NULL */
    mgpu_missing_rules missing;
    mgpu_task task;
    bool binary;  /* for a sigmoid: targets from 0 to 1, which two classes become */
    bool doubles; /* keep the digits that standardising brings out, and a float would lose */
    bool chooses_standardizing; /* and `doubles` with it, for a training set */
    uint64_t seed; /* picks the tenth of the rows that is held out when there is no test set */
    bool holds_out_last;  /* that is instead the last tenth */
    bool reads_jacobians; /* and joins them to the targets, where the files have any */
    mgpu_logger logger;
} mgpu_data_request;

typedef struct mgpu_data {
    mgpu_split train, test; /* each has at least one row in use */
    mgpu_task task;
    mgpu_schema schema;
    mgpu_standardizing standardizing; /* if it was to be chosen */
    bool ignores_jacobians; /* the training set, or else a lone test set, has unread ones */
    bool *is_missing;   /* of inputs alone: the rows that lack a value and hold anything; or NULL */
    mgpu_listing paths; /* likewise: their files */
    json_t *survey;     /* and if those are NetCDF, what mgpu_reading has */
} mgpu_data;

/* On failure, each of these leaves `data` zeroed. */
mgpu_status mgpu_data_load(const mgpu_data_request *request, mgpu_data *data);

/* Only `test` and `task`, with the columns and classes of a model's schema. Data that has no test
 * set gives its held-out tenth or all its rows, as `trained_on` decides. */
mgpu_status mgpu_data_load_test(const mgpu_data_request *request, const mgpu_schema *schema,
                                const mgpu_trained_on *trained_on, mgpu_data *data);

/* Only the inputs of `test`, from the files that the source's `data` names. */
mgpu_status mgpu_data_load_inputs(const mgpu_data_request *request, const mgpu_schema *schema,
                                  mgpu_data *data);

void mgpu_data_free(mgpu_data *data);

#endif
