/* Which methods to try on a matrix, and in what order. It rests on the request and the matrix alone. */
#pragma once

#include "src/linalg/choices.h"
#include "src/linalg/operator.h"

struct attempt {
    enum method method;
    enum preconditioner preconditioner;
    const char *reason;
    int64_t budget;        /* iterations, around which the next one takes over; 0 for no limit */
    enum status only_if;   /* OK, or how an earlier one must have failed for this one to be worth trying */
    bool is_least_squares; /* the direct method, in the form that suits a singular matrix */

    /* How it went. */
    bool was_tried;
    int64_t iterations;
    double residual;
    struct error outcome;
    int levels; /* of multigrid */
    double complexity;
};

enum { ATTEMPTS_MAX = 8 };

struct strategy {
    int count;
    struct attempt attempts[ATTEMPTS_MAX];
};

/* Refuses a method that cannot work on this matrix. */
MUST_USE enum status strategy_choose(const struct linear_operator *op, enum method method,
                                     enum preconditioner preconditioner, struct strategy *strategy,
                                     struct error *err);

/* What to try after `failed`, or NULL. */
struct attempt *strategy_next(struct strategy *strategy, const struct attempt *failed);
