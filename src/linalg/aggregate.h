/* Groups the rows of one multigrid level into aggregates. */
#pragma once

#include "kernels/backend.h"
#include "src/base/run.h"

/* Fills `aggregate` with each row's, or -1 where smoothing alone will do. */
MUST_USE enum status aggregates_find(struct run *run, const struct csr *a, const struct rows *rows,
                                     int32_t *aggregate, int64_t *count);
