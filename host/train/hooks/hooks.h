/* When each hook is due. */
#ifndef MGPU_HOST_TRAIN_HOOKS_HOOKS_H
#define MGPU_HOST_TRAIN_HOOKS_HOOKS_H

#include "host/core/error.h"
#include "mgpu/trainer.h"

typedef struct mgpu_hook {
    mgpu_hook_fn call;
    void *user;
    mgpu_hook_options when;
    char name[32];          /* "" for none; `when.name` is not kept */
    int64_t called_at_step; /* in this run; -1 before its first call */
    double called_at_seconds;
    bool is_requested; /* it is to be called after the others of this step, even if it has been */
    bool saves;        /* it is one of the model folder's two */
} mgpu_hook;

typedef struct mgpu_hooks {
    mgpu_hook list[MGPU_MAX_HOOKS];
    int count;
} mgpu_hooks;

/* What has just happened. A run's last call has MGPU_STEPS_DONE and one of the last two. */
enum { MGPU_RUN_STARTED = 1, MGPU_STEPS_DONE = 2, MGPU_RUN_ENDED = 4, MGPU_RUN_STOPPED = 8 };

mgpu_status mgpu_hooks_add(mgpu_hooks *hooks, mgpu_hook_fn call, void *user,
                           const mgpu_hook_options *options);
void mgpu_hooks_release(mgpu_hooks *hooks);
void mgpu_hooks_start_run(mgpu_hooks *hooks);

/* The steps until a hook is next due by count, and the shortest of their intervals in seconds.
 * Neither result exceeds `most`. */
int64_t mgpu_hooks_steps_until_due(const mgpu_hooks *hooks, const mgpu_progress *progress,
                                   int64_t most);
double mgpu_hooks_shortest_interval(const mgpu_hooks *hooks, double most);

bool mgpu_hook_is_due(const mgpu_hook *hook, const mgpu_progress *progress, int events);
bool mgpu_hooks_any_due(const mgpu_hooks *hooks, const mgpu_progress *progress, int events);
mgpu_status mgpu_hook_call(mgpu_hook *hook, const mgpu_progress *progress, mgpu_scores scores);

#endif
