#include "api/slice.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/number.h"

/* The kernel maps this much around a page that is read. */
enum { FAULT_BYTES = 64 << 10 };

enum status slice_open(struct slice *slice, const struct array *array, struct mappings *mappings) {
    *slice = (struct slice){.array = *array, .mappings = mappings};
    int64_t stride = 1;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        slice->axes[axis] = (struct axis){.length = array->shape[axis], .stride = stride};
        stride *= array->shape[axis];
    }
    return ALLOC(mappings->arena, slice->window, (int64_t)WINDOW_ELEMENTS * dtype_bytes(array->dtype));
}

static void axis_pick(struct slice *slice, int axis, int64_t picked) {
    struct array *array = &slice->array;
    array->data = (const char *)array->data + picked * slice->axes[axis].stride * dtype_bytes(array->dtype);
    array->rank--;
    for (int k = axis; k < array->rank; k++) {
        array->shape[k] = array->shape[k + 1];
        slice->axes[k] = slice->axes[k + 1];
    }
}

enum status slice_pick(struct slice *slice, const char *index, struct error *err) {
    const struct array *array = &slice->array;
    char shape[SHAPE_TEXT_MAX];
    array_shape_text(array, shape);
    int axis = 0;
    for (const char *at = index, *end = index + strlen(index); at <= end; at++) {
        bool from_end = *at == '-', keeps = *at == ':';
        int64_t picked = 0;
        at = keeps ? at + 1 : number_parse_digits(at + from_end, end, &picked);
        if (!at || (*at && *at != ','))
            return fail_field(err, "index",
                              "must be whole numbers or colons with commas between them, such as 3,0 or :,5");
        if (from_end && axis < array->rank) picked = array->shape[axis] - picked;
        if (axis == array->rank || picked < 0 || picked >= array->shape[axis])
            return fail_field(err, "index", "%s is out of range for the shape %s", index, shape);
        if (keeps)
            axis++;
        else
            axis_pick(slice, axis, picked);
    }
    return OK;
}

void slice_thin(struct slice *slice, int64_t most) {
    for (int axis = 0; axis < slice->array.rank; axis++)
        slice->array.shape[axis] = MIN(slice->array.shape[axis], most);
}

static bool is_contiguous(const struct slice *slice) {
    int64_t stride = 1;
    for (int axis = slice->array.rank - 1; axis >= 0; axis--) {
        const struct axis *stored = &slice->axes[axis];
        if (stored->stride != stride || stored->length != slice->array.shape[axis]) return false;
        stride *= stored->length;
    }
    return true;
}

/* How many elements after the slice's first one the kth position along an axis lies. */
static int64_t axis_offset(const struct slice *slice, int axis, int64_t k) {
    const struct axis *stored = &slice->axes[axis];
    int64_t kept = slice->array.shape[axis];
    return stored->stride * (kept == stored->length ? k : k * (stored->length - 1) / MAX(1, kept - 1));
}

/* `previous` is the offset of the element fetched before, from which follows how much more is mapped now. */
static void element_fetch(const struct slice *slice, int64_t offset, int64_t *previous, char *element) {
    int64_t bytes = dtype_bytes(slice->array.dtype);
    memcpy(element, (const char *)slice->array.data + offset * bytes, (size_t)bytes);
    mappings_note_read(slice->mappings, MIN(llabs(offset - *previous) * bytes, FAULT_BYTES));
    *previous = offset;
}

struct array slice_read(struct slice *slice, int64_t first, int64_t most) {
    const struct array *array = &slice->array;
    int64_t count = MIN(MIN(most, WINDOW_ELEMENTS), array_count(array) - first),
            bytes = dtype_bytes(array->dtype);
    if (is_contiguous(slice)) {
        mappings_note_read(slice->mappings, count * bytes);
        return array_vector(array->dtype, (const char *)array->data + first * bytes, count);
    }
    for (int64_t k = 0, previous = 0; k < count; k++) {
        int64_t offset = 0, rest = first + k;
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            offset += axis_offset(slice, axis, rest % array->shape[axis]);
            rest /= array->shape[axis];
        }
        element_fetch(slice, offset, &previous, slice->window + k * bytes);
    }
    return array_vector(array->dtype, slice->window, count);
}

/* A row at a time, so that each page is mapped once for all the block's columns. */
struct array slice_read_columns(struct slice *slice, int64_t first, int64_t most, char *block) {
    const struct array *array = &slice->array;
    int64_t top = first % array->shape[0], left = first / array->shape[0];
    int64_t rows = MIN(most, array->shape[0] - top);
    int64_t columns = rows < array->shape[0] ? 1 : MIN(most / rows, array->shape[1] - left);
    int64_t bytes = dtype_bytes(array->dtype), previous = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            element_fetch(slice, axis_offset(slice, 0, top + row) + axis_offset(slice, 1, left + column),
                          &previous, block + (column * rows + row) * bytes);
    return array_vector(array->dtype, block, rows * columns);
}
