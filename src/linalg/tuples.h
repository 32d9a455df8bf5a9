/* Sorting tuples of node numbers on the device, and summing pairs into a matrix. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

/* A bound on the device memory that listing and sorting takes for each tuple, with the matrix that they make.
 */
enum { TUPLE_BYTES = 60 };

/* More than 2^31 - 1 are refused as ERR_TOO_LARGE. */
MUST_USE enum status tuples_alloc(struct arena *arena, int64_t count, int width, bool has_values,
                                  struct tuples *tuples);

/* Members are at most `largest`. Gives the sorted first members, and a mark, with room for one more, at the
 * start of each run of equals. */
MUST_USE enum status tuples_sort(struct run *run, struct arena *arena, struct tuples *tuples, int64_t largest,
                                 uint32_t **keys, int64_t **starts_run);

/* Columns may be up to `rows`, one past the square. With no values it gives only the pattern. */
MUST_USE enum status pairs_to_csr(struct run *run, struct arena *arena, struct tuples *pairs, int64_t rows,
                                  struct csr *a);
