#include "host/train/kept_arrays.h"

#include <inttypes.h>

#include "host/core/buffer.h"
#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/core/text.h"
#include "host/train/user_steps.h"

/* With this ending, no reader takes an array that is called "w" or "bias" for a weight. */
#define START "arrays/"
#define END "/data"

enum { MOST_NAME_BYTES = 63, MOST_ARRAYS = 1024 };

const char *mgpu_kept_kind_name(mgpu_kept_kind kind) {
    return kind == MGPU_KEPT_CALLERS ? "arrays" : "replay";
}

bool mgpu_kept_has(const mgpu_kept_arrays *kept, mgpu_kept_kind kind) {
    for (int64_t i = 0; i < kept->count; i++)
        if (kept->list[i].kind == kind)
            return true;
    return false;
}

int64_t mgpu_kept_bytes(const mgpu_kept_arrays *kept) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < kept->count; i++)
        bytes = mgpu_size_add(bytes, mgpu_array_bytes(&kept->list[i].array));
    return bytes;
}

static mgpu_kept_array *find(const mgpu_kept_arrays *kept, const char *tensor) {
    for (int64_t i = 0; i < kept->count; i++)
        if (strcmp(kept->list[i].tensor, tensor) == 0)
            return &kept->list[i];
    return NULL;
}

/* ---- Adding ---- */

mgpu_status mgpu_kept_check_trainer(const mgpu_trainer *t, const char *what) {
    MGPU_REQUIRE(!t->source, "%s needs a loop of your own steps, and the trainer has a source",
                 what);
    MGPU_REQUIRE(!t->checkpoint_hook,
                 "%s must come before mgpu_trainer_use_folder, which restores it", what);
    return MGPU_OK;
}

mgpu_status mgpu_kept_add(mgpu_kept_arrays *kept, const mgpu_kept_array *array) {
    MGPU_REQUIRE(kept->count < MOST_ARRAYS, "a trainer keeps at most %d arrays; join some",
                 MOST_ARRAYS);
    mgpu_kept_array *list = mgpu_list_grow(kept->list, kept->count, sizeof *list);
    if (!list)
        return MGPU_OUT_OF_MEMORY("the kept arrays");
    kept->list = list;
    list[kept->count++] = *array;
    return MGPU_OK;
}

static mgpu_status check_array(const char *name, const void *data, mgpu_dtype type, int64_t count) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    const size_t length = strspn(name, allowed);
    MGPU_REQUIRE(length > 0 && length <= MOST_NAME_BYTES && name[length] == '\0',
                 "the array's name '%.80s' must be 1 to %d letters, digits or characters of _.-",
                 name, MOST_NAME_BYTES);
    MGPU_REQUIRE((unsigned)type <= MGPU_F64, "the array %s has the unknown type %d", name,
                 (int)type);
    MGPU_TRY(mgpu_count_check("count", count));
    MGPU_REQUIRE(data || count == 0, "the data of the array %s is NULL", name);
    return MGPU_OK;
}

mgpu_status mgpu_trainer_keep_array(mgpu_trainer *trainer, const char *name, void *data,
                                    mgpu_dtype type, int64_t count) {
    static const mgpu_element elements[] = {[MGPU_F32] = MGPU_ELEMENT_F32,
                                            [MGPU_U8] = MGPU_ELEMENT_U8,
                                            [MGPU_I32] = MGPU_ELEMENT_I32,
                                            [MGPU_BF16] = MGPU_ELEMENT_BF16,
                                            [MGPU_F64] = MGPU_ELEMENT_F64};
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_REQUIRE_POINTER(name);
    MGPU_TRY(check_array(name, data, type, count));
    mgpu_kept_array kept = {
        .array = {.type = elements[type], .rank = 1, .shape = {count}, .data = data}};
    snprintf(kept.tensor, sizeof kept.tensor, START "%s" END, name);
    mgpu_kept_array *known = find(&trainer->kept, kept.tensor);
    if (known) {
        *known = kept;
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_kept_check_trainer(trainer, "a new kept array"));
    return mgpu_kept_add(&trainer->kept, &kept);
}

/* ---- Saving ---- */

mgpu_status mgpu_kept_save(const mgpu_trainer *t, mgpu_tensors *contents) {
    for (int64_t i = 0; i < t->kept.count; i++) {
        const mgpu_kept_array *k = &t->kept.list[i];
        void *copy;
        MGPU_TRY(mgpu_tensors_add(contents, k->tensor, &k->array, &copy));
        MGPU_TRY(
            mgpu_device_copy(t->stepper.device, copy, k->array.data, mgpu_array_bytes(&k->array)));
    }
    return MGPU_OK;
}

/* ---- Restoring ---- */

static bool is_of_kind(const char *tensor, mgpu_kept_kind kind) {
    if (kind == MGPU_KEPT_REPLAY)
        return strcmp(tensor, MGPU_REPLAY_SEEN) == 0;
    return mgpu_starts_with(tensor, START) && mgpu_ends_with(tensor, END);
}

bool mgpu_kept_is_in(const mgpu_tensors *contents, mgpu_kept_kind kind) {
    for (int64_t i = 0; i < contents->count; i++)
        if (is_of_kind(contents->tensors[i].name, kind))
            return true;
    return false;
}

mgpu_status mgpu_kept_differs(const mgpu_trainer *t, mgpu_kept_kind kind) {
    const char *name = mgpu_kept_kind_name(kind);
    MGPU_REQUIRE(mgpu_is_one_of(mgpu_text_of(name), t->accepted_changes),
                 "%s. Make them the same, before loading or using the folder, or add \"%s\" to the "
                 "trainer's accept_changes to go on without %s",
                 mgpu_last_error(), name, kind == MGPU_KEPT_REPLAY ? "its rows" : "its values");
    return MGPU_OK;
}

/* NULL unless the contents have it, with its type and size. */
static const mgpu_array *counterpart(const mgpu_kept_array *k, const mgpu_tensors *contents) {
    const mgpu_array *found = mgpu_tensors_find(contents, k->tensor);
    return found && found->type == k->array.type && mgpu_array_count(found) == k->array.shape[0]
               ? found
               : NULL;
}

static mgpu_status check_ours(const mgpu_trainer *t, const mgpu_kept_array *k,
                              const mgpu_tensors *contents, const char *path) {
    if (counterpart(k, contents))
        return MGPU_OK;
    const mgpu_array *found = mgpu_tensors_find(contents, k->tensor);
    if (found)
        mgpu_set_error("%s is %s %s in %s, but %s %s here", k->tensor,
                       mgpu_element_name(found->type), mgpu_array_shape_text(found).text, path,
                       mgpu_element_name(k->array.type), mgpu_array_shape_text(&k->array).text);
    else
        mgpu_set_error("the trainer keeps %s, but %s does not", k->tensor, path);
    return mgpu_kept_differs(t, k->kind);
}

/* Going on without one would lose it, as later checkpoints take this one's place. */
static mgpu_status check_theirs(const mgpu_trainer *t, const char *tensor, const char *path) {
    for (mgpu_kept_kind kind = 0; kind < MGPU_KEPT_KINDS; kind++) {
        if (!is_of_kind(tensor, kind) || find(&t->kept, tensor))
            continue;
        mgpu_set_error("%s keeps %s, but the trainer does not", path,
                       kind == MGPU_KEPT_REPLAY ? "a replay buffer" : tensor);
        return mgpu_kept_differs(t, kind);
    }
    return MGPU_OK;
}

mgpu_status mgpu_kept_check(const mgpu_trainer *t, const mgpu_tensors *contents, const char *path) {
    for (int64_t i = 0; i < t->kept.count; i++)
        MGPU_TRY(check_ours(t, &t->kept.list[i], contents, path));
    for (int64_t i = 0; i < contents->count; i++)
        MGPU_TRY(check_theirs(t, contents->tensors[i].name, path));
    return MGPU_OK;
}

static bool has_whole_replay(const mgpu_kept_arrays *kept, const mgpu_tensors *contents) {
    for (int64_t i = 0; i < kept->count; i++)
        if (kept->list[i].kind == MGPU_KEPT_REPLAY && !counterpart(&kept->list[i], contents))
            return false;
    return true;
}

mgpu_status mgpu_kept_restore(const mgpu_trainer *t, const mgpu_tensors *contents) {
    mgpu_device *device = t->stepper.device;
    const bool empties_replay = !has_whole_replay(&t->kept, contents);
    for (int64_t i = 0; i < t->kept.count; i++) {
        const mgpu_kept_array *k = &t->kept.list[i];
        const mgpu_array *found = counterpart(k, contents);
        const int64_t bytes = mgpu_array_bytes(&k->array);
        if (k->kind == MGPU_KEPT_REPLAY && empties_replay)
            MGPU_TRY(device->backend->clear(device, k->array.data, bytes));
        else if (found)
            MGPU_TRY(mgpu_device_copy(device, k->array.data, found->data, bytes));
    }
    return MGPU_OK;
}
