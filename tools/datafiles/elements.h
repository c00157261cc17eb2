/* The elements that follow the header of an IDX or .npy file, and end it. */
#ifndef MGPU_TOOLS_DATAFILES_ELEMENTS_H
#define MGPU_TOOLS_DATAFILES_ELEMENTS_H

#include "host/formats/array.h"
#include "host/formats/stream.h"

typedef struct mgpu_element_layout {
    int64_t header_bytes; /* which have been read */
    bool big_endian;
    bool map; /* if the file is plain, and the host can use its elements as they lie */
} mgpu_element_layout;

/* Fills an array whose type and shape are set. The stream must hold exactly those elements. After
 * a failure too, the array must be freed. */
mgpu_status mgpu_elements_read(mgpu_stream *stream, mgpu_element_layout layout, mgpu_array *array);

#endif
