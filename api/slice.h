/* The part of a row-major array that a query's `index` and `thin` ask for. Both calls narrow `array` in
 * place. Where that takes a copy, it belongs to the arena, whose pool should hold SLICE_BYTES_MAX and gets
 * the errors. */
#pragma once

#include "src/base/arena.h"
#include "src/base/array.h"

enum { SLICE_BYTES_MAX = 128 << 20 };

/* Each number picks along the next axis; a negative one counts from its end, and a colon keeps the axis. */
MUST_USE enum status slice_pick(struct arena *arena, struct array *array, const char *index);

/* Keeps at most `most` positions along each axis. Of m kept from n, the kth is k (n - 1) / (m - 1), rounded
 * down. */
MUST_USE enum status slice_thin(struct arena *arena, struct array *array, int64_t most);
