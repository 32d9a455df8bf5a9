#include "src/formats/picture.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "src/base/file.h"
#include "src/formats/colour.h"

enum { SHADES = 255, PIXELS_MAX = 1 << 28, SIDE_MAX = 1000000 };

static enum status shades_fill(const struct array *array, double low, double high, uint8_t *shades,
                               struct error *err) {
    if (low >= high) return fail_field(err, "vmin", "must be below vmax");
    if (isnan(low) || isnan(high)) {
        struct extremes found = array_extremes(array);
        low = isnan(low) ? fmin(found.least, high) : low;
        high = isnan(high) ? fmax(found.most, low) : high;
    }
    for (int64_t i = 0, count = array_count(array); i < count; i++) {
        /* Halved, so that the range cannot overflow. */
        double value = array_get_inline(array, i);
        double share = value <= low ? 0 : value >= high ? 1 : (value / 2 - low / 2) / (high / 2 - low / 2);
        shades[i] = isfinite(value) && isfinite(share) ? (uint8_t)lrint(share * (SHADES - 1)) : SHADES;
    }
    return OK;
}

enum status picture_write(struct array array, double low, double high, void **png, size_t *size,
                          struct error *err) {
    char shape[SHAPE_TEXT_MAX];
    array_shape_text(&array, shape);
    bool is_coloured =
        array.dtype == DTYPE_UINT8 && array.rank >= 3 && array.shape[array.rank - 1] == sizeof(struct colour);
    array.rank -= is_coloured;
    int64_t pixels = array_count(&array);
    if (array.rank < 2 || pixels == 0)
        return fail(err, ERR_INVALID, "a picture needs two axes, and this has shape %s", shape);
    int64_t width = array.shape[array.rank - 1], height = array.shape[array.rank - 2];
    if (width * height != pixels)
        return fail_field(err, "index", "is required: a picture has two axes, and this has shape %s", shape);
    if (pixels > PIXELS_MAX || width > SIDE_MAX || height > SIDE_MAX)
        return fail(err, ERR_TOO_LARGE, "a picture has at most %d pixels, and %d on a side", PIXELS_MAX,
                    SIDE_MAX);

    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)width,
                       .height = (png_uint_32)height,
                       .format = is_coloured ? PNG_FORMAT_RGB : PNG_FORMAT_RGB_COLORMAP,
                       .flags = PNG_IMAGE_FLAG_FAST,
                       .colormap_entries = is_coloured ? 0 : SHADES + 1};
    struct colour palette[SHADES + 1] = {[SHADES] = {128, 128, 128}};
    for (int k = 0; k < SHADES; k++) palette[k] = colour_on_scale((double)k / (SHADES - 1));
    SCOPED(memory_free) uint8_t *shades = malloc(is_coloured ? 1 : (size_t)pixels);
    if (!shades) return fail_memory(err);
    if (!is_coloured) TRY(shades_fill(&array, low, high, shades, err));
    png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    *png = malloc(bytes);
    if (*png &&
        png_image_write_to_memory(&image, *png, &bytes, 0, is_coloured ? array.data : shades, 0, palette)) {
        *size = bytes;
        return OK;
    }
    free(*png);
    return fail_memory(err);
}
