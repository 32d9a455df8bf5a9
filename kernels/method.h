/* An iterative method is a list of phases over one state struct, and the back ends are drivers of that list.
 *
 * For a method M, its header gives:
 *   struct M_vectors   device pointers
 *   struct M_state     the scalars, starting with `struct progress progress`
 *   M_load(v, s, i)    every vector's element i; the compiler drops those that a phase does not use.
 *                      Drivers load several indices before they store any, to keep memory busy.
 *   M_PHASES           each an UPDATE(M, phase), a SUM(M, phase, terms) or a PRODUCT(M, phase, terms, in,
 * out), which is a SUM that first sets out = A in. The last is not an UPDATE. M_PRIVATE          vectors
 * whose element i only index i touches, the busiest first. A driver may hold them on the chip. and for each
 * phase: PHASE_at(v, s, i, loaded)   the work at one index, returning its terms PHASE_then(s, totals) the
 * scalar step, once all terms are summed; an UPDATE has none */
#pragma once

#include "kernels/matrix.h"

enum { TERMS_MAX = 3 };

struct terms {
    double term[TERMS_MAX];
};

BODY struct terms terms_of(double first, double second, double third) {
    struct terms terms = {{first, second, third}};
    return terms;
}

enum stop { STOP_NONE, STOP_CONVERGED, STOP_LIMIT, STOP_INDEFINITE, STOP_DIVERGED };

struct progress {
    int64_t iterations, limit;
    double residual_squared; /* by the recurrence */
    enum stop stop;          /* no phase runs once it is set */
};

/* Squared norms to reach: ‖r‖² and ‖weight × r‖² both, or else ‖r‖² alone. */
struct goal {
    double plain, scaled, absolute;
};
