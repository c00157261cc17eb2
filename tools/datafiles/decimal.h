/* Decimal numbers as spreadsheets, C and Fortran write them, whatever the program's locale. */
#ifndef MGPU_TOOLS_DATAFILES_DECIMAL_H
#define MGPU_TOOLS_DATAFILES_DECIMAL_H

#include "host/core/text.h"

typedef struct mgpu_decimal {
    double value; /* correctly rounded; infinite if it is too large */
    char mark;    /* '.', ',', or 0 if it has none */
    bool grouped; /* as in 1,234, the mark could as well set thousands apart */
} mgpu_decimal;

/* Whether all of the text is one number, such as -1.5, 1,5, .5e3, 1.0D+00 or Fortran's 1.0-100. */
bool mgpu_decimal_parse(mgpu_text text, mgpu_decimal *number);

/* Whether it spells NaN or an infinity, or is a spreadsheet's error such as #N/A. */
bool mgpu_is_failed_number(mgpu_text text);

/* Whether it is empty, a failed number, or a word for no value, such as NA. */
bool mgpu_is_missing(mgpu_text text);

/* Not an empty text. */
bool mgpu_is_number_or_missing(mgpu_text text);

#endif
