#include "host/convert/c_export/writer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "host/core/text.h"
#include "host/core/utf8.h"

static void add_with_prefix(mgpu_c_writer *w, const char *text) {
    for (const char *at; (at = strchr(text, '@')); text = at + 1)
        mgpu_buffer_print(&w->text, "%.*s%s", (int)(at - text), text, w->prefix);
    mgpu_buffer_print(&w->text, "%s", text);
}

static void add_line(mgpu_c_writer *w, const char *text) {
    w->depth -= text[0] == '}';
    mgpu_buffer_print(&w->text, "%*s", *text ? 4 * w->depth : 0, "");
    add_with_prefix(w, text);
    mgpu_buffer_add(&w->text, "\n", 1);
    w->depth += mgpu_ends_with(text, "{");
}

MGPU_PRINTF(3, 0)
static void add_formatted(mgpu_c_writer *w, void (*add)(mgpu_c_writer *, const char *),
                          const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        w->text.failed = true;
        return;
    }
    add(w, text);
    free(text);
}

void mgpu_c_print(mgpu_c_writer *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(w, add_with_prefix, format, arguments);
    va_end(arguments);
}

void mgpu_c_line(mgpu_c_writer *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(w, add_line, format, arguments);
    va_end(arguments);
}

/* ---- Users' text ---- */

/* `at` is within `text`. A '*' beside a '/' would end a comment or start one, and "??" a trigraph.
 * Unicode's general punctuation has the marks that end lines and reverse their direction. */
static bool is_plain(const char *text, const char *at, size_t bytes) {
    const uint32_t code = mgpu_utf8_decode(at, bytes);
    if (code == '*')
        return at[1] != '/' && (at == text || at[-1] != '/');
    if (code == '?')
        return at[1] != '?' && (at == text || at[-1] != '?');
    if (code < 0x7F)
        return code >= ' ' && code != '"' && code != '\\';
    return code >= 0xA0 && code != 0x61C && code != 0xFEFF && (code < 0x2000 || code > 0x206F);
}

void mgpu_c_quote(mgpu_c_writer *w, const char *text) {
    mgpu_buffer_add(&w->text, "\"", 1);
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        const size_t bytes = mgpu_utf8_character(at, (size_t)(end - at));
        if (bytes > 0 && is_plain(text, at, bytes)) {
            mgpu_buffer_add(&w->text, at, bytes);
            at += bytes;
        } else {
            mgpu_buffer_print(&w->text, "\\%03o", (unsigned char)*at++);
        }
    }
    mgpu_buffer_add(&w->text, "\"", 1);
}

/* ---- Numbers ---- */

static mgpu_c_number number(double value, int digits, const char *suffix) {
    mgpu_c_number n;
    if (!isfinite(value)) {
        snprintf(n.text, sizeof n.text,
                 isnan(value) ? "NAN"
                 : value < 0  ? "-INFINITY"
                              : "INFINITY");
        return n;
    }
    const size_t length = (size_t)snprintf(n.text, sizeof n.text, "%.*g", digits, value);
    snprintf(n.text + length, sizeof n.text - length, "%s%s", strpbrk(n.text, ".e") ? "" : ".0",
             suffix);
    return n;
}

mgpu_c_number mgpu_c_float(float value) {
    return number((double)value, 9, "f");
}

mgpu_c_number mgpu_c_double(double value) {
    return number(value, 17, "");
}
