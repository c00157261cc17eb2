/* A trainer, for the files that make it up. */
#ifndef MGPU_HOST_TRAIN_TRAINER_H
#define MGPU_HOST_TRAIN_TRAINER_H

#include <stdatomic.h>

#include "host/checkpoint/writer.h"
#include "host/train/data_parallel.h"
#include "host/train/divergence_check.h"
#include "host/train/grad_accumulator.h"
#include "host/train/hooks/hooks.h"

struct mgpu_trainer {
    mgpu_stepper stepper;
    mgpu_data_parallel parallel;
    mgpu_grad_accumulator accumulator; /* with no data set */
    mgpu_divergence_check divergence;  /* likewise */
    mgpu_source_fn source;             /* optional */
    mgpu_hooks hooks;
    mgpu_progress progress;
    mgpu_sizes sizes;
    mgpu_step_state host_state; /* the host's copy, as last read */
    int64_t stride;             /* the most steps between two such reads */
    double started;
    bool running;       /* within a call that may call the user's functions */
    bool in_calls;      /* a run that the caller's own steps make up has begun */
    bool ranks_stopped; /* the ranks have agreed to stop this run */
    bool state_stale;   /* the device may have moved on from `host_state` */
    atomic_bool stop;
    mgpu_prior_writes prior_writes;         /* its event log, so that a resumed one has no gap */
    struct mgpu_event_writer *event_writer; /* of that log; optional */
    struct mgpu_checkpoint_hook *checkpoint_hook; /* of its model folder; optional */
    char *note;                                   /* NULL: "" */
    int64_t folder_step;    /* the newest in its model folder; else at most 0 */
    char *accepted_changes; /* as in its options */
};

/* Makes `host_state`, with its step and scores, the state that training goes on from. */
mgpu_status mgpu_trainer_go_to(mgpu_trainer *trainer, mgpu_step_state host_state);

/* Readies the device for a run to `last_step`. Ranks do so together, and take rank 0's state. */
mgpu_status mgpu_trainer_sync_start(mgpu_trainer *trainer, int64_t last_step);

/* ---- What a run shares with the calls of mgpu/step.h ---- */

mgpu_status mgpu_trainer_start_run(mgpu_trainer *trainer, int64_t last_step);
void mgpu_trainer_note_step(mgpu_trainer *trainer, int64_t step); /* in its progress */
mgpu_status mgpu_trainer_call_hooks(mgpu_trainer *trainer, int events);
bool mgpu_trainer_is_asked_to_stop(const mgpu_trainer *trainer);

/* Gives a hook's scores as the host last read them, and starts them again. */
mgpu_status mgpu_trainer_take_scores(mgpu_trainer *trainer, int hook, mgpu_scores *scores);

/* Sets the message, for the step after that of `host_state`. */
mgpu_status mgpu_trainer_fail_diverged(const mgpu_trainer *trainer);

#endif
