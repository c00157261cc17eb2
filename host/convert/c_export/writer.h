/* The text of a generated source file. */
#ifndef MGPU_HOST_CONVERT_C_EXPORT_WRITER_H
#define MGPU_HOST_CONVERT_C_EXPORT_WRITER_H

#include "host/core/buffer.h"

typedef struct mgpu_c_writer {
    mgpu_buffer text;
    const char *prefix; /* of every name that the file declares */
    int depth;          /* of the braces that mgpu_c_line has opened */
} mgpu_c_writer;

/* Each '@' becomes the prefix. Users' text must go through mgpu_c_quote instead. */
void mgpu_c_print(mgpu_c_writer *w, const char *format, ...) MGPU_PRINTF(2, 3);

/* The same for a whole line, which is indented. It may start with '}' and end with '{'. */
void mgpu_c_line(mgpu_c_writer *w, const char *format, ...) MGPU_PRINTF(2, 3);

/* Any bytes in quotes, for a comment. Whatever a compiler or an editor could take for more than
 * text becomes an octal escape. */
void mgpu_c_quote(mgpu_c_writer *w, const char *text);

typedef struct mgpu_c_number {
    char text[32];
} mgpu_c_number;

/* Exact constants. They are decimal, since C++ has had hexadecimal ones only since C++17. */
mgpu_c_number mgpu_c_float(float value);
mgpu_c_number mgpu_c_double(double value);

#endif
