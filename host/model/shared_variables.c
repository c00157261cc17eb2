#include "host/model/shared_variables.h"

#include <string.h>

#include "host/network/compare.h"

/* Members may be on any devices, and be made and destroyed by any threads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char *slash_after(const char *scope) {
    return *scope ? "/" : "";
}

static mgpu_model *namesake(mgpu_model *first, const mgpu_network *n) {
    mgpu_model *m = first;
    while (strcmp(m->network.scope, n->scope) != 0 || strcmp(m->network.name, n->name) != 0)
        if ((m = m->family.next) == first)
            return NULL;
    return m;
}

mgpu_status mgpu_family_join(mgpu_model *model, mgpu_model *beside) {
    if (!beside)
        return MGPU_OK;
    const mgpu_network *n = &model->network;
    pthread_mutex_lock(&lock);
    const bool is_new = !namesake(beside->owner, n);
    if (is_new) {
        model->family.next = beside->owner->family.next;
        beside->owner->family.next = model;
    }
    pthread_mutex_unlock(&lock);
    MGPU_REQUIRE(is_new,
                 "the variables of '%s%s%s' exist already; set `reuse` to share them, or give "
                 "another scope or name",
                 n->scope, slash_after(n->scope), n->name);
    return MGPU_OK;
}

mgpu_status mgpu_family_find(mgpu_model *beside, const mgpu_network *n, mgpu_model **found) {
    pthread_mutex_lock(&lock);
    *found = beside ? namesake(beside->owner, n) : NULL;
    pthread_mutex_unlock(&lock);
    if (!*found)
        return MGPU_FAIL(MGPU_ERROR_NOT_FOUND,
                         "there are no variables of '%s%s%s' to reuse; make them first, and give a "
                         "model of their family as `beside`",
                         n->scope, slash_after(n->scope), n->name);
    mgpu_difference d;
    MGPU_REQUIRE(
        !mgpu_networks_differ(&(*found)->network, n, true, &d),
        "'%s%s%s' cannot be reused with other widths, activations or dropout: its layer %d "
        "is '%s', not '%s'",
        n->scope, slash_after(n->scope), n->name, d.node, d.texts[0], d.texts[1]);
    return MGPU_OK;
}

int mgpu_family_retain(mgpu_model *owner) {
    pthread_mutex_lock(&lock);
    owner->family.users++;
    const int number = ++owner->family.instances;
    pthread_mutex_unlock(&lock);
    return number;
}

bool mgpu_family_release(mgpu_model *owner) {
    pthread_mutex_lock(&lock);
    const bool is_last = --owner->family.users == 0;
    if (is_last) {
        mgpu_model *before = owner;
        while (before->family.next != owner)
            before = before->family.next;
        before->family.next = owner->family.next;
    }
    pthread_mutex_unlock(&lock);
    return is_last;
}
