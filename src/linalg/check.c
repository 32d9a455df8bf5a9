#include "src/linalg/check.h"

#include "src/linalg/condition.h"
#include "src/linalg/refine.h"
#include "src/linalg/singular.h"

/* Only a null vector makes x so large that rounding it leaves a residual beyond this. */
#define SINGULAR_RESIDUAL_MAX 1e-3

enum status check_prepare(struct corrector *corrector, const struct keeper *keeper, int64_t usual,
                          struct condition *condition, bool *is_final) {
    struct cached *cached;
    TRY(keeper->open(keeper->context, KEEP_CONDITION, &cached));
    if (!cached->value)
        TRY(keeper_store(keeper, cached, condition_estimate(corrector, usual, condition, is_final), condition,
                         sizeof *condition));
    *condition = *(const struct condition *)cached->value;
    return OK;
}

enum status check_consistency(struct corrector *corrector, const struct column *column) {
    double share;
    TRY(inconsistency_prove(corrector, column->b, &share));
    if (!column_is_refuted_by(column, share)) return OK;
    return fail(column->run->err, ERR_INCONSISTENT,
                "the system has no solution: the matrix is singular to %s precision, and rhs is not in its "
                "range, so no x has a residual below %.2g",
                operator_format(column->op), share);
}

/* Refinement would only chase the part of the residual that no x can remove. */
static enum status singular_accept(struct corrector *corrector, struct column *column, bool *is_final) {
    if (!(column->residual <= SINGULAR_RESIDUAL_MAX) && !column_meets_tolerance(column))
        return fail(column->run->err, ERR_ILL_CONDITIONED,
                    "the matrix is singular, and x has grown until its rounding leaves a residual of %.2g",
                    column->residual);
    /* This residual needs no allowance for its own rounding. */
    TRY(corrector_load_residual(corrector, column->b, column->x, NULL));
    double error = column->condition->gain * corrector->r_norms.two / column->measured.x.largest + ROUNDOFF;
    return column_accept(column, error, is_final);
}

/* A sample may be small by chance, so more are taken once one matters. */
static enum status sensitivity_find(struct corrector *corrector, struct refinement problem, double *largest) {
    enum { SAMPLES = 3 };
    *largest = 0;
    for (uint64_t seed = 0; seed < SAMPLES; seed++) {
        double sample;
        TRY(rounding_sensitivity(corrector, &problem, DBL_MANT_DIG, seed, &sample));
        *largest = fmax(*largest, sample);
        if (*largest < problem.goal / 10) break;
        problem.goal = fmax(problem.goal, *largest);
    }
    return OK;
}

static enum status refined_accept(struct corrector *corrector, struct column *column, bool *is_final) {
    struct refinement problem = {
        .b = column->b, .x = column->x, .gain = column->condition->gain, .goal = column_error_goal(column)};
    double error, sensitivity;
    TRY(refine(corrector, &problem, INFINITY, &error));
    TRY(sensitivity_find(corrector, problem, &sensitivity));
    TRY(column_measure(column));
    return column_accept(column, error + sensitivity, is_final);
}

enum status check_column(struct corrector *corrector, struct column *column, bool *is_final) {
    if (column_may_be_inconsistent(column)) {
        *is_final = true;
        TRY(check_consistency(corrector, column));
        *is_final = false;
    }
    TRY(column_conclude(column, is_final));
    if (!column->awaits_check) return OK;
    return column->condition->is_singular ? singular_accept(corrector, column, is_final)
                                          : refined_accept(corrector, column, is_final);
}
