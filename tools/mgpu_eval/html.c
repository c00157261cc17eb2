#include "tools/mgpu_eval/html.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "host/core/utf8.h"

enum { MAX_NAME_CHARACTERS = 80 };

/* clang-format off */
static const char *const style[] = {
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1c2330;--faint:#5d6777;"
    "--rule:#e1e5eb;--a:#2166c4;--b:#d9640a;--c:#14906a;--d:#c22f4b}",
    "@media(prefers-color-scheme:dark){:root{--page:#14171c;--card:#1d222a;--ink:#e4e8ee;"
    "--faint:#9aa5b5;--rule:#323a46;--a:#6aa7f5;--b:#f5a05a;--c:#4cc9a0;--d:#f5788f}}",
    "body{margin:0 auto;padding:24px 16px 48px;max-width:1280px;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}",
    "h1{font-size:24px;margin:0 0 6px}h2{font-size:18px;margin:32px 0 4px}"
    "h3{font-size:15px;margin:0 0 2px}",
    "p{margin:4px 0 10px;color:var(--faint)}p bdi{color:var(--ink)}figure p{margin:0;font-size:13px}",
    ".tiles{display:flex;flex-wrap:wrap;gap:12px;margin-top:16px}"
    ".tiles div{flex:1 1 130px;color:var(--faint);font-size:13px}"
    ".tiles b{display:block;font-size:24px;color:var(--ink)}",
    ".grid{display:grid;gap:12px;grid-template-columns:repeat(auto-fill,minmax(min(100%,380px),1fr))}"
    ".pairs{grid-template-columns:repeat(auto-fill,minmax(min(100%,560px),1fr))}"
    ".pairs svg{width:50%;display:inline-block}.stack{grid-template-columns:1fr}",
    "figure,.tiles div,.table{margin:0;padding:12px 14px;background:var(--card);"
    "border:1px solid var(--rule);border-radius:8px;break-inside:avoid}",
    "svg{display:block;width:100%;height:auto;font-size:12px;fill:var(--faint)}"
    "svg path{fill:none;stroke:currentColor;stroke-linejoin:round;stroke-linecap:round}",
    "svg .rule{color:var(--rule)}svg .guide{color:var(--faint);stroke-dasharray:4 4}"
    "svg .solid{fill:currentColor;stroke:none}",
    ".a{color:var(--a)}.b{color:var(--b)}.c{color:var(--c)}.d{color:var(--d)}"
    ".key{margin-right:12px;white-space:nowrap}",
    ".table{overflow:auto;max-height:680px;padding-top:0}.whole{max-height:none}"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}",
    "td,th{padding:4px 10px;text-align:right;white-space:nowrap;border-top:1px solid var(--rule)}"
    "th{font-weight:400;text-align:left;white-space:normal;min-width:6em}",
    "thead th{position:sticky;top:0;padding-top:12px;background:var(--card);color:var(--faint);"
    "border:0;text-align:right;min-width:0;white-space:nowrap}thead th:first-child{text-align:left}",
    ".bar{display:inline-block;width:100px;height:8px;margin-left:10px;background:var(--rule)}"
    ".bar i{display:block;height:100%;background:var(--a)}",
    ".matrix{width:auto;margin:12px auto 0;font-size:13px}"
    ".matrix td{text-align:center;padding:6px 4px;min-width:1.9em;border:1px solid var(--rule)}",
    ".matrix th{text-align:right;border:0;white-space:nowrap;min-width:0}"
    ".matrix thead th{position:static;padding:4px;text-align:center;vertical-align:bottom;color:inherit}",
    ".turned thead th+th bdi{writing-mode:vertical-rl;rotate:180deg}"
    ".matrix thead th:first-child{color:var(--faint);text-align:right}",
};
/* clang-format on */

static bool is_control(uint32_t code) {
    const bool sets_direction =
        (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < ' ' || (code >= 0x7f && code < 0xa0) || sets_direction;
}

void html_text(mgpu_buffer *page, const char *text, int most) {
    for (size_t left = strlen(text), bytes; left > 0; text += bytes, left -= bytes) {
        if (most-- == 0) {
            html(page, "&#8230;");
            return;
        }
        bytes = mgpu_utf8_character(text, left);
        if (bytes == 0 || is_control(mgpu_utf8_decode(text, bytes)))
            html(page, "&#65533;");
        else if (strchr("&<>\"'", *text))
            html(page, "&#%d;", *text);
        else
            mgpu_buffer_add(page, text, bytes);
        bytes += bytes == 0;
    }
}

void html_name(mgpu_buffer *page, const char *text) {
    html(page, "<bdi>");
    html_text(page, text, MAX_NAME_CHARACTERS);
    html(page, "</bdi>");
}

html_number html_real(double value) {
    html_number n = {"&#8211;"};
    if (!isnan(value))
        snprintf(n.text, sizeof n.text,
                 fabs(value) >= 999.95 && fabs(value) < 1e6 ? "%.0f" : "%#.4g", value);
    return value == 0 ? (html_number){"0"} : n;
}

html_number html_count(int64_t count) {
    char digits[24];
    html_number n;
    char *to = n.text;
    for (int length = snprintf(digits, sizeof digits, "%" PRId64, count), i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    *to = '\0';
    return n;
}

/* The policy holds the browser to what the page needs: no script, and nothing from anywhere. */
void html_begin(mgpu_buffer *page, const char *title) {
    html(page, HTML_OPENING
         "<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
         "<meta http-equiv=\"Content-Security-Policy\" "
         "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
         "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>");
    html_text(page, title, MAX_NAME_CHARACTERS);
    html(page, "</title>\n<style>\n");
    for (size_t i = 0; i < sizeof style / sizeof *style; i++)
        html(page, "%s\n", style[i]);
    html(page, "</style></head><body>\n");
}

void html_end(mgpu_buffer *page) {
    html(page, "</body></html>\n");
}

void html_bar_cell(mgpu_buffer *page, double score) {
    html(page, "<td>%s<span class=\"bar\"><i style=\"width:%.0f%%\"></i></span></td>",
         html_real(score).text, 100 * fmax(score, 0));
}
