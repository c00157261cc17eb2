/* A pickle is a program for a stack machine. This one keeps of each object only what finding the
 * keys needs, and calls nothing. */
#include "host/formats/pickle.h"

#include <stdint.h>

#include "host/core/limits.h"

/* Python's names for them, in its module `pickletools`. */
enum {
    PROTO = 0x80,
    FRAME = 0x95,
    STOP = '.',
    MARK = '(',
    EMPTY_DICT = '}',
    SETITEM = 's',
    SETITEMS = 'u',
    EMPTY_TUPLE = ')',
    TUPLE = 't',
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    EMPTY_SET = 0x8F,
    ADDITEMS = 0x90,
    SHORT_BINUNICODE = 0x8C,
    BINUNICODE = 'X',
    SHORT_BINSTRING = 'U',
    BINSTRING = 'T',
    SHORT_BINBYTES = 'C',
    BINBYTES = 'B',
    BININT1 = 'K',
    BININT2 = 'M',
    BININT = 'J',
    LONG1 = 0x8A,
    BINFLOAT = 'G',
    NONE = 'N',
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    MEMOIZE = 0x94,
    BINGET = 'h',
    LONG_BINGET = 'j',
    GLOBAL = 'c',
    STACK_GLOBAL = 0x93,
    REDUCE = 'R'
};

enum { CONTAINERS = 16 }; /* places in the memo for the dictionary itself, and its classes */

typedef enum kind {
    UNSET, /* a place in the memo */
    OTHER,
    A_MARK,
    STRING,
    DICTIONARY,
    DICTIONARY_CLASS,
    VALUE_CLASS,        /* such as `int`, for a defaultdict's missing values */
    NO_ARGUMENTS,       /* a tuple that gives such a class no items */
    DICTIONARY_ARGUMENT /* a tuple of one dictionary */
} kind;

typedef struct object {
    kind kind;
    mgpu_text text;    /* of a string */
    size_t dictionary; /* its number */
} object;

typedef struct insertion {
    size_t dictionary;
    object key;
} insertion;

typedef struct machine {
    const char *path;
    mgpu_text pickle;
    size_t at, dictionaries;
    mgpu_buffer stack, memo; /* of objects */
    mgpu_buffer insertions;
} machine;

#define REMEDY "save a plain dict with pickle.dump(d, file, protocol=4), or give a word a line"

static mgpu_status damaged(const machine *m) {
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s is damaged or cut short at byte %zu; " REMEDY, m->path,
                     m->at);
}

static mgpu_status too_many(const machine *m, int most, const char *what) {
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s has more than the %d %s that a pickle may have", m->path,
                     most, what);
}

/* ---- Operands ---- */

static mgpu_status read_bytes(machine *m, uint64_t count, mgpu_text *bytes) {
    if (count > m->pickle.length - m->at)
        return damaged(m);
    *bytes = (mgpu_text){m->pickle.start + m->at, count};
    m->at += count;
    return MGPU_OK;
}

static mgpu_status read_number(machine *m, size_t width, uint64_t *number) {
    mgpu_text bytes;
    MGPU_TRY(read_bytes(m, width, &bytes));
    for (*number = 0; width > 0; width--)
        *number = *number << 8 | (unsigned char)bytes.start[width - 1];
    return MGPU_OK;
}

static mgpu_status read_line(machine *m, mgpu_text *line) {
    const char *start = m->pickle.start + m->at;
    const char *end = memchr(start, '\n', m->pickle.length - m->at);
    if (!end)
        return damaged(m);
    *line = (mgpu_text){start, (size_t)(end - start)};
    m->at += line->length + 1;
    return MGPU_OK;
}

/* ---- The stack ---- */

static size_t count_of(const mgpu_buffer *objects) {
    return objects->bytes / sizeof(object);
}

static object *objects_in(const mgpu_buffer *objects) {
    return (object *)objects->data;
}

static mgpu_status push(machine *m, object o) {
    if (count_of(&m->stack) == MGPU_MAX_PICKLE_DEPTH)
        return too_many(m, MGPU_MAX_PICKLE_DEPTH, "objects on the stack");
    mgpu_buffer_add(&m->stack, &o, sizeof o);
    return m->stack.failed ? MGPU_OUT_OF_MEMORY(m->path) : MGPU_OK;
}

/* `taken` is the lowest of them, and is valid until the next push. */
static mgpu_status pop(machine *m, size_t count, const object **taken) {
    if (count > count_of(&m->stack) || !m->stack.data)
        return damaged(m);
    m->stack.bytes -= count * sizeof(object);
    *taken = objects_in(&m->stack) + count_of(&m->stack);
    return MGPU_OK;
}

/* Takes the mark too, but does not count it. */
static mgpu_status pop_to_mark(machine *m, size_t *count, const object **taken) {
    const size_t depth = count_of(&m->stack);
    *count = 0;
    while (*count < depth && objects_in(&m->stack)[depth - 1 - *count].kind != A_MARK)
        ++*count;
    MGPU_TRY(pop(m, *count + 1, taken));
    ++*taken;
    return MGPU_OK;
}

static mgpu_status peek(const machine *m, object *top) {
    if (count_of(&m->stack) == 0)
        return damaged(m);
    *top = objects_in(&m->stack)[count_of(&m->stack) - 1];
    return MGPU_OK;
}

/* ---- Instructions ---- */

static mgpu_status push_fixed(machine *m, size_t bytes) {
    mgpu_text ignored;
    MGPU_TRY(read_bytes(m, bytes, &ignored));
    return push(m, (object){.kind = OTHER});
}

/* Its length comes first, in `width` bytes. */
static mgpu_status push_counted(machine *m, size_t width, kind what) {
    uint64_t length;
    object o = {.kind = what};
    MGPU_TRY(read_number(m, width, &length));
    MGPU_TRY(read_bytes(m, length, &o.text));
    return push(m, o);
}

/* A width of 0 stands for the next free place. */
static mgpu_status remember(machine *m, size_t width) {
    uint64_t place = count_of(&m->memo);
    if (width > 0)
        MGPU_TRY(read_number(m, width, &place));
    if (place > m->at) /* places are given out in order, and each takes at least a byte */
        return damaged(m);
    if (place >= MGPU_MAX_WORDS + CONTAINERS)
        return too_many(m, MGPU_MAX_WORDS, "words and other objects");
    while (count_of(&m->memo) <= place && !m->memo.failed)
        mgpu_buffer_add(&m->memo, &(object){.kind = UNSET}, sizeof(object));
    return m->memo.failed ? MGPU_OUT_OF_MEMORY(m->path) : peek(m, &objects_in(&m->memo)[place]);
}

static mgpu_status recall(machine *m, size_t width) {
    uint64_t place;
    MGPU_TRY(read_number(m, width, &place));
    if (place >= count_of(&m->memo) || objects_in(&m->memo)[place].kind == UNSET)
        return damaged(m);
    return push(m, objects_in(&m->memo)[place]);
}

/* `items` is keys and values in turn. */
static mgpu_status insert(machine *m, const object *items, size_t count) {
    object into;
    MGPU_TRY(peek(m, &into));
    if (into.kind != DICTIONARY || count % 2 != 0)
        return damaged(m);
    if (m->insertions.bytes / sizeof(insertion) + count / 2 > MGPU_MAX_WORDS)
        return too_many(m, MGPU_MAX_WORDS, "words");
    for (size_t i = 0; i < count; i += 2)
        mgpu_buffer_add(&m->insertions, &(insertion){into.dictionary, items[i]}, sizeof(insertion));
    return m->insertions.failed ? MGPU_OUT_OF_MEMORY(m->path) : MGPU_OK;
}

static mgpu_status push_dictionary(machine *m) {
    return push(m, (object){.kind = DICTIONARY, .dictionary = m->dictionaries++});
}

/* A defaultdict's one argument is the class of its values, which adds no items. */
static mgpu_status push_tuple(machine *m, size_t count) {
    const object *items;
    MGPU_TRY(pop(m, count, &items));
    if (count == 1 && items->kind == DICTIONARY)
        return push(m, (object){.kind = DICTIONARY_ARGUMENT, .dictionary = items->dictionary});
    return push(m,
                (object){.kind = count == 1 && items->kind == VALUE_CLASS ? NO_ARGUMENTS : OTHER});
}

static int shown(mgpu_text text) {
    return text.length < 60 ? (int)text.length : 60;
}

static mgpu_status push_class(machine *m, mgpu_text module, mgpu_text name) {
    if (mgpu_is_one_of(module, "collections") &&
        mgpu_is_one_of(name, "OrderedDict, defaultdict, Counter"))
        return push(m, (object){.kind = DICTIONARY_CLASS});
    if (mgpu_is_one_of(module, "builtins, __builtin__") &&
        mgpu_is_one_of(name, "int, long, float, list, set"))
        return push(m, (object){.kind = VALUE_CLASS});
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s needs Python's %.*s.%.*s, and mgpu runs no code from a pickle; " REMEDY,
                     m->path, shown(module), module.start, shown(name), name.start);
}

static mgpu_status push_named_class(machine *m) {
    mgpu_text module, name;
    MGPU_TRY(read_line(m, &module));
    MGPU_TRY(read_line(m, &name));
    return push_class(m, module, name);
}

static mgpu_status push_stacked_class(machine *m) {
    const object *names;
    MGPU_TRY(pop(m, 2, &names));
    if (names[0].kind != STRING || names[1].kind != STRING)
        return damaged(m);
    return push_class(m, names[0].text, names[1].text);
}

/* A Counter is given its items, and the other classes are filled afterwards. */
static mgpu_status construct(machine *m) {
    const object *call;
    MGPU_TRY(pop(m, 2, &call));
    if (call[0].kind == DICTIONARY_CLASS && call[1].kind == NO_ARGUMENTS)
        return push_dictionary(m);
    if (call[0].kind == DICTIONARY_CLASS && call[1].kind == DICTIONARY_ARGUMENT)
        return push(m, (object){.kind = DICTIONARY, .dictionary = call[1].dictionary});
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s makes a call at byte %zu, and mgpu runs no code from a pickle; " REMEDY,
                     m->path, m->at - 1);
}

static mgpu_status execute(machine *m, uint64_t opcode) {
    const object *items;
    size_t count;
    mgpu_text ignored;
    switch (opcode) {
    case PROTO:
        return read_bytes(m, 1, &ignored);
    case FRAME:
        return read_bytes(m, 8, &ignored);
    case MARK:
        return push(m, (object){.kind = A_MARK});
    case EMPTY_DICT:
        return push_dictionary(m);
    case SETITEM:
        MGPU_TRY(pop(m, 2, &items));
        return insert(m, items, 2);
    case SETITEMS:
        MGPU_TRY(pop_to_mark(m, &count, &items));
        return insert(m, items, count);
    case EMPTY_TUPLE:
        return push(m, (object){.kind = NO_ARGUMENTS});
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return push_tuple(m, opcode - TUPLE1 + 1);
    case TUPLE:
        MGPU_TRY(pop_to_mark(m, &count, &items));
        return push_fixed(m, 0);
    case APPEND:
        return pop(m, 1, &items);
    case APPENDS:
    case ADDITEMS:
        return pop_to_mark(m, &count, &items);
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
        return push_counted(m, 1, STRING);
    case BINUNICODE:
    case BINSTRING:
    case BINBYTES:
        return push_counted(m, 4, STRING);
    case LONG1:
        return push_counted(m, 1, OTHER);
    case EMPTY_LIST:
    case EMPTY_SET:
    case NONE:
    case NEWTRUE:
    case NEWFALSE:
        return push_fixed(m, 0);
    case BININT1:
        return push_fixed(m, 1);
    case BININT2:
        return push_fixed(m, 2);
    case BININT:
        return push_fixed(m, 4);
    case BINFLOAT:
        return push_fixed(m, 8);
    case MEMOIZE:
        return remember(m, 0);
    case BINPUT:
        return remember(m, 1);
    case LONG_BINPUT:
        return remember(m, 4);
    case BINGET:
        return recall(m, 1);
    case LONG_BINGET:
        return recall(m, 4);
    case GLOBAL:
        return push_named_class(m);
    case STACK_GLOBAL:
        return push_stacked_class(m);
    case REDUCE:
        return construct(m);
    default:
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s has the code 0x%02x at byte %zu, which is in no dictionary of words "
                         "that is pickled with protocols 2 to 5; " REMEDY,
                         m->path, (unsigned)opcode, m->at - 1);
    }
}

static mgpu_status collect_keys(const machine *m, mgpu_buffer *keys) {
    object result;
    MGPU_TRY(peek(m, &result));
    if (result.kind != DICTIONARY)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s holds something other than a dictionary; " REMEDY,
                         m->path);
    const insertion *list = (const insertion *)m->insertions.data;
    for (size_t i = 0; i < m->insertions.bytes / sizeof *list; i++) {
        if (list[i].dictionary != result.dictionary)
            continue;
        if (list[i].key.kind != STRING)
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "key %zu of %s is not a string; the words must be the dictionary's "
                             "keys, and not its values",
                             keys->bytes / sizeof(mgpu_text), m->path);
        mgpu_buffer_add(keys, &list[i].key.text, sizeof(mgpu_text));
    }
    return keys->failed ? MGPU_OUT_OF_MEMORY(m->path) : MGPU_OK;
}

static mgpu_status run(machine *m, mgpu_buffer *keys) {
    for (;;) {
        uint64_t opcode;
        MGPU_TRY(read_number(m, 1, &opcode));
        if (opcode == STOP)
            return collect_keys(m, keys);
        MGPU_TRY(execute(m, opcode));
    }
}

mgpu_status mgpu_pickle_keys(const char *path, mgpu_text pickle, mgpu_buffer *keys) {
    machine m = {.path = path, .pickle = pickle};
    const mgpu_status status = run(&m, keys);
    mgpu_buffer_free(&m.stack);
    mgpu_buffer_free(&m.memo);
    mgpu_buffer_free(&m.insertions);
    return status;
}
