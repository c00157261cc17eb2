/* The keys of a pickled Python dictionary. The pickle is read as data: nothing in it is run. */
#ifndef MGPU_HOST_FORMATS_PICKLE_H
#define MGPU_HOST_FORMATS_PICKLE_H

#include "host/core/buffer.h"
#include "host/core/text.h"

/* Adds a mgpu_text for each key, in the order of insertion. They point into `pickle`. It may hold a
 * dict, OrderedDict, defaultdict or Counter whose keys are strings. `path` is for messages. */
mgpu_status mgpu_pickle_keys(const char *path, mgpu_text pickle, mgpu_buffer *keys);

#endif
