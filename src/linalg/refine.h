/* Accuracy beyond what a residual in float64 can show, for ill-conditioned matrices. */
#pragma once

#include "src/linalg/correction.h"

struct refinement {
    const real *b; /* may be NULL for rounding_sensitivity */
    real *x;
    double gain; /* as in struct condition */
    double goal; /* for the error, relative to ‖x‖∞ */
};

/* Iterative refinement, with residuals in twice the precision. Each correction is solved until `gain` says
 * that nothing of the goal's size is missing from it, so it measures the error of the x before it. It fails
 * unless each is at most half of the last, and the first at most `change_max`. */
MUST_USE enum status refine(struct corrector *corrector, const struct refinement *problem, double change_max,
                            double *error);

/* How far x would move, relative to ‖x‖∞, if the entries of A and b had been rounded otherwise to `digits`
 * binary digits. Each seed gives another sample. It is found to a tenth of the goal. */
MUST_USE enum status rounding_sensitivity(struct corrector *corrector, const struct refinement *problem,
                                          int digits, uint64_t seed, double *sensitivity);
