/* Evidence that a matrix is singular, and that a system has no solution. */
#pragma once

#include "src/linalg/correction.h"

enum null_verdict {
    NULL_NONE,     /* A x = 0 has no solution but 0 */
    NULL_DOUBTFUL, /* some A x is lost in rounding, but x may belong to a part that is only weakly held */
    NULL_FOUND
};

struct null_vector {
    enum null_verdict verdict;
    double gain;        /* the most that a pass moved x, over the ‖W r‖₂ that it ended at */
    double uncertainty; /* of x, relative to its largest element */
};

/* Iterates on A x = 0 from a random x. What is left of it is a random null vector. Plain LU cannot do this.
 */
MUST_USE enum status null_vector_find(struct corrector *corrector, real *x, struct null_vector *found);

/* The least ‖b - A x‖₂ / ‖b‖₂ that the rounding of a consistent system cannot explain. */
double inconsistency_min(const struct linear_operator *op);

/* Looks for a y with Aᵀy = 0, which proves that ‖b - A x‖₂ ≥ |y·b| / ‖y‖₂ for every x. Gives that bound over
 * ‖b‖₂, or 0 if there is no proof. */
MUST_USE enum status inconsistency_prove(struct corrector *corrector, const real *b, double *share);
