#include "host/device/spares.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/device/placement.h"

enum { MOST_SPARES = 1024 };

typedef struct entry {
    struct entry *next;
    const void *original;
    const mgpu_copier *copier;
    void *copy;              /* NULL until it fits */
    int64_t bytes;           /* that it takes */
    int64_t too_little_room; /* the most with which it did not */
} entry;

/* On cache lines of its own, which processors fetch in pairs. */
struct mgpu_spare {
    _Alignas(128) pthread_mutex_t lock;
    mgpu_device *device; /* NULL until its first copy */
    entry *entries;
    entry *in_use;
    int64_t used_before; /* of its device, when that entry was taken */
};

typedef struct mgpu_spares {
    _Atomic int64_t bytes; /* of all their copies */
    mgpu_spare list[MOST_SPARES];
} mgpu_spares;

static mgpu_spares *spares_of(const mgpu_device *device) {
    return __atomic_load_n(&device->spares, __ATOMIC_SEQ_CST);
}

static mgpu_spares *add_spares(mgpu_device *device) {
    mgpu_spares *made = aligned_alloc(_Alignof(mgpu_spares), sizeof *made), *found = NULL;
    if (!made)
        return NULL;
    atomic_init(&made->bytes, 0);
    for (int i = 0; i < MOST_SPARES; i++)
        made->list[i] = (mgpu_spare){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (__atomic_compare_exchange_n(&device->spares, &found, made, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST))
        return made;
    free(made);
    return found;
}

/* The device and its spares each look at this after they have counted what they took. So if they
 * pass the cap together, at least one of them sees it. */
static int64_t room_on(const mgpu_device *device) {
    return device->arena.use.cap - __atomic_load_n(&device->arena.use.used, __ATOMIC_SEQ_CST) -
           atomic_load(&spares_of(device)->bytes);
}

/* ---- One spare, whose lock is held ---- */

static mgpu_device *open_like(const mgpu_device *device) {
    mgpu_device *d = calloc(1, sizeof *d);
    if (!d || mgpu_cpu_open_like(d, &device->info) != MGPU_OK) {
        free(d);
        return NULL;
    }
    d->logger = (mgpu_logger){mgpu_log_nowhere, NULL};
    d->predict_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    d->arena = (mgpu_arena){.device = d, .growth = MGPU_GROWTH_EXACT};
    return d;
}

static void destroy_copy(const mgpu_device *device, entry *e) {
    if (!e->copy)
        return;
    e->copier->destroy(e->copy);
    e->copy = NULL;
    atomic_fetch_sub(&spares_of(device)->bytes, e->bytes);
}

static void count_bytes(const mgpu_device *device, entry *e, int64_t more) {
    e->bytes += more;
    atomic_fetch_add(&spares_of(device)->bytes, more);
    if (room_on(device) < 0)
        destroy_copy(device, e);
}

static void make_copy(const mgpu_device *device, mgpu_spare *spare, entry *e) {
    const int64_t room = room_on(device);
    if (room <= e->too_little_room)
        return;
    if (!spare->device)
        spare->device = open_like(device);
    if (!spare->device)
        return;
    mgpu_memory_use *use = &spare->device->arena.use;
    const int64_t before = use->used;
    use->cap = before + room;
    if (e->copier->make(e->original, spare->device, &e->copy) != MGPU_OK) {
        e->too_little_room = room;
        return;
    }
    e->bytes = 0;
    count_bytes(device, e, use->used - before);
}

static entry *entry_on(const mgpu_device *device, mgpu_spare *spare, const void *original,
                       const mgpu_copier *copier) {
    entry *e = spare->entries;
    while (e && e->original != original)
        e = e->next;
    if (!e) {
        e = malloc(sizeof *e);
        if (!e)
            return NULL;
        *e = (entry){.next = spare->entries, .original = original, .copier = copier};
        spare->entries = e;
    }
    if (!e->copy)
        make_copy(device, spare, e);
    return e;
}

/* With NULL, of every original. */
static void forget_on(const mgpu_device *device, mgpu_spare *spare, const void *original) {
    for (entry **link = &spare->entries; *link;) {
        entry *e = *link;
        if (original && e->original != original) {
            link = &e->next;
            continue;
        }
        *link = e->next;
        destroy_copy(device, e);
        free(e);
    }
}

/* ---- All of them ---- */

/* A thread returns to the spare that is in its cache. Else it takes the first idle one, so that
 * there are about as many as there have been callers at once. */
static mgpu_spare *lock_idle(mgpu_spares *spares) {
    static _Thread_local int last;
    if (pthread_mutex_trylock(&spares->list[last].lock) == 0)
        return &spares->list[last];
    for (int i = 0; i < MOST_SPARES; i++)
        if (pthread_mutex_trylock(&spares->list[i].lock) == 0)
            return &spares->list[last = i];
    return NULL;
}

mgpu_spare *mgpu_spare_take(mgpu_device *device, const void *original, const mgpu_copier *copier,
                            void **copy) {
    /* A device that took its whole cap at once has left nothing. */
    if (device->info.gpu >= 0 || device->arena.growth == MGPU_GROWTH_FIXED)
        return NULL;
    mgpu_spares *spares = spares_of(device);
    if (!spares)
        spares = add_spares(device);
    mgpu_spare *spare = spares ? lock_idle(spares) : NULL;
    if (!spare)
        return NULL;
    spare->in_use = entry_on(device, spare, original, copier);
    if (!spare->in_use || !spare->in_use->copy) {
        pthread_mutex_unlock(&spare->lock);
        return NULL;
    }
    mgpu_memory_use *use = &spare->device->arena.use;
    spare->used_before = use->used;
    use->cap = use->used + mgpu_max(0, room_on(device));
    *copy = spare->in_use->copy;
    return spare;
}

void mgpu_spare_give_back(mgpu_device *device, mgpu_spare *spare) {
    if (spare->device->arena.use.used != spare->used_before)
        count_bytes(device, spare->in_use, spare->device->arena.use.used - spare->used_before);
    pthread_mutex_unlock(&spare->lock);
}

void mgpu_spares_forget(mgpu_device *device, const void *original) {
    mgpu_spares *spares = spares_of(device);
    for (int i = 0; spares && i < MOST_SPARES; i++) {
        pthread_mutex_lock(&spares->list[i].lock);
        forget_on(device, &spares->list[i], original);
        pthread_mutex_unlock(&spares->list[i].lock);
    }
}

void mgpu_spares_keep_under_cap(mgpu_device *device) {
    if (spares_of(device) && room_on(device) < 0)
        mgpu_spares_forget(device, NULL);
}

void mgpu_spares_close(mgpu_device *device) {
    mgpu_spares_forget(device, NULL);
    for (int i = 0; device->spares && i < MOST_SPARES; i++)
        mgpu_device_destroy(device->spares->list[i].device);
    free(device->spares);
}
