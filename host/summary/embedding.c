#include "host/summary/embedding.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "host/core/limits.h"
#include "host/core/sizes.h"
#include "host/core/utf8.h"
#include "host/formats/png.h"
#include "host/formats/text_file.h"
#include "host/summary/log_file.h"

/* Frees the contents. */
static mgpu_status save(const char *folder, const char *name, mgpu_buffer *contents) {
    mgpu_path path;
    mgpu_status status = contents->failed ? MGPU_OUT_OF_MEMORY(name)
                                          : mgpu_path_format(&path, "%s/%s", folder, name);
    if (status == MGPU_OK)
        status = mgpu_make_folders(folder);
    if (status == MGPU_OK)
        status = mgpu_write_file(NULL, path.text,
                                 &(mgpu_bytes){contents->data, (int64_t)contents->bytes}, 1);
    mgpu_buffer_free(contents);
    return status;
}

/* ---- Points, labels and pictures ---- */

static mgpu_status check_points(const mgpu_embedding *e) {
    for (int64_t i = 0; i < e->count * e->dimensions; i++)
        if (!isfinite(e->points[i]))
            return MGPU_FAIL(MGPU_ERROR_DATA,
                             "point %" PRId64 " of %s holds %g, which the projector cannot place",
                             i / e->dimensions, e->name, (double)e->points[i]);
    return MGPU_OK;
}

/* In the C locale, since the host program's may have a decimal comma. */
static mgpu_status write_points(const char *folder, const mgpu_embedding *e) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return MGPU_OUT_OF_MEMORY("a locale");
    locale_t previous = uselocale(plain);
    mgpu_buffer text = {0};
    for (int64_t i = 0; i < e->count * e->dimensions; i++)
        mgpu_buffer_print(&text, "%.9g%c", (double)e->points[i],
                          (i + 1) % e->dimensions ? '\t' : '\n');
    uselocale(previous);
    freelocale(plain);
    return save(folder, "tensors.tsv", &text);
}

/* The format has no quoting, so what would end a field or a line is spelled as in Python. */
static void add_word(mgpu_buffer *text, mgpu_text word) {
    for (size_t at = 0, bytes; at < word.length; at += bytes ? bytes : 1) {
        const unsigned char first = (unsigned char)word.start[at];
        bytes = first < ' ' ? 0 : mgpu_utf8_character(word.start + at, word.length - at);
        if (bytes > 0)
            mgpu_buffer_add(text, word.start + at, bytes);
        else if (first == '\t' || first == '\n' || first == '\r')
            mgpu_buffer_print(text, "\\%c", first == '\t' ? 't' : first == '\n' ? 'n' : 'r');
        else
            mgpu_buffer_print(text, "\\x%02x", first);
    }
}

mgpu_status mgpu_embedding_write_labels(const char *folder, const mgpu_embedding *e) {
    mgpu_buffer text = {0};
    mgpu_buffer_print(&text, "Index\tLabel\n");
    for (int64_t i = 0; i < e->count; i++) {
        const int64_t number = e->classes ? e->classes[i] : i;
        mgpu_buffer_print(&text, "%" PRId64 "\t", i);
        if (e->words)
            add_word(&text, e->words->list[number]);
        else
            mgpu_buffer_print(&text, "%" PRId64, number);
        mgpu_buffer_add(&text, "\n", 1);
    }
    return save(folder, "metadata.tsv", &text);
}

static int64_t tiles_a_side(int64_t count) {
    return (int64_t)ceil(sqrt((double)count));
}

bool mgpu_sprite_fits(int64_t count, mgpu_image_shape image) {
    return tiles_a_side(count) * mgpu_max(image.height, image.width) <= MGPU_MAX_SPRITE_SIDE;
}

static mgpu_status write_sprite(const char *folder, const mgpu_embedding *e) {
    const int64_t side = tiles_a_side(e->count), height = e->image.height;
    const int64_t line = e->image.width * e->image.channels;
    uint8_t *sprite = calloc((size_t)(side * height), (size_t)(side * line));
    if (!sprite)
        return MGPU_OUT_OF_MEMORY("the sprite");
    for (int64_t i = 0; i < e->count; i++)
        for (int64_t y = 0; y < height; y++)
            memcpy(sprite + ((i / side * height + y) * side + i % side) * line,
                   e->pixels + (i * height + y) * line, (size_t)line);
    mgpu_buffer png = {0};
    mgpu_png_add(&png, sprite,
                 (mgpu_image_shape){side * height, side * e->image.width, e->image.channels});
    free(sprite);
    return save(folder, "sprite.png", &png);
}

/* ---- The configuration, in protobuf's text format ---- */

/* The end of the first top-level block of `text`, with its line; or of the text. */
static const char *end_of_block(const char *text) {
    char quote = 0;
    for (int depth = 0; *text; text++) {
        if (quote && *text == '\\' && text[1])
            text++;
        else if (quote)
            quote = *text == quote ? 0 : quote;
        else if (*text == '"' || *text == '\'')
            quote = *text;
        else if (*text == '#')
            text += strcspn(text, "\n") - 1;
        else if (*text == '{')
            depth++;
        else if (*text == '}' && --depth == 0)
            return text + 1 + strspn(text + 1, " \r\n");
    }
    return text;
}

/* Copies the old configuration, less the block that holds `name_field`. */
static mgpu_status keep_others(const char *path, const mgpu_buffer *name_field,
                               mgpu_buffer *config) {
    if (!mgpu_is_file(path) || name_field->failed)
        return MGPU_OK;
    char *old;
    MGPU_TRY(mgpu_text_file_read(path, MGPU_MAX_SETTINGS_BYTES, &old));
    for (const char *at = old, *end; *at; at = end) {
        end = end_of_block(at);
        const char *field = memmem(at, (size_t)(end - at), name_field->data, name_field->bytes);
        const char *block = field ? memmem(at, (size_t)(field - at), "embeddings", 10) : NULL;
        while (block && block > at && block[-1] != '\n')
            block--;
        mgpu_buffer_add(config, at, (size_t)((block ? block : end) - at));
    }
    if (config->bytes > 0 && config->data[config->bytes - 1] != '\n')
        mgpu_buffer_add(config, "\n", 1);
    free(old);
    return MGPU_OK;
}

static void add_block(mgpu_buffer *config, const mgpu_buffer *name_field, const char *place,
                      const mgpu_embedding *e) {
    mgpu_buffer_print(config,
                      "embeddings {\n  %.*s\n  tensor_path: \"%s/tensors.tsv\"\n"
                      "  tensor_shape: %" PRId64 "\n  tensor_shape: %" PRId64 "\n",
                      (int)name_field->bytes, name_field->data, place, e->count, e->dimensions);
    if (e->words || e->classes)
        mgpu_buffer_print(config, "  metadata_path: \"%s/metadata.tsv\"\n", place);
    if (e->pixels)
        mgpu_buffer_print(config,
                          "  sprite {\n    image_path: \"%s/sprite.png\"\n"
                          "    single_image_dim: %" PRId64 "\n    single_image_dim: %" PRId64
                          "\n  }\n",
                          place, e->image.width, e->image.height);
    mgpu_buffer_print(config, "}\n");
}

static mgpu_status write_config(const char *folder, const char *place, const mgpu_embedding *e) {
    static const char file[] = "projector_config.pbtxt";
    mgpu_path path;
    MGPU_TRY(mgpu_path_format(&path, "%s/%s", folder, file));
    mgpu_buffer name_field = {0}, config = {0};
    char *name = mgpu_utf8_copy(e->name);
    mgpu_buffer_print(&name_field, "tensor_name: \"");
    for (const unsigned char *c = (const unsigned char *)name; c && *c; c++)
        mgpu_buffer_print(&name_field, *c < ' ' || *c > '~' || strchr("\"\\", *c) ? "\\%03o" : "%c",
                          *c);
    mgpu_buffer_print(&name_field, "\"");
    config.failed = !name || name_field.failed;
    free(name);
    mgpu_status status = keep_others(path.text, &name_field, &config);
    if (!config.failed)
        add_block(&config, &name_field, place, e);
    if (status == MGPU_OK)
        status = save(folder, file, &config);
    mgpu_buffer_free(&name_field);
    mgpu_buffer_free(&config);
    return status;
}

/* ---- The folder ---- */

/* A place of its own for each name, whatever that holds: "projector/mlp.mlp_l0.kernel". */
static mgpu_status choose_place(const char *name, mgpu_path *place) {
    MGPU_REQUIRE(*name && strlen(name) <= 200, "the points' name '%.60s' must be 1 to 200 bytes",
                 name);
    char *to = stpcpy(place->text, "projector/");
    for (const char *c = name; *c; c++) {
        const bool plain = strchr("_-0123456789", *c) || (unsigned)((*c | 32) - 'a') < 26;
        if (plain || (*c == '/' && c > name))
            *to++ = plain ? *c : '.';
        else
            to += sprintf(to, "%%%02X", (unsigned char)*c);
    }
    *to = '\0';
    return MGPU_OK;
}

static mgpu_status ensure_event_file(const char *folder) {
    mgpu_listing listing;
    MGPU_TRY(mgpu_list_folder(folder, &listing));
    bool found = false;
    for (int i = 0; i < listing.count; i++)
        found |= strstr(listing.names[i], "tfevents") != NULL;
    mgpu_listing_free(&listing);
    if (found)
        return MGPU_OK;
    mgpu_log_file file;
    MGPU_TRY(mgpu_log_file_init(&file, folder));
    mgpu_log_file_add(&file, &(mgpu_buffer){0});
    const mgpu_status status = mgpu_log_file_write(&file);
    mgpu_log_file_close(&file);
    return status;
}

mgpu_status mgpu_embedding_write(const char *folder, const mgpu_embedding *e) {
    mgpu_path place, files;
    MGPU_TRY(check_points(e));
    MGPU_TRY(choose_place(e->name, &place));
    MGPU_TRY(mgpu_path_format(&files, "%s/%s", folder, place.text));
    MGPU_TRY(write_points(files.text, e));
    if (e->words || e->classes)
        MGPU_TRY(mgpu_embedding_write_labels(files.text, e));
    if (e->pixels)
        MGPU_TRY(write_sprite(files.text, e));
    MGPU_TRY(write_config(folder, place.text, e));
    return ensure_event_file(folder);
}
