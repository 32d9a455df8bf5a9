/* One method with one preconditioner, on up to COLUMNS_MAX right-hand sides in step. For each column it takes
 * a residual in loop.vectors.r, and builds a correction in loop.vectors.x until that column's state has a
 * stop. */
#pragma once

#include "src/linalg/amg.h"
#include "src/linalg/direct.h"
#include "src/linalg/ilu.h"
#include "src/linalg/strategy.h"

/* Where preconditioners and estimates are kept between jobs, as in struct task. */
enum keepsake { KEEP_HIERARCHY, KEEP_COARSENING, KEEP_ILU, KEEP_CONDITION, KEEPSAKE_COUNT };
struct keeper {
    void *context;
    enum status (*open)(void *context, enum keepsake what, struct cached **cached);
    enum status (*publish)(void *context, struct cached *cached);
    bool may_reuse_coarsening;
};

/* Publishes a copy of `value` if `built` is OK, and otherwise nothing, so that other jobs stop waiting for
 * it. Returns `built`. */
MUST_USE enum status keeper_store(const struct keeper *keeper, struct cached *cached, enum status built,
                                  const void *value, size_t bytes);

/* Follows the true residual from pass to pass. A stall is a pass that fails to halve it. */
enum { STALLS_MAX = 3 };
struct progress {
    double best;
    int stalls; /* in a row */
};

void progress_note(struct progress *progress, double residual, enum stop stop);

struct iteration {
    struct run *run;
    const struct linear_operator *op;
    struct attempt *attempt;
    struct arena device, host;
    struct loop loop;
    real size[COLUMNS_MAX]; /* a power of two near each column's row-scaled ‖b‖ */
    bool reused_coarsening;

    struct amg_cycle cycle;
    const struct ilu *ilu;
    struct gmres *gmres;
    struct direct direct;
};

/* For an iteration that has its run, op, attempt and sizes, and whose loop has its columns, history, and
 * vectors x, r, p and q. Call iteration_close whatever the result. */
MUST_USE enum status iteration_open(struct iteration *it, const struct keeper *keeper);
void iteration_close(struct iteration *it);

/* Starts a column afresh. Its state must hold the goal, the counts and nothing else. `r_squared` is ‖r‖², or
 * NaN if that is not known. */
MUST_USE enum status iteration_begin(struct iteration *it, int column, double r_squared);
MUST_USE enum status iteration_advance(struct iteration *it);
/* Drops whatever the columns are doing. */
void iteration_stop(struct iteration *it);

/* The parts in other files. precondition_apply is the loop's callback. */
MUST_USE enum status precondition_open(struct iteration *it, const struct keeper *keeper);
void precondition_apply(void *iteration, const real *in, real *out);
MUST_USE enum status gmres_open(struct iteration *it);
MUST_USE enum status gmres_advance(struct iteration *it);
void gmres_stop(struct gmres *gmres);
