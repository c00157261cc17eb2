#include "host/checkpoint/name_index.h"

#include <stdlib.h>

enum { START = -1 }; /* what precedes a name's first character */

static int from_end(mgpu_text text, size_t distance) {
    return distance < text.length ? (unsigned char)text.start[text.length - 1 - distance] : START;
}

/* Of the name's end against the character `before` and then `ending`. */
static int compare_ending(mgpu_text name, int before, mgpu_text ending) {
    size_t same = 0;
    while (same < ending.length && from_end(name, same) == from_end(ending, same))
        same++;
    return from_end(name, same) - (same < ending.length ? from_end(ending, same) : before);
}

static int by_ending(const void *left, const void *right) {
    const mgpu_indexed_name *a = left, *b = right;
    const int order = compare_ending(a->name, START, b->name);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

void mgpu_name_index_sort(mgpu_name_index index) {
    qsort(index.begin, (size_t)(index.end - index.begin), sizeof *index.begin, by_ending);
}

static mgpu_name_index find(mgpu_name_index index, int before, mgpu_text ending) {
    mgpu_name_index found = index;
    while (found.begin < found.end) {
        mgpu_indexed_name *middle = found.begin + (found.end - found.begin) / 2;
        if (compare_ending(middle->name, before, ending) < 0)
            found.begin = middle + 1;
        else
            found.end = middle;
    }
    while (found.end < index.end && compare_ending(found.end->name, before, ending) == 0)
        found.end++;
    return found;
}

mgpu_name_index mgpu_names_equal_to(mgpu_name_index index, mgpu_text name) {
    return find(index, START, name);
}

mgpu_name_index mgpu_names_ending_in(mgpu_name_index index, char separator, mgpu_text ending) {
    return find(index, (unsigned char)separator, ending);
}
