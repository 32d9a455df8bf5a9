#include "src/formats/field_view.h"

#include <math.h>
#include <sys/param.h>

/* Nodes may be in any order, so memory is asked for them early. */
enum { CELLS_AHEAD = 16 };

/* In pixels, whose centres are at whole numbers. */
struct vertex {
    double x, y, value;
};

/* A row at a time, so that a long sliver costs only its length. */
static void triangle_draw(const struct vertex v[3], double *pixels, int64_t width, int64_t first,
                          int64_t rows) {
    double highest = MIN(v[0].y, MIN(v[1].y, v[2].y)), lowest = MAX(v[0].y, MAX(v[1].y, v[2].y));
    double top = highest > (double)first ? ceil(highest) : (double)first,
           bottom = MIN((double)(first + rows - 1), lowest);
    for (int64_t y = (int64_t)top; (double)y <= bottom; y++) {
        struct vertex left = {INFINITY}, right = {-INFINITY};
        for (int k = 0; k < 3; k++) {
            /* Both triangles at an edge walk it upwards, so that they leave no gap. */
            const struct vertex *a = &v[k], *b = &v[(k + 1) % 3], *low = a->y < b->y ? a : b,
                                *high = a->y < b->y ? b : a;
            if (low->y == high->y || (double)y < low->y || (double)y > high->y) continue;
            double share = ((double)y - low->y) / (high->y - low->y);
            struct vertex crossing = {low->x + share * (high->x - low->x), 0,
                                      low->value + share * (high->value - low->value)};
            if (crossing.x < left.x) left = crossing;
            if (crossing.x > right.x) right = crossing;
        }
        if (!(left.x < right.x)) continue;
        for (int64_t x = (int64_t)fmax(0, ceil(left.x)); x < width && (double)x <= right.x; x++)
            pixels[(y - first) * width + x] =
                left.value + ((double)x - left.x) / (right.x - left.x) * (right.value - left.value);
    }
}

enum status raster_open(struct raster *raster, const struct mesh_field *field, int64_t side,
                        struct error *err) {
    const loose_float64 *points = field->points.data;
    int64_t axes = field->points.shape[1];
    double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (int64_t node = 0; node < field->points.shape[0]; node++)
        for (int axis = 0; axis < axes && axis < 3; axis++) {
            double at = points[node * axes + axis];
            low[axis] = at < low[axis] ? at : low[axis];
            high[axis] = at > high[axis] ? at : high[axis];
        }
    double scale = (double)side / fmax(high[0] - low[0], high[1] - low[1]);
    if (field->cells.shape[1] != 3 || high[2] > low[2] || !isfinite(scale) || scale == 0)
        return fail(err, ERR_INVALID, "a picture needs triangles in a plane of constant z; ask for .vtu");
    *raster = (struct raster){.field = field,
                              .width = (int64_t)fmax(1, round((high[0] - low[0]) * scale)),
                              .height = (int64_t)fmax(1, round((high[1] - low[1]) * scale)),
                              .left = low[0],
                              .top = high[1],
                              .scale = scale};
    return OK;
}

void raster_draw(const struct raster *raster, int64_t first, int64_t rows, double *pixels) {
    const struct mesh_field *field = raster->field;
    const loose_float64 *points = field->points.data;
    int64_t axes = field->points.shape[1], width = raster->width;
    double left = raster->left, top = raster->top, scale = raster->scale;
    for (int64_t k = 0; k < width * rows; k++) pixels[k] = (double)NAN;
    const loose_int32 *corners = field->cells.data;
    int64_t value_bytes = dtype_bytes(field->values.dtype);
    for (int64_t cell = 0, count = field->cells.shape[0]; cell < count; cell++) {
        struct vertex v[3];
        for (int k = 0; k < 3; k++) {
            int64_t node = corners[3 * cell + k], later = corners[3 * MIN(cell + CELLS_AHEAD, count - 1) + k];
            __builtin_prefetch(points + later * axes);
            __builtin_prefetch((const char *)field->values.data + later * value_bytes);
            v[k] = (struct vertex){(points[node * axes] - left) * scale - 0.5,
                                   (top - points[node * axes + 1]) * scale - 0.5,
                                   array_get_inline(&field->values, node)};
        }
        triangle_draw(v, pixels, width, first, rows);
    }
}
