/* One right-hand side on its way to an answer.
 *
 * An iteration finds a correction to x. Whenever it stops, which ends a pass, the correction is added and the
 * true residual is computed. If the recurrence has drifted, another pass starts from there. Success needs
 * both a small true residual and a small bound on the error in x; a column that lacks the second awaits a
 * check (check.h). */
#pragma once

#include "src/linalg/iteration.h"
#include "src/linalg/residual.h"

struct tolerances {
    double relative, absolute;
    bool may_stop_at_rounding; /* succeed where float64 can do no better */
};

struct column {
    struct run *run;
    const struct linear_operator *op;
    const struct tolerances *tolerances;
    const struct condition *condition;
    real *b, *x, *r; /* in the solver's order, and as 2^-exponent × the user's b */
    int exponent;

    bool is_solved, awaits_check, limited_by_rounding;
    double residual, scaled_residual; /* relative, and true unless a pass is under way */
    double error_estimate;            /* infinite until it is solved */
    int64_t iterations;

    struct {
        double plain, scaled;
    } b_norms;
    struct residual measured;
    /* Relative residuals that the next pass must reach whatever the tolerance; 0 for none. */
    double demand, scaled_demand;
    int tightenings; /* demands that were made to lower the error */
    bool in_pass, is_stalled, is_centred;
    int passes;
    struct progress progress;
    double lowest; /* residual by the recurrence, in this attempt */
};

/* For a column whose members up to `exponent` are set. Starts it from x0, which may solve it. */
MUST_USE enum status column_start(struct column *column, struct user_column b, struct user_column x0);

/* `it` has this column at `index`. A pass may take it up to `limit` iterations in all. */
MUST_USE enum status column_pass_begin(struct column *column, struct iteration *it, int index, int64_t limit);
MUST_USE enum status column_pass_end(struct column *column, const struct iteration *it, int index);

/* After a pass: OK if the column is solved, or awaits a check, or another pass may help. Here and below,
 * *is_final is set with a failure if no other method could do better. */
MUST_USE enum status column_judge(struct column *column, const struct iteration *it, int index,
                                  bool *is_final);

/* For a column whose residual is as small as was asked, or as it can be. By the best bound on its error, it
 * is then solved, or needs another pass, or awaits a check. */
MUST_USE enum status column_conclude(struct column *column, bool *is_final);

/* Makes x the answer, unless its error or residual is too large for that. */
MUST_USE enum status column_accept(struct column *column, double error, bool *is_final);

/* Recomputes r and the residuals from x. */
MUST_USE enum status column_measure(struct column *column);

/* Writes the newest x, solved or not, in the user's scale and order. */
MUST_USE enum status column_export(const struct column *column, const struct iteration *it, int index,
                                   struct user_column to);

static inline bool column_needs_pass(const struct column *column) {
    return !column->is_solved && !column->awaits_check;
}

bool column_meets_tolerance(const struct column *column);
/* Whether the matrix is singular, and the residual does not show that b is in its range. */
bool column_may_be_inconsistent(const struct column *column);
/* Whether a relative residual that no x can get below rules out success. */
bool column_is_refuted_by(const struct column *column, double least_residual);
double column_error_goal(const struct column *column);
double column_relative(const struct column *column, double residual_squared);
/* From 0 to 1, by orders of magnitude of the residual. */
double column_fraction(const struct column *column);
