#include "host/train/hooks/hooks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "host/core/options.h"
#include "host/core/sizes.h"

static const mgpu_hook_options defaults = {
    .size = sizeof defaults, .at_end = true, .at_stop = true};

void mgpu_hook_options_init(mgpu_hook_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status take_name(const mgpu_hooks *hooks, mgpu_hook *hook) {
    const char *name = hook->when.name ? hook->when.name : "";
    hook->when.name = NULL;
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/ ";
    MGPU_REQUIRE(
        snprintf(hook->name, sizeof hook->name, "%s", name) < (int)sizeof hook->name &&
            name[strspn(name, allowed)] == '\0',
        "the hook's name '%.60s' must be at most %zu letters, digits, spaces or characters of _.-/",
        name, sizeof hook->name - 1);
    for (int i = 0; *name && i < hooks->count; i++)
        MGPU_REQUIRE(strcmp(hooks->list[i].name, name) != 0, "a hook is named '%s' already", name);
    return MGPU_OK;
}

mgpu_status mgpu_hooks_add(mgpu_hooks *hooks, mgpu_hook_fn call, void *user,
                           const mgpu_hook_options *options) {
    mgpu_hook_options when = defaults;
    MGPU_TRY(mgpu_options_read(&when, options, "mgpu_hook_options"));
    MGPU_REQUIRE(when.every_steps >= 0 && when.every_epochs >= 0 && when.every_seconds >= 0,
                 "a hook's every_steps (%" PRId64 "), every_epochs (%" PRId64
                 ") and every_seconds (%g) must not be negative; 0 is off",
                 when.every_steps, when.every_epochs, when.every_seconds);
    MGPU_REQUIRE(hooks->count < MGPU_MAX_HOOKS, "a trainer has at most %d hooks", MGPU_MAX_HOOKS);
    mgpu_hook hook = {.call = call, .user = user, .when = when};
    MGPU_TRY(take_name(hooks, &hook));
    hooks->list[hooks->count++] = hook;
    return MGPU_OK;
}

void mgpu_hooks_release(mgpu_hooks *hooks) {
    while (hooks->count > 0) {
        const mgpu_hook *hook = &hooks->list[--hooks->count];
        if (hook->when.release)
            hook->when.release(hook->user);
    }
}

void mgpu_hooks_start_run(mgpu_hooks *hooks) {
    for (int i = 0; i < hooks->count; i++) {
        hooks->list[i].called_at_step = -1;
        hooks->list[i].called_at_seconds = 0;
    }
}

/* From 1 to `interval`, or INT64_MAX if the interval is off. */
static int64_t until_multiple(int64_t step, int64_t interval) {
    return interval > 0 ? interval - step % interval : INT64_MAX;
}

static int64_t steps_until_due(const mgpu_hook *hook, int64_t step, int64_t steps_per_epoch) {
    return mgpu_min(until_multiple(step, hook->when.every_steps),
                    until_multiple(step, mgpu_size_mul(hook->when.every_epochs, steps_per_epoch)));
}

int64_t mgpu_hooks_steps_until_due(const mgpu_hooks *hooks, const mgpu_progress *progress,
                                   int64_t most) {
    for (int i = 0; i < hooks->count; i++)
        most = mgpu_min(
            most, steps_until_due(&hooks->list[i], progress->step, progress->steps_per_epoch));
    return most;
}

double mgpu_hooks_shortest_interval(const mgpu_hooks *hooks, double most) {
    for (int i = 0; i < hooks->count; i++) {
        const double interval = hooks->list[i].when.every_seconds;
        if (interval > 0 && interval < most)
            most = interval;
    }
    return most;
}

bool mgpu_hook_is_due(const mgpu_hook *hook, const mgpu_progress *progress, int events) {
    const mgpu_hook_options *when = &hook->when;
    if (hook->called_at_step == progress->step)
        return false;
    if ((events & MGPU_RUN_STARTED && when->at_start) ||
        (events & MGPU_RUN_ENDED && when->at_end) || (events & MGPU_RUN_STOPPED && when->at_stop))
        return true;
    if (!(events & MGPU_STEPS_DONE))
        return false;
    return steps_until_due(hook, progress->step - 1, progress->steps_per_epoch) == 1 ||
           (when->every_seconds > 0 &&
            progress->seconds - hook->called_at_seconds >= when->every_seconds);
}

bool mgpu_hooks_any_due(const mgpu_hooks *hooks, const mgpu_progress *progress, int events) {
    for (int i = 0; i < hooks->count; i++)
        if (mgpu_hook_is_due(&hooks->list[i], progress, events))
            return true;
    return false;
}

mgpu_status mgpu_hook_call(mgpu_hook *hook, const mgpu_progress *progress, mgpu_scores scores) {
    hook->is_requested = false;
    hook->called_at_step = progress->step;
    hook->called_at_seconds = progress->seconds;
    const mgpu_status status = hook->call(hook->user, progress, &scores);
    /* Any other failure comes from a call that the hook made, which has left its own message. */
    if (status == MGPU_ERROR_CALLBACK)
        return MGPU_FAIL(status, "a hook ended the run at step %" PRId64, progress->step);
    return status;
}
