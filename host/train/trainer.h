/* A trainer, for the files that make it up. */
#ifndef MGPU_HOST_TRAIN_TRAINER_H
#define MGPU_HOST_TRAIN_TRAINER_H

#include <stdatomic.h>

#include "host/checkpoint/writer.h"
#include "host/train/group.h"
#include "host/train/hooks.h"

struct mgpu_trainer {
    mgpu_stepper stepper;
    mgpu_group group;
    mgpu_hooks hooks;
    mgpu_progress progress;
    mgpu_sizes sizes;
    mgpu_step_state seen; /* at the latest look */
    int64_t stride;       /* the most steps between looks */
    double started;
    bool running;
    bool group_stopped; /* the ranks have agreed to stop this run */
    bool adrift;        /* a run failed part-way, so the device's step and position need setting */
    atomic_bool stop;
    mgpu_prior_writes prior_writes; /* its event log, so that a resumed one has no gap */
    char *note;                     /* NULL: "" */
};

/* Makes `seen`, with its step and scores, the state that training goes on from. */
mgpu_status mgpu_trainer_go_to(mgpu_trainer *trainer, mgpu_step_state seen);

/* Readies the device for a run to `last_step`. Ranks do so together, and take rank 0's state. */
mgpu_status mgpu_trainer_line_up(mgpu_trainer *trainer, int64_t last_step);

#endif
