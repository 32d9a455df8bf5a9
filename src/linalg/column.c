#include "src/linalg/column.h"

#include "src/linalg/singular.h"

enum { TIGHTENINGS_MAX = 3 };
/* A rounded exact solution has a backward error of 1e-16; computing its residual adds a few times that. */
#define BACKWARD_ERROR_MAX 2e-15
#define EXACT_GUESS_BACKWARD_ERROR 4e-16
/* The share of its residual that a guess may keep. Otherwise time steps that change x by less than the
 * tolerance would never change it at all. */
#define GUESS_RESIDUAL_SHARE 1e-2
#define ERROR_GOAL_MIN 1e-6
#define ERROR_MAX 1e-2
/* While the condition is unknown, a bound that misses its goal by more than this factor is probably loose. */
#define TIGHTENING_MAX 1e3
#define DOMINANT_INVERSE_MARGIN 10

static struct user_column scaled_by(struct user_column column, int exponent) {
    column.half_scale[0] = ldexp(1, exponent / 2);
    column.half_scale[1] = ldexp(1, exponent - exponent / 2);
    return column;
}

/* ---- Residuals and tolerances. */

static double ratio(double part, double whole) {
    return part == 0 ? 0 : part / whole;
}

double column_relative(const struct column *column, double residual_squared) {
    return ratio(sqrt(residual_squared), column->b_norms.plain);
}

/* The user's absolute tolerance, relative to ‖b‖. */
static double absolute_share(const struct column *column) {
    return ratio(ldexp(column->tolerances->absolute, -column->exponent), column->b_norms.plain);
}

static double loosest_tolerance(const struct column *column) {
    return fmax(column->tolerances->relative, absolute_share(column));
}

static double worst_of(const struct column *column) {
    return isnan(column->residual + column->scaled_residual)
               ? (double)INFINITY
               : larger(column->residual, column->scaled_residual);
}

bool column_meets_tolerance(const struct column *column) {
    return worst_of(column) <= column->tolerances->relative || column->residual <= absolute_share(column);
}

bool column_is_refuted_by(const struct column *column, double least_residual) {
    return least_residual > fmax(loosest_tolerance(column), inconsistency_min(column->op));
}

double column_error_goal(const struct column *column) {
    double tolerance = loosest_tolerance(column);
    return fmax(tolerance, fmin(ERROR_MAX, fmax(ERROR_GOAL_MIN, 100 * tolerance)));
}

static void residuals_note(struct column *column) {
    column->residual = ratio(column->measured.plain, column->b_norms.plain);
    column->scaled_residual = ratio(column->measured.scaled.two, column->b_norms.scaled);
}

enum status column_measure(struct column *column) {
    TRY(residual_compute(column->run, column->op, column->b, column->x, column->r, &column->measured));
    residuals_note(column);
    return OK;
}

static enum status backward_error_find(const struct column *column, double *backward_error) {
    struct tally found;
    TRY(RUN_FOLD(column->run, backward_error, column->op->a.rows, &found, .a = column->op->a, .b = column->b,
                 .x = column->x, .r = column->r));
    *backward_error = found.max[0];
    return OK;
}

/* ---- Verdicts. */

enum status column_accept(struct column *column, double error, bool *is_final) {
    double goal = column_error_goal(column);
    bool is_accurate = error <= fmax(goal, ERROR_MAX) || goal >= 1;
    if (!is_accurate) {
        *is_final = !column->condition->is_singular;
        return fail(
            column->run->err, ERR_ILL_CONDITIONED,
            "the system is too ill conditioned for float64: rounding leaves an error of about %.1g of "
            "x's largest element, so not even two digits can be trusted",
            error);
    }
    if (!column_meets_tolerance(column) && !column->tolerances->may_stop_at_rounding) {
        *is_final = true;
        return fail(column->run->err, ERR_NOT_CONVERGED,
                    "the residual stays at %.2g, above the tolerance of %g: %s can do no better on this "
                    "system; raise tolerance, or leave it out",
                    worst_of(column), column->tolerances->relative, operator_format(column->op));
    }
    column->is_solved = true;
    column->awaits_check = false;
    column->error_estimate = error;
    column->limited_by_rounding |= !column_meets_tolerance(column) || (error > goal && goal < 1);
    return OK;
}

/* What rounding left of a zero singular value can absorb any b, at the price of a huge x. With entries in
 * float64, rounding that x then shows in the residual. */
bool column_may_be_inconsistent(const struct column *column) {
    return column->condition->is_singular &&
           (!column_meets_tolerance(column) || column->op->traits.digits < DBL_MANT_DIG);
}

/* A bound takes the entries as exact, which says too little of a matrix that may be singular to float32. */
static bool needs_check(const struct column *column, struct error_bound bound) {
    if (column->condition->gain > 0) return column_may_be_inconsistent(column);
    return at_input_precision(column->op, bound.rounding) > ERROR_MAX;
}

enum status column_conclude(struct column *column, bool *is_final) {
    struct error_bound bound = error_bound_best(column->condition, column->op, &column->measured);
    double goal = column_error_goal(column);
    if (column->b_norms.plain == 0) bound = (struct error_bound){0};
    bool is_vouched_for = column->awaits_check || !needs_check(column, bound);
    /* A tolerance of 1 asks for no digit. */
    if ((bound.total <= goal && is_vouched_for) || goal >= 1)
        return column_accept(column, bound.total, is_final);
    bool can_tighten = is_vouched_for && !column->is_stalled && column->tightenings < TIGHTENINGS_MAX &&
                       bound.rounding <= goal / 10 &&
                       (column->condition->gain > 0 || bound.total <= TIGHTENING_MAX * goal);
    /* A check has used r. */
    if (can_tighten && column->awaits_check) TRY(column_measure(column));
    column->awaits_check = !can_tighten;
    if (!can_tighten) return OK;
    column->tightenings++;
    column->demand = INFINITY;
    column->scaled_demand = column->scaled_residual * goal / bound.total / (1 + column->tightenings);
    return OK;
}

/* ---- Starting. */

/* Some proofs that there is no solution need only sums of b. */
static enum status consistency_check(struct column *column, const struct tally *of_b) {
    const struct linear_operator *op = column->op;
    if (column_is_refuted_by(column, column_relative(column, of_b->sum[NORM_IN_EMPTY_ROWS]))) {
        int32_t row = (int32_t)tally_found(of_b, 0);
        if (op->order) TRY(DOWNLOAD(column->run, &row, op->order + row, 1));
        return fail(column->run->err, ERR_INCONSISTENT,
                    "the system has no solution: row %d (counting from 0) of the matrix is empty, and rhs is "
                    "not 0 there",
                    row);
    }
    if (!op->traits.is_floating) return OK;
    double mean = of_b->sum[PLAIN_SUM] / (double)op->a.rows;
    double share = column_relative(column, mean * mean * (double)op->a.rows);
    if (column_is_refuted_by(column, share))
        return fail(column->run->err, ERR_INCONSISTENT,
                    "the system has no solution: every row of the matrix sums to zero, as with pure Neumann "
                    "conditions, "
                    "so rhs must sum to zero too, and its mean is %.3g; subtract that, or fix one unknown",
                    ldexp(mean, column->exponent));
    /* The sum is then the rounding of data in float32. */
    column->limited_by_rounding = share > loosest_tolerance(column) && op->traits.digits < DBL_MANT_DIG;
    if (column->limited_by_rounding) residual_project(column->run, op, column->b, of_b->sum[PLAIN_SUM]);
    return OK;
}

static enum status guess_demand(struct column *column) {
    double backward_error = 1;
    if (column->residual <= absolute_share(column)) return OK;
    if (column->measured.scaled.two <= 10 * residual_floor(column->op, column->measured.x))
        TRY(backward_error_find(column, &backward_error));
    if (backward_error <= EXACT_GUESS_BACKWARD_ERROR) return OK;
    column->demand = GUESS_RESIDUAL_SHARE * column->residual;
    column->scaled_demand = GUESS_RESIDUAL_SHARE * column->scaled_residual;
    return OK;
}

enum status column_start(struct column *column, struct user_column b, struct user_column x0) {
    const struct linear_operator *op = column->op;
    column->passes = column->tightenings = 0;
    column->in_pass = column->awaits_check = column->is_stalled = column->is_centred =
        column->limited_by_rounding = false;
    column->demand = column->scaled_demand = 0;
    column->progress = (struct progress){.best = INFINITY};
    column->lowest = column->error_estimate = INFINITY;
    struct tally of_b;
    TRY(RUN_FOLD(column->run, column_import, op->a.rows, &of_b, .from_b = scaled_by(b, -column->exponent),
                 .from_x = scaled_by(x0, op->exponent - column->exponent), .order = op->order,
                 .weight = op->row_weight, .inverse_diagonal = op->inverse_diagonal, .pinned = op->pinned,
                 .b = column->b, .x = column->x, .r = column->r));
    if (!isfinite(of_b.sum[NORM_SCALED]))
        return fail_field(column->run->err, "matrix",
                          "its rows differ in scale by more than 1e150; rescale them");
    column->b_norms.plain = sqrt(of_b.sum[NORM_PLAIN]);
    column->b_norms.scaled = sqrt(of_b.sum[NORM_SCALED]);
    column->measured = (struct residual){.plain = column->b_norms.plain,
                                         .scaled = {column->b_norms.scaled, column->b_norms.scaled},
                                         .r_share = INFINITY};
    residuals_note(column);
    TRY(consistency_check(column, &of_b));
    bool has_guess = x0.values || x0.fill != 0;
    if (has_guess || op->pinned || op->traits.is_floating) TRY(column_measure(column));
    /* A guess this far off holds no digit of the answer, and its square may overflow. With b = 0, any guess
     * is. */
    if (has_guess && (!(worst_of(column) < 1 / DBL_EPSILON) || column->b_norms.plain == 0))
        return column_start(column, b, (struct user_column){0});
    if (has_guess) TRY(guess_demand(column));
    bool is_final;
    return column_meets_tolerance(column) && column->demand == 0 ? column_conclude(column, &is_final) : OK;
}

/* ---- Passes. */

static double squared(double value) {
    return value * value;
}

enum status column_pass_begin(struct column *column, struct iteration *it, int index, int64_t limit) {
    /* The margin keeps a little drift from forcing another pass. At a stall, rounding in the large rows hides
     * what is left in the small ones, so each pass digs deeper. */
    double margin = (column->passes++ ? 0.5 : 0.99) * pow(1e-3, column->progress.stalls);
    /* Under a dominant diagonal the residual gathers in a few rows, where it is larger than its norm
     * suggests. One more iteration then costs less than another pass. */
    if (column->passes == 1 && column->op->traits.inverse_margin <= DOMINANT_INVERSE_MARGIN) margin = 0.25;
    double plain = column->tolerances->relative, scaled = plain;
    if (column->demand > 0) {
        plain = fmin(plain, column->demand);
        scaled = fmin(scaled, column->scaled_demand);
    }
    plain *= margin;
    scaled *= margin;
    double absolute = margin * absolute_share(column);
    if (column->tightenings > 0) {
        plain = INFINITY;
        scaled = column->scaled_demand;
        absolute = 0;
    }
    double ceiling = larger(1, worst_of(column)) / DBL_EPSILON;
    it->loop.state[index] = (struct krylov_state){
        .iterations = column->iterations,
        .limit = limit,
        .weigh = column->passes > 1 || column->tightenings > 0,
        .goal = {.plain = squared(plain * column->b_norms.plain),
                 .scaled = squared(scaled * column->b_norms.scaled),
                 .absolute = squared(absolute * column->b_norms.plain),
                 .ceiling = squared(ceiling * larger(column->b_norms.plain, column->b_norms.scaled))}};
    column->in_pass = true;
    bool holds_true_residual = !column->op->pinned && !column->op->traits.is_floating;
    return iteration_begin(it, index, holds_true_residual ? squared(column->measured.plain) : (double)NAN);
}

static enum status solution_sum(const struct column *column, const struct iteration *it, int index,
                                const int32_t *order, struct user_column to, struct tally *largest) {
    struct solution_sum_args sum = {.x = column->x, .order = order, .to = to};
    if (column->in_pass) {
        struct krylov_vectors v = krylov_shifted(it->loop.vectors, index * column->op->a.rows);
        sum.correction = v.x;
        sum.direction = v.p;
        sum.owed = it->loop.state[index].owed;
    }
    return column->run->backend->kernels->solution_sum(column->run->stream, &sum, column->op->a.rows,
                                                       largest);
}

enum status column_pass_end(struct column *column, const struct iteration *it, int index) {
    TRY(solution_sum(column, it, index, NULL, scaled_by((struct user_column){column->x, 1}, 0), NULL));
    column->in_pass = false;
    TRY(column_measure(column));
    /* GMRES lowers only the scaled residual for sure. */
    enum stop stop = it->loop.state[index].stop;
    progress_note(&column->progress, stop == STOP_RESTART ? column->scaled_residual : worst_of(column), stop);
    if (stop == STOP_CONVERGED) column->demand = 0;
    return OK;
}

static enum status factors_fail(const struct column *column) {
    return fail(column->run->err, ERR_ILL_CONDITIONED,
                "the matrix is singular, or too close to that for float64: the residual stays at %.2g",
                worst_of(column));
}

/* The true residual no longer falls. That may be an answer if rounding alone explains it. */
static enum status stall_judge(struct column *column, const struct iteration *it, bool *is_final) {
    /* A guess may have brought a constant so large that it leaves no digits for the rest. */
    if (column->op->traits.is_floating && !column->is_centred) {
        column->is_centred = true;
        TRY(vector_centre(column->run, column->op->a.rows, column->x));
        return column_measure(column);
    }
    double backward_error;
    TRY(backward_error_find(column, &backward_error));
    bool is_last = column->progress.stalls >= STALLS_MAX;
    double floor = at_input_precision(column->op, residual_floor(column->op, column->measured.x));
    column->is_stalled = backward_error <= BACKWARD_ERROR_MAX ||
                         (is_last && column->measured.scaled.two <= 10 * floor) ||
                         (is_last && it->attempt->is_least_squares && column_meets_tolerance(column));
    if (column->is_stalled) return column_conclude(column, is_final);
    if (!is_last) return OK;
    if (it->attempt->method == METHOD_DIRECT) return factors_fail(column);
    return fail(column->run->err, ERR_NOT_CONVERGED,
                "%s has stalled at a residual of %.2g; the matrix may be singular, or need another method",
                method_names[it->attempt->method], worst_of(column));
}

enum status column_judge(struct column *column, const struct iteration *it, int index, bool *is_final) {
    enum method method = it->attempt->method;
    enum stop stop = it->loop.state[index].stop;
    struct error *err = column->run->err;
    if (column_meets_tolerance(column) && column->demand == 0) return column_conclude(column, is_final);
    if (stop == STOP_INDEFINITE)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite or singular, and cg needs a positive definite one: iteration "
                    "%lld met a direction p with p'Ap <= 0",
                    (long long)column->iterations + 1);
    if (stop == STOP_BREAKDOWN && method == METHOD_CG)
        return fail(err, ERR_NOT_DEFINITE,
                    "the preconditioner is not positive definite, which cg needs; the matrix may be "
                    "indefinite or singular");
    if (method == METHOD_DIRECT && isinf(worst_of(column))) return factors_fail(column);
    if (stop == STOP_DIVERGED || isinf(worst_of(column)))
        return fail(err, ERR_DIVERGED,
                    "the residual of %s blew up by iteration %lld; the matrix may be singular, or need "
                    "another method",
                    method_names[method], (long long)column->iterations);
    return column->progress.stalls > 0 && stop != STOP_LIMIT ? stall_judge(column, it, is_final) : OK;
}

enum status column_export(const struct column *column, const struct iteration *it, int index,
                          struct user_column to) {
    struct tally largest;
    TRY(solution_sum(column, it, index, column->op->order,
                     scaled_by(to, column->exponent - column->op->exponent), &largest));
    bool is_lost = isinf(largest.max[LARGEST_X]) || largest.max[LARGEST_X] < DBL_MIN / DBL_EPSILON;
    if (is_lost && column->is_solved && column->residual < 1 && column->b_norms.plain > 0)
        return fail_field(column->run->err, "rhs",
                          "the solution is too large or too small for float64; rescale the system");
    return OK;
}

double column_fraction(const struct column *column) {
    if (column->is_solved) return 1;
    return fmin(1, fmax(0, log(fmin(column->lowest, column->residual)) / log(loosest_tolerance(column))));
}
