/* Solves A x = b a few milliseconds at a time, so that the caller can report, save and cancel in between.
 *
 * The iteration finds a correction to x. Whenever it stops, the correction is added and the true residual
 * is computed; only that decides success. If the recurrence has drifted, it starts again from there. */
#pragma once

#include "src/linalg/operator.h"

struct solve_request {
    bool jacobi;
    double tolerance, absolute_tolerance;
    bool may_stop_at_rounding; /* succeed where float64 can do no better */
    int64_t max_iterations;
};

/* Finite numbers on the host, in the user's order. With no `values`, every element is `fill`. */
struct host_vector {
    const loose_float64 *values;
    double fill, largest_magnitude;
};

struct solve {
    /* For the caller to read. The residuals are relative, and true once `finished` is set. */
    bool finished, limited_by_rounding;
    double residual, scaled_residual;
    double *history; /* the relative residual at the start and after each iteration */
    int64_t iterations;

    struct run *run;
    const struct linear_operator *op;
    struct solve_request request;
    int exponent; /* b is held as 2^-exponent × the user's */
    real *b, *x;
    struct tally b_norms;
    int64_t history_room;
    double best;
    int passes, stalls;
    bool iterating;
    struct cg_vectors vectors;
    struct cg_state state;
    struct loop loop;
};

/* The device memory that a solve takes beside its operator. */
double solve_bytes(double rows);

/* Refuses a matrix that CG cannot solve. `history` holds `iterations` + 1 values of an interrupted solve that
 * reached x0, or is NULL. Memory comes from the run's arenas; call solve_close whatever happens. */
MUST_USE enum status solve_begin(struct solve *solve, struct run *run, const struct linear_operator *op,
                                 const struct solve_request *request, struct host_vector b,
                                 struct host_vector x0, const struct array *history);

/* Call until `finished`. A solve that ends without an answer returns why. */
MUST_USE enum status solve_advance(struct solve *solve);

/* Ends an unfinished solve where it stands, with true residuals. */
MUST_USE enum status solve_abandon(struct solve *solve);

/* Copies the newest x to the host, finished or not. */
MUST_USE enum status solve_export(struct solve *solve, double *x);

/* From 0 to 1, by orders of magnitude of the residual. */
double solve_fraction(const struct solve *solve);

void solve_close(struct solve *solve);
