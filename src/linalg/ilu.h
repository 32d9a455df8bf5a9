/* Incomplete LU with no fill. It is factorised on the host and applied on the device, a level of independent
 * rows at a time. Rows are eliminated in the user's order where that gives few levels or the matrix is small,
 * and otherwise colour by colour. */
#pragma once

#include "src/linalg/operator.h"

struct ilu {
    struct csr lower, upper; /* without their diagonals; their rows are by level */
    int32_t *row;            /* the unknown of each */
    real *inverse_pivot;
    int lanes;
    int64_t level_count;
    int64_t *level_start; /* on the host */
};

MUST_USE enum status ilu_build(struct run *run, struct arena *host, struct arena *device,
                               const struct linear_operator *op, struct ilu *ilu);

void ilu_apply(struct run *run, const struct ilu *ilu, int columns, const real *in, real *out);
