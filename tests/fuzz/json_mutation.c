#include "tests/fuzz/json_mutation.h"

#include <stdlib.h>

#include "host/formats/json.h"

enum { MAX_STRING_BYTES = 600 };

static size_t draw(unsigned *seed, size_t count) {
    return (size_t)rand_r(seed) % count;
}

/* NULL if the result is not UTF-8. */
static json_t *mutated_string(const char *text) {
    uint8_t bytes[MAX_STRING_BYTES + 1];
    const size_t length = strnlen(text, MAX_STRING_BYTES);
    memcpy(bytes, text, length);
    bytes[LLVMFuzzerMutate(bytes, length, MAX_STRING_BYTES)] = 0;
    return json_string((const char *)bytes);
}

static json_t *other_scalar(const json_t *old, unsigned *seed) {
    static const char *const odd[] = {"null", "true", "false",  "[]",    "{}",  "\"\"",
                                      "-1",   "0.5",  "1e-300", "1e300", "[1]", "-0.0"};
    if (draw(seed, 4) == 0 || !(json_is_string(old) || json_is_number(old)))
        return json_loads(odd[draw(seed, sizeof odd / sizeof *odd)], JSON_DECODE_ANY, NULL);
    if (json_is_string(old))
        return mutated_string(json_string_value(old));
    if (draw(seed, 2))
        return json_integer((json_int_t)draw(seed, 9));
    return json_integer((json_int_t)(((uint64_t)1 << draw(seed, 64)) - draw(seed, 2)));
}

static json_t *mutated(json_t *value, unsigned *seed);

static void mutate_list(json_t *list, unsigned *seed) {
    const size_t at = draw(seed, json_array_size(list)), choice = draw(seed, 8);
    json_t *item = json_array_get(list, at);
    if (choice == 0)
        json_array_remove(list, at);
    else if (choice == 1)
        json_array_append_new(list, json_deep_copy(item));
    else
        json_array_set_new(list, at, mutated(item, seed));
}

static void mutate_object(json_t *object, unsigned *seed) {
    void *member = json_object_iter(object);
    for (size_t skipped = draw(seed, json_object_size(object)); skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    json_t *value = json_object_iter_value(member);
    const size_t choice = draw(seed, 8);
    if (choice > 2) {
        json_object_iter_set_new(object, member, mutated(value, seed));
        return;
    }
    if (choice > 0) { /* a copy under another name */
        json_t *name = mutated_string(json_object_iter_key(member));
        json_object_set_new(object, json_string_value(name), json_deep_copy(value));
        json_decref(name);
    }
    if (choice < 2)
        json_object_del(object, json_object_iter_key(member));
}

/* A new reference, or NULL. */
static json_t *mutated(json_t *value, unsigned *seed) {
    if (json_array_size(value) + json_object_size(value) == 0 || draw(seed, 32) == 0)
        return other_scalar(value, seed);
    if (json_is_array(value))
        mutate_list(value, seed);
    else
        mutate_object(value, seed);
    return json_incref(value);
}

size_t mutate_json_input(uint8_t *data, size_t size, size_t room, unsigned seed) {
    if (size == 0 || draw(&seed, 4) == 0)
        return LLVMFuzzerMutate(data, size, room);
    const mgpu_text old = input_part(&(input){.rest = {(const char *)data + 1, size - 1}});
    json_t *before = json_loadb(old.start, old.length, 0, NULL);
    json_t *after = before ? mutated(before, &seed) : NULL;
    char *text = json_dumps(after, JSON_COMPACT);
    json_decref(before);
    json_decref(after);
    const size_t length = text ? strlen(text) : room, rest = size - 1 - old.length;
    const bool fits = 1 + length + rest <= room;
    if (text && fits) {
        memmove(data + 1 + length, data + 1 + old.length, rest);
        memcpy(data + 1, text, length); // NOLINT(bugprone-not-null-terminated-result)
    }
    free(text);
    return fits ? 1 + length + rest : LLVMFuzzerMutate(data, size, room);
}
