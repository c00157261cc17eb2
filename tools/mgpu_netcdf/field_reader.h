/* One variable's values, a slab at a time. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_FIELD_READER_H
#define MGPU_TOOLS_MGPU_NETCDF_FIELD_READER_H

#include "tools/mgpu_netcdf/layout.h"
#include "tools/mgpu_netcdf/slab.h"

/* Zeroed, it may be freed. Its buffers serve one file after another. */
typedef struct field_reader {
    /* The caller's to set, with `part` zeroed, for each file. */
    const field *field;
    mgpu_element type; /* F32 or F64 */
    json_t *texts;     /* from each that has been met to its number, which is its value */

    slab_part part;
    mgpu_buffer stored, values, columns; /* the last has their offsets */
    bool has_gaps;                       /* some values are not finite: see encoding_decode */
} field_reader;

mgpu_status field_reader_read(field_reader *r, const slab *s);

/* Copies its columns of some rows of that slab into `tile`, whose rows have `width` values.
 * `offsets` has room for one for each. */
void field_reader_gather(const field_reader *r, const slab *s, int64_t first, int64_t rows,
                         int64_t *offsets, void *tile, int64_t width);

void field_reader_free(field_reader *r);

#endif
