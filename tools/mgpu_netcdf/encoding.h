/* From a variable's stored numbers to its values, as the NetCDF User's Guide and CF say. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_ENCODING_H
#define MGPU_TOOLS_MGPU_NETCDF_ENCODING_H

#include "tools/mgpu_netcdf/plugin.h"
#include "tools/mgpu_netcdf/variable.h"

enum { MOST_FILL_VALUES = 16 };

typedef struct interval {
    double low, high;
} interval;

typedef struct encoding {
    mgpu_element stored; /* without a sign, if its attributes say so */
    netcdf_value_type type;
    double fills[MOST_FILL_VALUES + 1];
    int fill_count;
    bool nan_is_fill;
    interval valid, valid_unpacked;
    bool is_packed, scales_floats, offsets_floats; /* those steps round to floats */
    double scale, offset;
    attribute_text fill_text, missing_text; /* of texts; "" if there is none */
} encoding;

/* Of a variable of numbers or texts. */
mgpu_status encoding_of(const variable *v, encoding *e);

/* `values`, F32 or F64, gets NaN where one is missing, and an infinity for a NaN that is not
 * declared missing. It may be the memory of `stored` if their types are the same.
 * Returns whether any is then no finite float. */
bool encoding_decode(const encoding *e, const void *stored, const mgpu_array *values);

#endif
