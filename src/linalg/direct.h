/* Sparse LU by SuperLU, on the host. It runs in a child process, because it can be neither cancelled nor held
 * to a memory limit in any other way. */
#pragma once

#include <sys/types.h>

#include "src/linalg/operator.h"

/* The child is this same program, which must call direct_serve when this is its only argument. */
#define DIRECT_ARGUMENT "--direct"
int direct_serve(int link);

/* What the child is sent first, followed by the CSR arrays. It answers with one byte, which says whether a
 * pivot was zero, or exits if it has no memory. Then each vector that it is sent comes back solved. */
struct direct_order {
    int64_t rows, entries, memory_bytes;
    /* 0 for plain LU. Otherwise the singular value, with rows scaled to 1, below which least squares leaves x
     * alone. */
    double regularisation;
};

struct direct {
    pid_t child; /* 0 if there is none */
    int link;
    int64_t rows, memory_bytes;
    real *vector;
    struct arena *host; /* is charged for the child's memory */
    int64_t charged_bytes;
};

/* With `is_least_squares`, solves give regularised least-squares solutions. Without, a zero pivot is
 * ERR_ILL_CONDITIONED. Call direct_close whatever the result. */
MUST_USE enum status direct_open(struct run *run, struct arena *host, const struct linear_operator *op,
                                 bool is_least_squares, struct direct *direct);

/* Both vectors are on the device. */
MUST_USE enum status direct_solve(struct run *run, struct direct *direct, const real *b, real *x);
void direct_close(struct direct *direct);
