/* The `reduce` kind: extremes, sums and norms of an array, as NumPy defines them. */
#pragma once

#include "src/base/array.h"
#include "src/kinds/fields.h"

struct reduce_params {
    json_t *array;
    struct any_json ops, axis;
    bool skip_nan;
};

enum reduction {
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_MAX_ABS,
    REDUCE_ARGMAX,
    REDUCE_ARGMIN,
    REDUCE_ARGMAX_ABS,
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_STD,
    REDUCE_NORM_1,
    REDUCE_NORM_2,
    REDUCE_NORM_INF,
    REDUCE_NORM_FRO,
    REDUCTIONS
};
extern const char *const reduction_names[REDUCTIONS + 1];

struct reductions {
    bool wanted[REDUCTIONS];
    int axis; /* -1 for the whole */
};

/* With no `array`, checks only what does not depend on its shape. */
MUST_USE enum status reductions_read(const struct reduce_params *params, const struct array *array,
                                     struct reductions *reductions, struct error *err);
