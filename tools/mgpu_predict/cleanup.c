#include "tools/mgpu_predict/cleanup.h"

#include <signal.h>
#include <unistd.h>

#include "host/core/files.h"

static mgpu_path unfinished;
static struct sigaction earlier[NSIG];

static void on_signal(int number, siginfo_t *info, void *context) {
    unlink(unfinished.text);
    if (earlier[number].sa_flags & SA_SIGINFO) { /* as for a mapped input that was cut short */
        earlier[number].sa_sigaction(number, info, context);
        return;
    }
    sigaction(number, &earlier[number], NULL);
    raise(number);
}

void cleanup_on_signals(const char *path) {
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGXCPU, SIGBUS};
    snprintf(unfinished.text, sizeof unfinished.text, "%s", path);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction *before = &earlier[fatal[i]];
        /* One that nohup has set aside ends nothing, and neither need one that a library takes. */
        if (sigaction(fatal[i], NULL, before) == 0 &&
            (before->sa_handler == SIG_DFL || fatal[i] == SIGBUS))
            sigaction(fatal[i], &action, NULL);
    }
}
