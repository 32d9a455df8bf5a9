#include "src/linalg/refine.h"

/* The share of the goal that may be missing from a correction. */
#define MISSING_SHARE 0.1

static enum status x_largest(const struct corrector *corrector, const real *x, double *largest) {
    struct norms norms;
    TRY(vector_measure(corrector->it->run, corrector->it->op->a.rows, x, NULL, &norms, NULL));
    *largest = norms.largest;
    return OK;
}

enum status refine(struct corrector *corrector, const struct refinement *problem, double change_max,
                   double *error) {
    for (;;) {
        double size;
        TRY(x_largest(corrector, problem->x, &size));
        TRY(corrector_load_residual(corrector, problem->b, problem->x, NULL));
        double residual_goal = MISSING_SHARE * problem->goal * size / problem->gain;
        struct correction made;
        TRY(correction_solve(corrector, (struct norms){.two = residual_goal}, &made));
        correction_add(corrector, problem->x);
        *error = (made.d.largest + problem->gain * fmin(made.left, residual_goal)) / size + ROUNDOFF;
        if (*error <= problem->goal / 2) return OK;
        if (!(made.d.largest <= change_max)) return refinement_fail(corrector->it->run);
        change_max = made.d.largest / 2;
    }
}

enum status rounding_sensitivity(struct corrector *corrector, const struct refinement *problem, int digits,
                                 uint64_t seed, double *sensitivity) {
    const struct linear_operator *op = corrector->it->op;
    double size;
    struct tally found;
    TRY(x_largest(corrector, problem->x, &size));
    TRY(RUN_FOLD(corrector->it->run, rounding_effect, op->a.rows, &found, .a = op->a, .b = problem->b,
                 .x = problem->x, .pinned = op->pinned, .digits = digits, .seed = seed, .r = corrector->r));
    TRY(corrector_load(corrector, found.sum[EXACT_SUM]));
    struct correction made;
    TRY(correction_solve(corrector,
                         (struct norms){.two = MISSING_SHARE * problem->goal * size / problem->gain}, &made));
    *sensitivity = made.d.largest / size;
    return OK;
}
