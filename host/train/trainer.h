/* A trainer, for the files that make it up. */
#ifndef MGPU_HOST_TRAIN_TRAINER_H
#define MGPU_HOST_TRAIN_TRAINER_H

#include "host/summary/events.h"
#include "host/train/divergence_check.h"
#include "host/train/grad_accumulator.h"
#include "host/train/hooks/hooks.h"
#include "host/train/kept_list.h"
#include "host/train/replay_buffer.h"
#include "host/train/validator.h"

/* A run is one mgpu_trainer_run, or the calls of mgpu/step.h up to mgpu_trainer_finish. */
typedef enum mgpu_trainer_phase {
    MGPU_IDLE,
    MGPU_IN_RUN,       /* in mgpu_trainer_run, or starting or ending a run of the other kind */
    MGPU_STOPPING,     /* in mgpu_trainer_run, which the ranks have agreed to stop */
    MGPU_IN_USER_CALL, /* in a call of mgpu/step.h */
    MGPU_BETWEEN_USER_CALLS
} mgpu_trainer_phase;

struct mgpu_trainer {
    mgpu_trainer_phase phase;
    mgpu_stepper stepper;
    mgpu_grad_accumulator accumulator; /* with no data set */
    mgpu_divergence_check divergence;  /* likewise */
    mgpu_replay replay;                /* likewise, and optional */
    mgpu_kept_arrays kept;             /* likewise */
    mgpu_source_fn source;             /* optional */
    mgpu_hooks hooks;
    bool calls_hooks, runs_to_last_step; /* at this moment; the second in mgpu_trainer_run */
    mgpu_validator validator;
    mgpu_progress progress;
    mgpu_sizes sizes;
    mgpu_step_state host_state; /* the host's copy, as last read */
    bool state_stale;           /* the device may have moved on from that */
    bool is_captured;           /* its latest call that adds to a step went into a caller's graph */
    bool has_captured_step;     /* so the device may move on at any time, at the rate it had then */
    int64_t stride;             /* the most steps between two reads */
    double started;
    mgpu_events *events;                          /* of its summaries; optional */
    struct mgpu_checkpoint_hook *checkpoint_hook; /* of its model folder; optional */
    char *note;                                   /* NULL: "" */
    int64_t folder_step;    /* the newest in its model folder; else at most 0 */
    char *accepted_changes; /* as in its options */
};

/* Whether it is within a call that may call the user's functions, which must not re-enter it. */
static inline bool mgpu_trainer_is_busy(const mgpu_trainer *trainer) {
    return trainer->phase != MGPU_IDLE && trainer->phase != MGPU_BETWEEN_USER_CALLS;
}

/* What must be on disk before a checkpoint is, so that a resumed run's log has no gap. Or NULL. */
static inline mgpu_write_queue *mgpu_trainer_prior_writes(const mgpu_trainer *trainer) {
    return trainer->events ? &trainer->events->writer.queue : NULL;
}

/* Makes `host_state`, with its step and scores, the state that training goes on from. */
mgpu_status mgpu_trainer_go_to(mgpu_trainer *trainer, mgpu_step_state host_state);

/* Readies the device for a run to `last_step`. Ranks do so together, and take rank 0's state. */
mgpu_status mgpu_trainer_sync_start(mgpu_trainer *trainer, int64_t last_step);

/* ---- What a run shares with the calls of mgpu/step.h ---- */

/* They bracket a call that makes it busy. `leave` passes `status` on. */
void mgpu_trainer_enter(mgpu_trainer *trainer);
mgpu_status mgpu_trainer_leave(mgpu_trainer *trainer, mgpu_status status);

mgpu_status mgpu_trainer_start_run(mgpu_trainer *trainer, int64_t last_step);
void mgpu_trainer_end_user_run(mgpu_trainer *trainer);            /* if one is open */
void mgpu_trainer_note_step(mgpu_trainer *trainer, int64_t step); /* in its progress */
mgpu_status mgpu_trainer_call_hooks(mgpu_trainer *trainer, int events);

/* Takes up a new state of its validator. If that is out of patience, mgpu_trainer_run ends here. */
void mgpu_trainer_follow_validator(mgpu_trainer *trainer);

/* Gives a hook's scores as the host last read them, and starts them again. */
mgpu_status mgpu_trainer_take_scores(mgpu_trainer *trainer, int hook, mgpu_scores *scores);

/* Sets the message, for the step after that of the state. */
mgpu_status mgpu_trainer_fail_diverged(const mgpu_step_state *halted);

#endif
