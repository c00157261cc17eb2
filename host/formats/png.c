#include "host/formats/png.h"

#include <png.h>
#include <zlib.h>

static void on_bytes(png_structp writer, png_bytep data, size_t bytes) {
    mgpu_buffer_add(png_get_io_ptr(writer), data, bytes);
}

static void on_flush(png_structp writer) {
    (void)writer;
}

/* libpng's own handlers would print. */
static void on_error(png_structp writer, png_const_charp message) {
    (void)message;
    png_longjmp(writer, 1);
}

static void on_warning(png_structp writer, png_const_charp message) {
    (void)writer, (void)message;
}

static void encode(png_structp writer, png_infop info, const uint8_t *pixels,
                   mgpu_image_shape shape) {
    static const int types[] = {
        [1] = PNG_COLOR_TYPE_GRAY, [3] = PNG_COLOR_TYPE_RGB, [4] = PNG_COLOR_TYPE_RGBA};
    png_set_IHDR(writer, info, (png_uint_32)shape.width, (png_uint_32)shape.height, 8,
                 types[shape.channels], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    /* Weights are noise and inputs have flat backgrounds, so a search for longer matches than runs
     * would take most of the time and find little. */
    png_set_filter(writer, 0, PNG_FILTER_SUB);
    png_set_compression_strategy(writer, Z_RLE);
    png_write_info(writer, info);
    for (int64_t line = 0; line < shape.height; line++)
        png_write_row(writer, pixels + line * shape.width * shape.channels);
    png_write_end(writer, NULL);
}

static bool try_to_encode(png_structp writer, png_infop info, mgpu_buffer *png,
                          const uint8_t *pixels, mgpu_image_shape shape) {
    if (setjmp(png_jmpbuf(writer)) != 0)
        return false;
    png_set_write_fn(writer, png, on_bytes, on_flush);
    encode(writer, info, pixels, shape);
    return true;
}

void mgpu_png_add(mgpu_buffer *png, const uint8_t *pixels, mgpu_image_shape shape) {
    png_structp writer = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
    png_infop info = writer ? png_create_info_struct(writer) : NULL;
    if (!info || !try_to_encode(writer, info, png, pixels, shape))
        png->failed = true;
    png_destroy_write_struct(&writer, &info);
}
