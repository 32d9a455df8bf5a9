#include "src/formats/picture.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/formats/colour.h"

enum { SHADES = 255, PIXELS_MAX = 1 << 28, SIDE_MAX = 1000000, QUICK_COMPRESSION = 3 };

static enum status size_read(struct picture *picture, struct array array) {
    struct error *err = picture->err;
    char shape[SHAPE_TEXT_MAX];
    array_shape_text(&array, shape);
    picture->is_coloured =
        array.dtype == DTYPE_UINT8 && array.rank >= 3 && array.shape[array.rank - 1] == sizeof(struct colour);
    array.rank -= picture->is_coloured;
    int64_t pixels = array_count(&array);
    if (array.rank < 2 || pixels == 0)
        return fail(err, ERR_INVALID, "a picture needs two axes, and this has shape %s", shape);
    picture->width = array.shape[array.rank - 1];
    picture->height = array.shape[array.rank - 2];
    if (picture->width * picture->height != pixels)
        return fail_field(err, "index", "is required: a picture has two axes, and this has shape %s", shape);
    if (pixels > PIXELS_MAX || picture->width > SIDE_MAX || picture->height > SIDE_MAX)
        return fail(err, ERR_TOO_LARGE, "a picture has at most %d pixels, and %d on a side", PIXELS_MAX,
                    SIDE_MAX);
    return OK;
}

static void on_bytes(png_structp png, png_bytep bytes, size_t size) {
    const struct picture *picture = png_get_io_ptr(png);
    picture->write(picture->context, bytes, size);
}

/* Without one, libpng would take the picture for a FILE. */
static void on_flush(png_structp png) {
    (void)png;
}

static void palette_set(const struct picture *picture) {
    png_color palette[SHADES + 1] = {[SHADES] = {.red = 128, .green = 128, .blue = 128}};
    for (int k = 0; k < SHADES; k++) {
        struct colour colour = colour_on_scale((double)k / (SHADES - 1));
        palette[k] = (png_color){.red = colour.red, .green = colour.green, .blue = colour.blue};
    }
    png_set_PLTE(picture->png, picture->info, palette, COUNT_OF(palette));
}

/* libpng reports a failure by a jump, and with a valid size its only one is a lack of memory. */
static enum status header_write(struct picture *picture) {
    if (setjmp(png_jmpbuf(picture->png))) return fail_memory(picture->err);
    png_set_write_fn(picture->png, picture, on_bytes, on_flush);
    png_set_IHDR(picture->png, picture->info, (png_uint_32)picture->width, (png_uint_32)picture->height, 8,
                 picture->is_coloured ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_PALETTE, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!picture->is_coloured) palette_set(picture);
    png_set_sRGB(picture->png, picture->info, PNG_sRGB_INTENT_PERCEPTUAL);
    png_set_filter(picture->png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_compression_level(picture->png, QUICK_COMPRESSION);
    png_write_info(picture->png, picture->info);
    return OK;
}

static enum status row_write(struct picture *picture) {
    if (setjmp(png_jmpbuf(picture->png))) return fail_memory(picture->err);
    png_write_row(picture->png, picture->row);
    picture->filled = 0;
    if (++picture->rows_done == picture->height) png_write_end(picture->png, NULL);
    return OK;
}

enum status picture_open(struct picture *picture, struct array array) {
    TRY(size_read(picture, array));
    picture->row_bytes = picture->width * (picture->is_coloured ? (int64_t)sizeof(struct colour) : 1);
    picture->row = malloc((size_t)picture->row_bytes);
    picture->png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    picture->info = png_create_info_struct(picture->png);
    return picture->row && picture->info ? header_write(picture) : fail_memory(picture->err);
}

enum status picture_scale(struct picture *picture, double low, double high, struct extremes extremes) {
    if (low >= high && !picture->is_coloured) return fail_field(picture->err, "vmin", "must be below vmax");
    picture->low = isnan(low) ? fmin(extremes.least, high) : low;
    picture->high = isnan(high) ? fmax(extremes.most, picture->low) : high;
    return OK;
}

static void shades_fill(const struct picture *picture, const struct array *elements, int64_t first,
                        int64_t count) {
    double low = picture->low, high = picture->high;
    uint8_t *restrict shades = picture->row + picture->filled;
    for (int64_t i = 0; i < count; i++) {
        /* Halved, so that the range cannot overflow. */
        double value = array_get_inline(elements, first + i);
        double share = value <= low ? 0 : value >= high ? 1 : (value / 2 - low / 2) / (high / 2 - low / 2);
        shades[i] = isfinite(value) && isfinite(share) ? (uint8_t)lrint(share * (SHADES - 1)) : SHADES;
    }
}

enum status picture_add(struct picture *picture, const struct array *elements) {
    for (int64_t first = 0, total = array_count(elements); first < total;) {
        int64_t count = MIN(total - first, picture->row_bytes - picture->filled);
        if (picture->is_coloured)
            memcpy(picture->row + picture->filled, (const char *)elements->data + first, (size_t)count);
        else
            shades_fill(picture, elements, first, count);
        first += count;
        picture->filled += count;
        if (picture->filled == picture->row_bytes) TRY(row_write(picture));
    }
    return OK;
}

void picture_close(struct picture *picture) {
    png_destroy_write_struct(&picture->png, &picture->info);
    free(picture->row);
}
