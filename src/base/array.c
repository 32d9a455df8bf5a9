#include "src/base/array.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/json.h"

#define DTYPE_NAME(name, text, kind, bytes) text,
const char *const dtype_names[DTYPE_COUNT + 1] = {DTYPES(DTYPE_NAME) NULL};

#define DTYPE_ROW(name, text, kind, bytes) {kind, bytes},
static const struct {
    char kind;
    int bytes;
} dtypes[] = {DTYPES(DTYPE_ROW)};

char dtype_kind(enum dtype dtype) {
    return dtypes[dtype].kind;
}

int dtype_bytes(enum dtype dtype) {
    return dtypes[dtype].bytes;
}

static int64_t product_or_max(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t array_count(const struct array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count = product_or_max(count, array->shape[axis]);
    return count;
}

int64_t array_bytes(const struct array *array) {
    return product_or_max(array_count(array), dtype_bytes(array->dtype));
}

bool array_is_vector(const struct array *array) {
    int long_axes = 0;
    for (int axis = 0; axis < array->rank; axis++) long_axes += array->shape[axis] > 1;
    return long_axes <= 1;
}

static int64_t column_major_position(const struct array *array, int64_t position) {
    int64_t stored = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        stored = stored * array->shape[axis] + position % array->shape[axis];
        position /= array->shape[axis];
    }
    return stored;
}

#define LOAD(type)                                                                                           \
    __extension__({                                                                                          \
        type loaded;                                                                                         \
        memcpy(&loaded, stored, sizeof loaded);                                                              \
        loaded;                                                                                              \
    })

void array_element(const struct array *array, int64_t position, void *element) {
    int bytes = dtypes[array->dtype].bytes;
    if (array->column_major) position = column_major_position(array, position);
    const unsigned char *stored = (const unsigned char *)array->data + position * bytes;
    if (!array->swapped) memcpy(element, stored, (size_t)bytes);
    for (int k = 0; array->swapped && k < bytes; k++) ((unsigned char *)element)[k] = stored[bytes - 1 - k];
}

double array_get(const struct array *array, int64_t position) {
    unsigned char copy[16] = {0};
    const unsigned char *stored = (const unsigned char *)array->data + position * dtypes[array->dtype].bytes;
    if (array->swapped || array->column_major) array_element(array, position, (void *)(stored = copy));
    switch (array->dtype) {
    case DTYPE_FLOAT64: return LOAD(double);
    case DTYPE_FLOAT32: return (double)LOAD(float);
    case DTYPE_FLOAT16: return float16_value(LOAD(uint16_t));
    case DTYPE_FLOAT128: return (double)LOAD(long double);
    case DTYPE_INT64: return (double)LOAD(int64_t);
    case DTYPE_INT32: return LOAD(int32_t);
    case DTYPE_INT16: return LOAD(int16_t);
    case DTYPE_INT8: return LOAD(int8_t);
    case DTYPE_UINT64: return (double)LOAD(uint64_t);
    case DTYPE_UINT32: return LOAD(uint32_t);
    case DTYPE_UINT16: return LOAD(uint16_t);
    case DTYPE_UINT8: return *stored;
    default: return *stored != 0;
    }
}

json_t *array_element_to_json(const struct array *array, int64_t position) {
    double value = array_get(array, position);
    if (dtypes[array->dtype].kind == 'f') return json_from_double(value);
    int64_t whole = 0;
    if (dtypes[array->dtype].bytes < (int)sizeof whole) return json_integer((json_int_t)value);
    array_element(array, position, &whole);
    return whole < 0 && value > 0 ? json_real(value) : json_integer(whole);
}

struct extremes array_extremes(const struct array *array) {
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0, count = array_count(array); i < count; i++) {
        double value = array_get_inline(array, i);
        if (isfinite(value)) least = MIN(least, value), most = MAX(most, value);
    }
    return (struct extremes){least, most};
}

const char *array_shape_text(const struct array *array, char text[SHAPE_TEXT_MAX]) {
    int used = snprintf(text, SHAPE_TEXT_MAX, "(");
    for (int axis = 0; axis < array->rank; axis++)
        used += snprintf(text + used, SHAPE_TEXT_MAX - (size_t)used, "%s%lld", axis ? ", " : "",
                         (long long)array->shape[axis]);
    snprintf(text + used, SHAPE_TEXT_MAX - (size_t)used, array->rank == 1 ? ",)" : ")");
    return text;
}

const char *array_position_text(const struct array *array, int64_t position, char text[SHAPE_TEXT_MAX]) {
    int64_t stride = array_count(array);
    int used = 0;
    text[0] = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        stride /= array->shape[axis];
        used +=
            snprintf(text + used, SHAPE_TEXT_MAX - (size_t)used, "[%lld]", (long long)(position / stride));
        position %= stride;
    }
    return text;
}

json_t *array_shape_to_json(const struct array *array) {
    json_t *shape = json_array();
    for (int axis = 0; axis < array->rank; axis++)
        json_array_append_new(shape, json_integer(array->shape[axis]));
    return shape;
}

enum status array_shape_from_json(struct array *array, const json_t *shape, struct error *err) {
    bool listed = json_is_array(shape);
    if (json_array_size(shape) > RANK_MAX) return fail(err, ERR_INVALID, "has more than %d axes", RANK_MAX);
    array->rank = listed ? (int)json_array_size(shape) : 1;
    for (int axis = 0; axis < array->rank; axis++) {
        const json_t *length = listed ? json_array_get(shape, (size_t)axis) : shape;
        if (!json_to_integer(length, &array->shape[axis]) || array->shape[axis] < 0)
            return fail(err, ERR_INVALID, "must be a list of lengths, such as [100, 100]");
    }
    return OK;
}
