/* Further systems with the same matrix, which are solved to find out how good an answer is. They borrow the
 * first column of an open iteration, and each call runs to its end. */
#pragma once

#include "src/linalg/iteration.h"
#include "src/linalg/residual.h"

/* Is told of every few milliseconds' work, and may end it by returning a failure. */
struct observer {
    enum status (*notify)(void *context);
    void *context;
};

struct corrector {
    struct iteration *it;
    struct observer observer;
    int64_t limit;        /* on the iterations of one system */
    int64_t iterations;   /* of all so far */
    real *r, *d;          /* the right-hand side and the solution */
    struct norms r_norms; /* of W r */
};

/* For a corrector whose first three members are set. It stops the iteration's own columns. */
MUST_USE enum status corrector_open(struct corrector *corrector, struct arena *device);

/* Call after setting r. `sum` is that of its elements. */
MUST_USE enum status corrector_load(struct corrector *corrector, double sum);

/* Sets r = b - A x, computed in twice the precision. No b counts as 0. `terms` may be NULL, and otherwise
 * gets the 2-norm of all the terms of W A x. */
MUST_USE enum status corrector_load_residual(struct corrector *corrector, const real *b, const real *x,
                                             double *terms);

struct correction {
    struct norms d;
    double left;   /* ‖W (r - A d)‖₂ */
    bool is_exact; /* that meets the goal; otherwise only the recurrence did, and the rest is rounding */
};

/* Solves A d = r until either norm of W (r - A d) is within the goal's. It changes r. */
MUST_USE enum status correction_solve(struct corrector *corrector, struct norms goal,
                                      struct correction *made);

/* ERR_ILL_CONDITIONED, for corrections that do not shrink. */
MUST_USE enum status refinement_fail(struct run *run);

/* x += d */
void correction_add(const struct corrector *corrector, real *x);

/* Whether the status says that a method could not solve a system, and another might. */
static inline bool is_numerical_failure(enum status status) {
    return status == ERR_NOT_CONVERGED || status == ERR_DIVERGED || status == ERR_NOT_DEFINITE ||
           status == ERR_ILL_CONDITIONED;
}
