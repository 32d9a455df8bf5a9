/* One right-hand side on its way to an answer.
 *
 * An iteration finds a correction to x. Whenever it stops, which ends a pass, the correction is added and the
 * true residual is computed; only that decides success. If the recurrence has drifted, another pass starts
 * from there. */
#pragma once

#include "src/linalg/iteration.h"

struct tolerances {
    double relative, absolute;
    bool may_stop_at_rounding; /* succeed where float64 can do no better */
};

struct column {
    struct run *run;
    const struct linear_operator *op;
    const struct tolerances *tolerances;
    real *b, *x, *r; /* in the solver's order, and as 2^-exponent × the user's b */
    int exponent;

    bool is_solved, limited_by_rounding;
    double residual, scaled_residual; /* relative, and true unless a pass is under way */
    int64_t iterations;

    struct tally b_norms;
    bool has_guess, in_pass;
    int passes, stalls;
    double lowest;       /* residual by the recurrence, in this attempt */
    double best, change; /* the last pass's correction, relative to x */
};

/* For a column whose first seven members are set. Starts it from x0, and says whether that solves it. */
MUST_USE enum status column_start(struct column *column, struct user_column b, struct user_column x0);

/* `it` has this column at `index`. A pass may take it up to `limit` iterations in all. */
MUST_USE enum status column_pass_begin(struct column *column, struct iteration *it, int index, int64_t limit);
MUST_USE enum status column_pass_end(struct column *column, const struct iteration *it, int index);

/* After a pass: OK if the column is solved or another pass may help. *is_final says that no other method
 * could do better. */
MUST_USE enum status column_judge(struct column *column, const struct iteration *it, int index,
                                  bool *is_final);

/* Writes the newest x, solved or not, in the user's scale and order. */
MUST_USE enum status column_export(const struct column *column, const struct iteration *it, int index,
                                   struct user_column to);

double column_relative(const struct column *column, double residual_squared);
/* From 0 to 1, by orders of magnitude of the residual. */
double column_fraction(const struct column *column);
