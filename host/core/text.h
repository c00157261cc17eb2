/* Comma-separated lists. */
#ifndef MGPU_HOST_CORE_TEXT_H
#define MGPU_HOST_CORE_TEXT_H

#include <stdbool.h>
#include <string.h>

/* Part of a longer string. */
typedef struct mgpu_text {
    const char *start;
    size_t length;
} mgpu_text;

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

#endif
