/* One rank's objects for a training run, made from its options. */
#ifndef MGPU_TOOLS_TRAIN_JOB_H
#define MGPU_TOOLS_TRAIN_JOB_H

#include "tools/datafiles/load.h"
#include "tools/mgpu_train/checkpoint_note.h"
#include "tools/mgpu_train/file_network.h"
#include "tools/mgpu_train/reports.h"
#include "tools/mgpu_train/run_folder.h"
#include "tools/mgpu_train/start_point.h"
#include "tools/mgpu_train/validation_set.h"
#include "tools/ranks/world.h"

/* The test set goes first, with any validation set, as they are read less often. */
typedef enum streaming { STREAM_NOTHING, STREAM_TEST_SET, STREAM_BOTH } streaming;

typedef struct job {
    /* The caller's to set; the rest starts as zeros. */
    console *console;
    world *world;
    train_options options;

    mgpu_path program; /* this executable */
    run_folder folder;
    start_point start_point;
    file_network file_network;
    mgpu_device *device;
    const mgpu_device_info *device_info;
    mgpu_comm *comm; /* NULL for one rank alone */
    mgpu_data data;
    validation_set validation;
    data_digests digests;
    bool borrows_data; /* from rank 0's thread */
    bool is_binary;    /* its two classes are for the one output of the file's network */
    streaming streaming;
    int64_t footprint; /* the peak of its device memory, in bytes */
    mgpu_dataset *train_set, *test_set, *validation_set; /* the last is optional */
    mgpu_loss_kind loss;
    mgpu_model *model;
    mgpu_trainer *trainer;
    mgpu_events *events; /* NULL without an event log */
    int64_t last_step, decay_steps;
    json_t *devices;       /* each rank's */
    json_t *config, *note; /* for its record, and for its checkpoints */
    reports reports;
} job;

/* So that no rank of the job `j` goes on to a collective call that another will never make. */
#define TOGETHER(call) MGPU_TRY(world_agree(j->world, call))

#endif
