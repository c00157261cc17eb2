/* Parts of strings, and comma-separated lists. */
#ifndef MGPU_HOST_CORE_TEXT_H
#define MGPU_HOST_CORE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Part of a longer string. */
typedef struct mgpu_text {
    const char *start;
    size_t length;
} mgpu_text;

static inline mgpu_text mgpu_text_of(const char *string) {
    return (mgpu_text){string, strlen(string)};
}

static inline bool mgpu_text_ends_with(mgpu_text text, mgpu_text end) {
    return text.length >= end.length &&
           memcmp(text.start + text.length - end.length, end.start, end.length) == 0;
}

static inline bool mgpu_text_equal(mgpu_text a, mgpu_text b) {
    return a.length == b.length && mgpu_text_ends_with(a, b);
}

/* Not tolower, which follows the host program's locale. */
static inline char mgpu_lower(char c) {
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

/* From malloc; NULL if that fails. */
static inline char *mgpu_lower_copy(const char *string) {
    char *copy = strdup(string);
    for (char *c = copy; c && *c; c++)
        *c = mgpu_lower(*c);
    return copy;
}

/* Equal but for the case of ASCII letters. */
static inline bool mgpu_text_alike(mgpu_text a, mgpu_text b) {
    size_t i = 0;
    while (i < a.length && i < b.length && mgpu_lower(a.start[i]) == mgpu_lower(b.start[i]))
        i++;
    return i == a.length && i == b.length;
}

static inline bool mgpu_starts_with(const char *string, const char *start) {
    return strncmp(string, start, strlen(start)) == 0;
}

static inline bool mgpu_ends_with(const char *string, const char *end) {
    return mgpu_text_ends_with(mgpu_text_of(string), mgpu_text_of(end));
}

/* In either case. */
static inline bool mgpu_has_extension(const char *name, const char *extension) {
    const size_t length = strlen(name), tail = strlen(extension);
    return length >= tail &&
           mgpu_text_alike(mgpu_text_of(name + length - tail), mgpu_text_of(extension));
}

/* Takes the decimal digits that `*text` starts with; -1 if there are none. A number that is too
 * large gives INT64_MAX, and sets errno. */
static inline int64_t mgpu_take_integer(const char **text) {
    return **text >= '0' && **text <= '9' ? strtoll(*text, (char **)text, 10) : -1;
}

/* The same, for a text that must hold nothing else. NULL gives -1. */
static inline int64_t mgpu_parse_integer(const char *text) {
    const int64_t number = text ? mgpu_take_integer(&text) : -1;
    return number >= 0 && !*text ? number : -1;
}

/* Takes the next item, which may be empty, without the blanks around it. `*list` becomes NULL after
 * the last one; a NULL list has none. */
static inline bool mgpu_next_item(const char **list, mgpu_text *item) {
    if (!*list)
        return false;
    const char *start = *list + strspn(*list, " \t");
    size_t length = strcspn(start, ",");
    *list = start[length] ? start + length + 1 : NULL;
    while (length > 0 && (start[length - 1] == ' ' || start[length - 1] == '\t'))
        length--;
    *item = (mgpu_text){start, length};
    return true;
}

/* Whether it is an item of such a list. */
static inline bool mgpu_is_one_of(mgpu_text word, const char *list) {
    for (mgpu_text item; mgpu_next_item(&list, &item);)
        if (mgpu_text_equal(word, item))
            return true;
    return false;
}

#endif
