/* Writing a page of HTML into a buffer. */
#ifndef MGPU_TOOLS_EVAL_HTML_H
#define MGPU_TOOLS_EVAL_HTML_H

#include "host/core/buffer.h"

/* How each of our pages starts. */
#define HTML_OPENING "<!DOCTYPE html>\n<!-- A report of mgpu_eval's -->\n"

/* For our own markup and for numbers. Whatever a user named goes through html_text or html_name. */
#define html mgpu_buffer_print

/* As text, in an element or a quoted attribute. Beyond `most` characters it ends in an ellipsis. A
 * control character, or a byte that is no UTF-8, becomes the replacement character. */
void html_text(mgpu_buffer *page, const char *text, int most);

/* The same outside SVG, in an element that keeps its direction of writing to itself. */
void html_name(mgpu_buffer *page, const char *text);

typedef struct html_number {
    char text[40];
} html_number;

/* To four digits, or a dash for NaN. */
html_number html_real(double value);

/* With its thousands set apart. */
html_number html_count(int64_t count);

/* Up to the opening of the body, with the style sheet; and the rest. */
void html_begin(mgpu_buffer *page, const char *title);
void html_end(mgpu_buffer *page);

/* A cell with the number and a bar, for a score of at most 1. */
void html_bar_cell(mgpu_buffer *page, double score);

#endif
