#include "api/slice.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/number.h"

/* Keeps position `picked` of an axis. Along any but the first, that takes a copy. */
static enum status axis_pick(struct arena *arena, struct array *array, int axis, int64_t picked) {
    int64_t length = array->shape[axis], blocks = 1;
    for (int k = 0; k < axis; k++) blocks *= array->shape[k];
    memmove(array->shape + axis, array->shape + axis + 1,
            sizeof *array->shape * (size_t)(--array->rank - axis));
    int64_t block_bytes = blocks ? array_bytes(array) / blocks : 0;
    const char *first = (const char *)array->data + picked * block_bytes;
    array->data = first;
    if (blocks <= 1) return OK;
    char *copy;
    if (ALLOC(arena, copy, blocks * block_bytes) != OK)
        return fail(arena->pool->err, ERR_TOO_LARGE,
                    "slices across later axes may take %d bytes; pick along the first axes too",
                    SLICE_BYTES_MAX);
    for (int64_t k = 0; k < blocks; k++)
        memcpy(copy + k * block_bytes, first + k * length * block_bytes, (size_t)block_bytes);
    array->data = copy;
    return OK;
}

enum status slice_pick(struct arena *arena, struct array *array, const char *index) {
    struct error *err = arena->pool->err;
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
            TRY(axis_pick(arena, array, axis, picked));
    }
    return OK;
}

enum status slice_thin(struct arena *arena, struct array *array, int64_t most) {
    struct array whole = *array;
    for (int axis = 0; axis < array->rank; axis++) array->shape[axis] = MIN(whole.shape[axis], most);
    int64_t count = array_count(array), bytes = dtype_bytes(array->dtype);
    if (count == array_count(&whole)) return OK;
    char *copy;
    if (ALLOC(arena, copy, count * bytes) != OK)
        return fail(arena->pool->err, ERR_TOO_LARGE, "a thinned output may take %d bytes; thin it more",
                    SLICE_BYTES_MAX);
    for (int64_t k = 0; k < count; k++) {
        int64_t position = 0, stride = 1, rest = k;
        for (int axis = array->rank - 1; axis >= 0; axis--) {
            int64_t kept = array->shape[axis];
            position += stride * (rest % kept * (whole.shape[axis] - 1) / MAX(1, kept - 1));
            stride *= whole.shape[axis];
            rest /= kept;
        }
        array_element(&whole, position, copy + k * bytes);
    }
    array->data = copy;
    return OK;
}
