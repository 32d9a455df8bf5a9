/* The part of a stored row-major array that a query's `index` and `thin` ask for. Its elements are fetched
 * as they are needed, so a slice of any size takes little memory. */
#pragma once

#include "api/mappings.h"
#include "src/base/array.h"

enum { WINDOW_ELEMENTS = 8192 };

struct slice {
    struct array array; /* its dtype and shape; `data` is its first element */
    struct axis {
        int64_t length, stride; /* before thinning, in elements */
    } axes[RANK_MAX];
    struct mappings *mappings; /* hold the elements */
    char *window;              /* for those that have been gathered */
};

/* All of the array. */
MUST_USE enum status slice_open(struct slice *slice, const struct array *array, struct mappings *mappings);

/* Each number picks along the next axis; a negative one counts from its end, and a colon keeps the axis. */
MUST_USE enum status slice_pick(struct slice *slice, const char *index, struct error *err);

/* Keeps at most `most` positions along each axis. Of m kept from n, the kth is k (n - 1) / (m - 1), rounded
 * down. */
void slice_thin(struct slice *slice, int64_t most);

/* A vector of its elements from a row-major position on: `most`, or WINDOW_ELEMENTS, or all that are left. It
 * lasts until the next call. */
struct array slice_read(struct slice *slice, int64_t first, int64_t most);

/* The same by columns, for a slice of two axes, with one call after another from position 0 on. It fills
 * `block`, which has room for `most` elements, with whole columns or else a part of one. */
struct array slice_read_columns(struct slice *slice, int64_t first, int64_t most, char *block);
