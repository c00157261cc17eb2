#include "mgpu/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "host/core/clock.h"
#include "host/core/error.h"

/* timeout(1) signals its child and then the child's whole group, which is one request. */
enum { SAME_INTERRUPT_MS = 50 };

static atomic_int caught;
static _Atomic int64_t first_interrupt_ms; /* 0 before it */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static bool installed[NSIG];
static struct sigaction earlier[NSIG];

static void on_signal(int number) {
    int none = 0;
    atomic_compare_exchange_strong(&caught, &none, number);
    if (number != SIGINT)
        return;
    const int64_t now = 1 + (int64_t)(1000 * mgpu_seconds());
    int64_t first = 0;
    if (!atomic_compare_exchange_strong(&first_interrupt_ms, &first, now) &&
        now - first > SAME_INTERRUPT_MS) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}

static bool can_catch(int number) {
    struct sigaction current;
    return number > 0 && number < NSIG && number != SIGKILL && number != SIGSTOP &&
           sigaction(number, NULL, &current) == 0;
}

static bool is_ignored(int number) {
    struct sigaction current;
    return sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_IGN;
}

mgpu_status mgpu_signals_catch(const int *signals, int count) {
    static const int usual[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGINT, SIGTERM, SIGXCPU, SIGHUP};
    MGPU_REQUIRE(count >= 0, "mgpu_signals_catch: count is negative (%d)", count);
    if (count == 0) {
        signals = usual;
        count = sizeof usual / sizeof *usual;
        count -= is_ignored(SIGHUP); /* as under nohup */
    }
    MGPU_REQUIRE_POINTER(signals);
    for (int i = 0; i < count; i++)
        MGPU_REQUIRE(can_catch(signals[i]), "%d is no signal that a process can catch", signals[i]);

    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < count; i++)
        if (!installed[signals[i]])
            installed[signals[i]] = sigaction(signals[i], &action, &earlier[signals[i]]) == 0;
    pthread_mutex_unlock(&mutex);
    return MGPU_OK;
}

int mgpu_signals_caught(void) {
    return atomic_load(&caught);
}

void mgpu_signals_release(void) {
    pthread_mutex_lock(&mutex);
    for (int number = 1; number < NSIG; number++) {
        if (installed[number])
            sigaction(number, &earlier[number], NULL);
        installed[number] = false;
    }
    atomic_store(&caught, 0);
    atomic_store(&first_interrupt_ms, 0);
    pthread_mutex_unlock(&mutex);
}
