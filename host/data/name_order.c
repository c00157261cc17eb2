#include "host/data/name_order.h"

#include <stdlib.h>

#include "host/core/error.h"
#include "host/formats/column_name.h"

enum { UNPAIRED = -1 };

typedef struct pairing {
    const json_t *theirs, *ours;
    int64_t count, *order;
    bool *taken; /* by their places */
} pairing;

/* From malloc. */
static char *key_at(const json_t *names, int64_t place, bool loosely) {
    const char *name = mgpu_name_at(names, place) ? mgpu_name_at(names, place) : "";
    return strdup(loosely ? mgpu_column_key_of(mgpu_text_of(name)).text : name);
}

static void pair(const pairing *p, int64_t ours, int64_t theirs) {
    p->order[ours] = theirs;
    p->taken[theirs] = true;
}

/* From each key to its place, or to UNPAIRED if it recurs. NULL when out of memory. */
static json_t *index_names(const json_t *names, bool loosely) {
    json_t *index = json_object();
    for (int64_t i = 0; index && i < mgpu_list_length(names); i++) {
        char *key = key_at(names, i, loosely);
        if (!key || json_object_set_new_nocheck(
                        index, key, json_integer(json_object_get(index, key) ? UNPAIRED : i))) {
            json_decref(index);
            index = NULL;
        }
        free(key);
    }
    return index;
}

static bool pair_by_key(const pairing *p, bool loosely) {
    json_t *theirs = index_names(p->theirs, loosely), *ours = index_names(p->ours, loosely), *place;
    const char *key;
    json_object_foreach(ours, key, place) {
        const json_t *partner = json_object_get(theirs, key);
        const int64_t i = json_integer_value(place), j = json_integer_value(partner);
        if (partner && i >= 0 && j >= 0 && p->order[i] == UNPAIRED && !p->taken[j])
            pair(p, i, j);
    }
    const bool indexed = theirs && ours;
    json_decref(ours);
    json_decref(theirs);
    return indexed;
}

static bool pair_names(const pairing *p, bool are_columns) {
    for (int64_t i = 0; i < p->count; i++) {
        p->order[i] = UNPAIRED;
        if (json_equal(json_array_get(p->theirs, (size_t)i), json_array_get(p->ours, (size_t)i)))
            pair(p, i, i);
    }
    return pair_by_key(p, false) && (!are_columns || pair_by_key(p, true));
}

static void pair_the_rest(const pairing *p, mgpu_name_order *o) {
    for (int64_t i = 0, next = 0; i < p->count; i++) {
        if (p->order[i] == UNPAIRED) {
            while (next < p->count - 1 && p->taken[next])
                next++;
            pair(p, i, next);
            o->first_unmatched = o->unmatched++ == 0 ? i : o->first_unmatched;
        }
        if (p->order[i] != i && o->first_moved < 0)
            o->first_moved = i;
    }
}

mgpu_status mgpu_name_order_find(const json_t *theirs, const json_t *ours, bool are_columns,
                                 mgpu_name_order *o) {
    const int64_t count = mgpu_list_length(ours);
    const pairing p = {theirs, ours, count, calloc((size_t)count + 1, sizeof *p.order),
                       calloc((size_t)count + 1, sizeof *p.taken)};
    const bool paired = p.order && p.taken && pair_names(&p, are_columns);
    *o = (mgpu_name_order){count, paired ? p.order : NULL, 0, -1, -1};
    if (paired)
        pair_the_rest(&p, o);
    else
        free(p.order);
    free(p.taken);
    return paired ? MGPU_OK : MGPU_OUT_OF_MEMORY("the names of the columns");
}
