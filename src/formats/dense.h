/* Checked views of an array in the types that solvers use. Each is the array's own memory where that already
 * has the type, and otherwise a row-major copy in `arena`. Messages call the array `name`. */
#pragma once

#include "src/base/run.h"

/* `count` finite numbers; an array of one number is repeated. Also gives their largest magnitude;
 * with no `largest`, they need not be finite. */
MUST_USE enum status dense_finite(struct run *run, struct arena *arena, const struct array *array,
                                  const char *name, int64_t count, const loose_float64 **values,
                                  double *largest);

/* Whole numbers from 0 to limit - 1. */
MUST_USE enum status dense_indices(struct run *run, struct arena *arena, const struct array *array,
                                   const char *name, int64_t limit, const loose_int32 **indices);

/* The same for the numbers of nodes, which start at `base` in the array. */
MUST_USE enum status dense_nodes(struct run *run, struct arena *arena, const struct array *array,
                                 int64_t base, int64_t nodes, const loose_int32 **indices);

/* `count` + 1 whole numbers that rise from 0 to `total`. */
MUST_USE enum status dense_offsets(struct run *run, struct arena *arena, const struct array *array,
                                   const char *name, int64_t count, int64_t total, const int64_t **offsets);
