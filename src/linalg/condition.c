#include "src/linalg/condition.h"

#include <sys/param.h>

#include "src/linalg/refine.h"
#include "src/linalg/singular.h"

/* A random right-hand side holds about 1 of every mode, so this is the chance that one stays hidden. */
#define RANDOM_RESIDUAL_MAX 1e-4
/* An element of its solution is the 2-norm of a row of the inverse times a standard normal number, which may
 * be small by chance. A residual over many rows is seldom aligned with that row, which is a margin too. */
static double random_margin(int64_t rows) {
    return fmax(16, 3000 / sqrt((double)rows));
}

/* For an M-matrix, if W A v ≥ 1 - s in every row, then ‖A⁻¹W⁻¹‖∞ ≤ ‖v‖∞ / (1 - s). */
#define POSITIVE_RESIDUAL_MAX 0.5
/* If rounding the entries changes the test solution by more, it has decided the smallest singular value. */
#define SENSITIVITY_MAX 0.05
enum { SENSITIVITY_SAMPLES = 2 };

/* No x solves a floating system with a positive right-hand side. */
static bool takes_positive_probe(const struct linear_operator *op) {
    return op->traits.is_m_matrix && !op->traits.is_floating;
}

static enum status probe_load(struct corrector *corrector) {
    struct run *run = corrector->it->run;
    const struct linear_operator *op = corrector->it->op;
    bool is_positive = takes_positive_probe(op);
    RUN_MAP(run, probe_fill, op->a.rows, .mean = is_positive ? op->sign : 0,
            .spread = is_positive ? 0 : sqrt(3), .weight = op->row_weight, .pinned = op->pinned,
            .to = corrector->r);
    double sum = 0;
    if (op->traits.is_floating)
        TRY(vector_measure(run, op->a.rows, corrector->r, NULL, &corrector->r_norms, &sum));
    return corrector_load(corrector, sum);
}

/* The test solution in d is so large that rounding may have made it. */
static enum status probe_verify(struct corrector *corrector, const struct correction *made, double gain,
                                bool *is_rounded_away) {
    struct run *run = corrector->it->run;
    const struct linear_operator *op = corrector->it->op;
    SCRATCH(scratch, run->device);
    real *b, *x;
    TRY(ALLOC(&scratch, b, op->a.rows));
    TRY(ALLOC(&scratch, x, op->a.rows));
    TRY(probe_load(corrector));
    RUN_MAP(run, vector_mix, op->a.rows, .to = b, .a = 1, .first = corrector->r);
    RUN_MAP(run, vector_mix, op->a.rows, .to = x, .a = 1, .first = corrector->d);
    double error;
    if (!made->is_exact)
        TRY(refine(corrector, &(struct refinement){.b = b, .x = x, .gain = gain, .goal = 0.4},
                   made->d.largest / 2, &error));
    for (uint64_t seed = 0; seed < SENSITIVITY_SAMPLES && !*is_rounded_away; seed++) {
        double sensitivity;
        TRY(rounding_sensitivity(corrector,
                                 &(struct refinement){.x = x, .gain = gain, .goal = SENSITIVITY_MAX},
                                 op->traits.digits, seed, &sensitivity));
        *is_rounded_away = !(sensitivity <= SENSITIVITY_MAX);
    }
    if (!*is_rounded_away) return OK;
    return fail(run->err, ERR_ILL_CONDITIONED,
                "the matrix is too close to singular: rounding its entries to %s is enough to change x "
                "altogether; lower the contrast between its coefficients, or tie down the part that floats",
                operator_format(op));
}

static enum status probe_solve(struct corrector *corrector, struct condition *condition,
                               bool *is_rounded_away) {
    const struct linear_operator *op = corrector->it->op;
    bool is_positive = takes_positive_probe(op);
    struct norms goal = {.two = is_positive ? POSITIVE_RESIDUAL_MAX : RANDOM_RESIDUAL_MAX,
                         .largest = is_positive ? POSITIVE_RESIDUAL_MAX : 0};
    struct correction made;
    TRY(probe_load(corrector));
    TRY(correction_solve(corrector, goal, &made));
    struct condition found = {.gain = fmax(1, made.d.largest) * (is_positive ? 1 / (1 - POSITIVE_RESIDUAL_MAX)
                                                                             : random_margin(op->a.rows)),
                              .is_of_largest = is_positive};
    double rounding =
        at_input_precision(op, error_bound_by(&found, op, &(struct residual){.x = made.d}).rounding);
    if (!made.is_exact || rounding > SENSITIVITY_MAX)
        TRY(probe_verify(corrector, &made, found.gain, is_rounded_away));
    *condition = found;
    return OK;
}

/* Leaves the run's error as it was, unless it is cancelled or the like. */
static enum status null_search(struct corrector *corrector, struct null_vector *found, bool *has_verdict) {
    struct run *run = corrector->it->run;
    struct error before = *run->err;
    SCRATCH(scratch, run->device);
    real *x;
    TRY(ALLOC(&scratch, x, corrector->it->op->a.rows));
    enum status status = null_vector_find(corrector, x, found);
    *has_verdict = status == OK;
    if (!is_numerical_failure(status)) TRY(status);
    *run->err = before;
    return OK;
}

/* With a singular matrix the test system has no solution, and a method may take any time to notice. So the
 * probe and the search for a null vector take turns, with a limit that grows. */
enum status condition_estimate(struct corrector *corrector, int64_t usual, struct condition *condition,
                               bool *is_final) {
    const struct attempt *attempt = corrector->it->attempt;
    bool can_search = attempt->method != METHOD_DIRECT || attempt->is_least_squares, has_verdict = false;
    int64_t limit = corrector->limit;
    for (int64_t allowed = 6 * usual + 100;; allowed *= 8) {
        corrector->limit = MIN(allowed, limit);
        bool is_rounded_away = false;
        enum status status = probe_solve(corrector, condition, &is_rounded_away);
        bool was_cut_short = corrector->it->loop.state[0].stop == STOP_LIMIT && allowed < limit;
        struct null_vector null = {0};
        if (is_numerical_failure(status) && can_search && !has_verdict)
            TRY(null_search(corrector, &null, &has_verdict));
        corrector->limit = limit;
        if (has_verdict && null.verdict == NULL_FOUND) {
            *condition = (struct condition){.gain = fmax(1, null.gain), .is_singular = true};
            return OK;
        }
        *is_final = is_rounded_away && has_verdict;
        if (!is_numerical_failure(status) || !was_cut_short) return status;
    }
}
