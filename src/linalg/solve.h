/* Solves A X = B a few milliseconds at a time, so that the caller can report, save and cancel in between.
 * Columns go in groups of COLUMNS_MAX. When an attempt fails, the next of the strategy starts the group's
 * unsolved columns again from x0. */
#pragma once

#include "src/linalg/check.h"

/* Finite numbers on the host: rows × columns, row-major, or one column for all. With no `values`, every
 * element is `fill`. */
struct host_columns {
    const loose_float64 *values;
    int64_t columns;
    double fill, largest_magnitude;
};

struct solve_request {
    enum method method;
    enum preconditioner preconditioner;
    struct tolerances tolerances;
    int64_t max_iterations; /* for a column, over all attempts */
    struct host_columns b, x0;
    struct array history; /* if it has data: that of an interrupted solve, which reached x0 */
    struct keeper keeper;
};

struct solve {
    /* For the caller to read. The residuals are the worst column's, and true once `finished` is set. */
    bool finished, limited_by_rounding, reused_coarsening;
    double residual, scaled_residual, error_estimate;
    struct condition condition;
    int64_t check_iterations; /* spent on estimating the error and refining x */
    double *history;          /* the relative residual at the start and after each iteration */
    int64_t iterations;
    struct strategy strategy;
    struct attempt *attempt; /* the newest */

    /* The caller may set this. A check runs to its end within one advance, and tells it on the way. */
    struct observer observer;

    struct run *run;
    const struct linear_operator *op;
    struct solve_request request;
    real *staged_b, *staged_x0, *staged_x; /* as the user has them, on the device */
    int64_t history_room, first_iteration, attempt_start[COLUMNS_MAX];
    double (*step_history)[LOOP_STEPS_MAX];
    struct krylov_vectors vectors;
    real *b, *x;
    int64_t first_column;
    int column_count;
    struct column columns[COLUMNS_MAX];
    struct iteration it; /* open while it has a run */
};

/* The device memory that the cheapest method takes beside the operator. Others, and checks, ask the pool for
 * more. */
double solve_bytes(double rows, double columns);

/* Memory comes from the run's arenas. Call solve_close whatever happens. */
MUST_USE enum status solve_begin(struct solve *solve, struct run *run, const struct linear_operator *op,
                                 const struct solve_request *request);

/* Call until `finished`. A solve that ends without an answer returns why. */
MUST_USE enum status solve_advance(struct solve *solve);

/* Ends an unfinished solve where it stands, with true residuals. */
MUST_USE enum status solve_abandon(struct solve *solve);

/* Copies the newest X to the host, finished or not. Columns that have not been started are 0. */
MUST_USE enum status solve_export(struct solve *solve, double *x);

double solve_fraction(const struct solve *solve);

void solve_close(struct solve *solve);
