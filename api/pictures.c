/* A picture is drawn into the reply's buffer before any of it is sent, so a slow client holds no memory. */
#include "api/pictures.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/base/file.h"
#include "src/formats/picture.h"

/* Each band of a mesh's picture costs a pass over all its cells. */
enum { BAND_BYTES_MAX = 32 << 20 };

/* Elements in row-major order, a piece at a time. */
struct source {
    struct array array; /* only its dtype and shape are used */
    struct array (*read)(void *context, int64_t first);
    void *context;
};

static enum status extremes_find(struct exchange *x, const struct source *source, struct extremes *extremes) {
    *extremes = (struct extremes){.least = INFINITY, .most = -INFINITY};
    for (int64_t first = 0, count = array_count(&source->array); first < count;) {
        TRY(exchange_check(x));
        struct array piece = source->read(source->context, first);
        struct extremes found = array_extremes(&piece);
        extremes->least = MIN(extremes->least, found.least);
        extremes->most = MAX(extremes->most, found.most);
        first += array_count(&piece);
    }
    return OK;
}

static double query_bound(const struct exchange *x, const char *name, double value) {
    return json_object_get(x->query_json, name) ? value : (double)NAN;
}

static void on_bytes(void *buffer, const void *bytes, size_t size) {
    buffer_add(buffer, bytes, size);
}

static enum status reply_picture(struct exchange *x, const struct source *source, struct extremes *extremes) {
    SCOPED(picture_close) struct picture picture = {.write = on_bytes, .context = &x->out, .err = &x->err};
    TRY(picture_open(&picture, source->array));
    double low = query_bound(x, "vmin", x->query.vmin), high = query_bound(x, "vmax", x->query.vmax);
    if (x->query.extremes || (!picture.is_coloured && (isnan(low) || isnan(high))))
        TRY(extremes_find(x, source, extremes));
    TRY(picture_scale(&picture, low, high, *extremes));
    for (int64_t first = 0, count = array_count(&source->array); first < count;) {
        TRY(exchange_check(x));
        struct array piece = source->read(source->context, first);
        TRY(picture_add(&picture, &piece));
        first += array_count(&piece);
    }
    return reply_buffer(x, MHD_HTTP_OK, "image/png");
}

static struct array array_read(void *array, int64_t first) {
    (void)first;
    return *(const struct array *)array;
}

enum status reply_array_picture(struct exchange *x, const struct array *array) {
    struct source source = {.array = *array, .read = array_read, .context = (void *)array};
    return reply_picture(x, &source, &(struct extremes){0});
}

static struct array window_read(void *slice, int64_t first) {
    return slice_read(slice, first, WINDOW_ELEMENTS);
}

static struct source source_of_slice(struct slice *slice) {
    return (struct source){.array = slice->array, .read = window_read, .context = slice};
}

enum status slice_extremes(struct exchange *x, struct slice *slice, struct extremes *extremes) {
    struct source source = source_of_slice(slice);
    return extremes_find(x, &source, extremes);
}

enum status reply_slice_picture(struct exchange *x, struct slice *slice, struct extremes *extremes) {
    TRY(memory_claim(x, MIN(array_bytes(&slice->array), MEMORY_MEDIUM)));
    struct source source = source_of_slice(slice);
    return reply_picture(x, &source, extremes);
}

struct bands {
    struct raster raster;
    int64_t rows, top; /* the most in a band, and the first of the band in `pixels` */
    double *pixels;
};

static struct array band_read(void *context, int64_t first) {
    struct bands *bands = context;
    int64_t top = first / bands->raster.width, rows = MIN(bands->rows, bands->raster.height - top);
    if (top != bands->top) raster_draw(&bands->raster, top, rows, bands->pixels);
    bands->top = top;
    return array_vector(DTYPE_FLOAT64, bands->pixels, rows * bands->raster.width);
}

enum status reply_mesh_picture(struct exchange *x, const struct mesh_field *field,
                               struct extremes *extremes) {
    int64_t side = x->query.size, row_bytes = side * (int64_t)sizeof(double);
    struct bands bands = {.rows = MIN(side, BAND_BYTES_MAX / row_bytes), .top = -1};
    /* Cells name their nodes in any order, so all of the mesh stays mapped. */
    TRY(memory_claim(x, bands.rows * row_bytes + array_bytes(&field->points) + array_bytes(&field->cells) +
                            array_bytes(&field->values)));
    TRY(raster_open(&bands.raster, field, side, &x->err));
    SCOPED(memory_free) double *pixels = malloc((size_t)(bands.rows * row_bytes));
    if (!pixels) return fail_memory(&x->err);
    bands.pixels = pixels;
    struct source source = {
        .array = {.dtype = DTYPE_FLOAT64, .rank = 2, .shape = {bands.raster.height, bands.raster.width}},
        .read = band_read,
        .context = &bands};
    return reply_picture(x, &source, extremes);
}
