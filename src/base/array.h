/* A view of a dense array in host memory, in whatever form its file had. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "src/base/error.h"

/* Enumerator, NumPy's name, NumPy's kind letter, bytes. float128 is the platform's long double. */
#define DTYPES(X)                                                                                            \
    X(DTYPE_FLOAT64, "float64", 'f', 8)                                                                      \
    X(DTYPE_FLOAT32, "float32", 'f', 4)                                                                      \
    X(DTYPE_FLOAT16, "float16", 'f', 2)                                                                      \
    X(DTYPE_FLOAT128, "float128", 'f', 16)                                                                   \
    X(DTYPE_INT64, "int64", 'i', 8)                                                                          \
    X(DTYPE_INT32, "int32", 'i', 4)                                                                          \
    X(DTYPE_INT16, "int16", 'i', 2)                                                                          \
    X(DTYPE_INT8, "int8", 'i', 1)                                                                            \
    X(DTYPE_UINT64, "uint64", 'u', 8)                                                                        \
    X(DTYPE_UINT32, "uint32", 'u', 4)                                                                        \
    X(DTYPE_UINT16, "uint16", 'u', 2)                                                                        \
    X(DTYPE_UINT8, "uint8", 'u', 1)                                                                          \
    X(DTYPE_BOOL, "bool", 'b', 1)

#define DTYPE_ENUMERATOR(name, text, kind, bytes) name,
enum dtype { DTYPES(DTYPE_ENUMERATOR) DTYPE_COUNT };

extern const char *const dtype_names[DTYPE_COUNT + 1];
char dtype_kind(enum dtype dtype);
int dtype_bytes(enum dtype dtype);

#ifdef __CUDACC__
__host__ __device__
#endif
    /* IEEE 754 binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
    static inline double
    float16_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude =
        (exponent ? (double)((int64_t)(1024 + fraction) << (exponent - 1)) : fraction) * 0x1p-24;
    if (exponent == 31) magnitude = fraction ? (double)NAN : (double)INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

/* Members of a zip archive start at any byte, and are read where they lie. */
typedef double loose_float64 __attribute__((aligned(1)));
typedef int64_t loose_int64 __attribute__((aligned(1)));
typedef int32_t loose_int32 __attribute__((aligned(1)));

enum { RANK_MAX = 8, SHAPE_TEXT_MAX = 24 * RANK_MAX };

struct array {
    enum dtype dtype;
    int rank; /* 0 for a single number */
    int64_t shape[RANK_MAX];
    const void *data;  /* not owned, and not always aligned */
    bool swapped;      /* the other byte order */
    bool column_major; /* the first axis runs fastest */
};

static inline struct array array_vector(enum dtype dtype, const void *data, int64_t length) {
    return (struct array){.dtype = dtype, .rank = 1, .shape = {length}, .data = data};
}

/* Both give INT64_MAX where the product overflows. */
int64_t array_count(const struct array *array);
int64_t array_bytes(const struct array *array);

/* Whether at most one axis is longer than 1: a list, a row or a column. */
bool array_is_vector(const struct array *array);

/* The element at a row-major position. */
double array_get(const struct array *array, int64_t position);
/* The same, for long loops: the usual kind of array takes no call. */
static inline double array_get_inline(const struct array *array, int64_t position) {
    bool is_usual = array->dtype == DTYPE_FLOAT64 && !array->swapped && !array->column_major;
    return is_usual ? ((const loose_float64 *)array->data)[position] : array_get(array, position);
}
/* The same in its own dtype, and in this machine's byte order. */
void array_element(const struct array *array, int64_t position, void *element);
/* Whole numbers stay exact, up to 2^63. */
json_t *array_element_to_json(const struct array *array, int64_t position);

/* Of the finite elements. If there is none, `least` is infinity and `most` minus infinity. */
struct extremes {
    double least, most;
};
struct extremes array_extremes(const struct array *array);

/* "(2, 3)", as Python writes it. Returns `text`. */
const char *array_shape_text(const struct array *array, char text[SHAPE_TEXT_MAX]);

/* "[1][2]" for a row-major position. Returns `text`. */
const char *array_position_text(const struct array *array, int64_t position, char text[SHAPE_TEXT_MAX]);

json_t *array_shape_to_json(const struct array *array);
/* Takes a list of whole numbers, or one. */
MUST_USE enum status array_shape_from_json(struct array *array, const json_t *shape, struct error *err);
