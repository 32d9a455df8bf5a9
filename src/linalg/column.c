#include "src/linalg/column.h"

#include <float.h>

enum { STALLS_MAX = 3 }; /* passes in a row that fail to halve the true residual */
/* A rounded exact solution has a backward error of 1e-16; computing its residual adds a few times that. */
#define BACKWARD_ERROR_MAX 2e-15
/* Signs that x has run off along a null vector: a pass still changes it by this share, the residual is this
 * large, or x·A x is this share of |x|·|A||x|, which is rounding noise. */
#define SETTLED_CHANGE_MAX 1e-3
#define SETTLED_RESIDUAL_MAX 1e-2
#define ENERGY_SHARE_MIN 1e-14
/* A residual that is large, and yet this small beside the terms of A x, means that x is huge. */
#define HUGE_X_RESIDUAL_SHARE 1e-7

static struct user_column scaled_by(struct user_column column, int exponent) {
    column.half_scale[0] = ldexp(1, exponent / 2);
    column.half_scale[1] = ldexp(1, exponent - exponent / 2);
    return column;
}

double column_relative(const struct column *column, double residual_squared) {
    return residual_squared == 0 ? 0 : sqrt(residual_squared / column->b_norms.sum[NORM_PLAIN]);
}

/* The user's absolute tolerance, relative to ‖b‖. */
static double absolute_share(const struct column *column) {
    return ldexp(column->tolerances->absolute, -column->exponent) / sqrt(column->b_norms.sum[NORM_PLAIN]);
}

static double worst_of(const struct column *column) {
    return isnan(column->residual + column->scaled_residual)
               ? (double)INFINITY
               : larger(column->residual, column->scaled_residual);
}

static void norms_note(struct column *column, const struct tally *norms) {
    double scaled = norms->sum[NORM_SCALED];
    column->residual = column_relative(column, norms->sum[NORM_PLAIN]);
    column->scaled_residual = scaled == 0 ? 0 : sqrt(scaled / column->b_norms.sum[NORM_SCALED]);
    column->is_solved =
        worst_of(column) <= column->tolerances->relative || column->residual <= absolute_share(column);
}

/* No x can change the mean of the residual of a floating system. */
static double unreachable_mean(const struct column *column) {
    return column->op->traits.is_floating ? column->b_norms.sum[PLAIN_SUM] / (double)column->op->a.rows : 0;
}

static enum status residual_measure(struct column *column) {
    const struct linear_operator *op = column->op;
    struct tally norms;
    RUN_MAP(column->run, multiply, op->a.rows, op->a, column->x, 1, column->r);
    TRY(RUN_FOLD(column->run, residual, op->a.rows, &norms, column->b, op->row_weight, op->pinned,
                 unreachable_mean(column), column->r));
    norms_note(column, &norms);
    return OK;
}

static enum status consistency_check(const struct column *column) {
    double mean = unreachable_mean(column),
           share = column_relative(column, mean * mean * (double)column->op->a.rows);
    /* Below the last bound, the sum is the rounding of b's own elements. */
    if (column->is_solved ||
        !(share > column->tolerances->relative && share > absolute_share(column) && share > 1e-13))
        return OK;
    return fail(
        column->run->err, ERR_INCONSISTENT,
        "the system has no solution: every row of the matrix sums to zero, as with pure Neumann conditions, "
        "so rhs must sum to zero too, and its mean is %.3g; subtract that, or fix one unknown",
        ldexp(mean, column->exponent));
}

enum status column_start(struct column *column, struct user_column b, struct user_column x0) {
    const struct linear_operator *op = column->op;
    column->passes = column->stalls = 0;
    column->in_pass = false;
    column->best = column->lowest = INFINITY;
    TRY(RUN_FOLD(column->run, column_import, op->a.rows, &column->b_norms, scaled_by(b, -column->exponent),
                 scaled_by(x0, op->exponent - column->exponent), op->order, op->row_weight,
                 op->inverse_diagonal, op->pinned, column->b, column->x, column->r));
    if (!isfinite(column->b_norms.sum[NORM_SCALED]))
        return fail_field(column->run->err, "matrix",
                          "its rows differ in scale by more than 1e150; rescale them");
    column->has_guess = x0.values || x0.fill != 0;
    if (column->has_guess || op->pinned || op->traits.is_floating)
        TRY(residual_measure(column));
    else
        norms_note(column, &column->b_norms);
    /* A guess this far off holds no digit of the answer, and its square may overflow. With b = 0, any guess
     * is. */
    if (column->has_guess && !(worst_of(column) < 1 / DBL_EPSILON))
        return column_start(column, b, (struct user_column){0});
    return consistency_check(column);
}

enum status column_pass_begin(struct column *column, struct iteration *it, int index, int64_t limit) {
    /* The margin keeps a little drift from forcing another pass. At a stall, rounding in the large rows hides
     * what is left in the small ones, so each pass digs deeper. */
    double margin = (column->passes++ ? 0.5 : 0.99) * pow(1e-3, column->stalls);
    double relative = margin * column->tolerances->relative, absolute = margin * absolute_share(column);
    const double *norms = column->b_norms.sum;
    double ceiling = larger(1, worst_of(column)) / DBL_EPSILON;
    it->loop.state[index] = (struct krylov_state){
        .iterations = column->iterations,
        .limit = limit,
        .weigh = column->passes > 1,
        .goal = {.plain = relative * relative * norms[NORM_PLAIN],
                 .scaled = relative * relative * norms[NORM_SCALED],
                 .absolute = absolute * absolute * norms[NORM_PLAIN],
                 .ceiling = ceiling * ceiling * larger(norms[NORM_PLAIN], norms[NORM_SCALED])}};
    column->in_pass = true;
    bool holds_true_residual = !column->op->pinned && !column->op->traits.is_floating;
    return iteration_begin(it, index,
                           holds_true_residual ? column->residual * column->residual * norms[NORM_PLAIN]
                                               : (double)NAN);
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
    /* The first pass is never a stall, so nothing waits for the size of its change. */
    struct tally largest = {.max = {1, 1}};
    TRY(solution_sum(column, it, index, NULL, scaled_by((struct user_column){column->x, 1}, 0),
                     column->passes > 1 ? &largest : NULL));
    column->in_pass = false;
    column->change = largest.max[LARGEST_CHANGE] / largest.max[LARGEST_X];
    TRY(residual_measure(column));
    /* GMRES restarts by design, lowers only the scaled residual for sure, and has stalled only if that hardly
     * falls. */
    bool restarted = it->loop.state[index].stop == STOP_RESTART;
    double reached = restarted ? column->scaled_residual : worst_of(column);
    column->stalls = reached < (restarted ? 0.999 : 0.5) * column->best ? 0 : column->stalls + 1;
    column->best = fmin(column->best, reached);
    return OK;
}

/* The true residual no longer falls. That is an answer if rounding x alone explains it. */
static enum status stall_judge(struct column *column, const struct iteration *it, bool *is_final) {
    enum method method = it->attempt->method;
    struct error *err = column->run->err;
    struct tally found;
    TRY(RUN_FOLD(column->run, backward_error, column->op->a.rows, &found, column->op->a, column->b, column->x,
                 column->r, column->op->row_weight));
    double worst = worst_of(column), backward_error = found.max[BACKWARD_ERROR];
    /* CG can run along a null vector, and a guess can bring one. */
    bool has_energy = (method != METHOD_CG && !column->has_guess) ||
                      fabs(found.sum[ENERGY]) > ENERGY_SHARE_MIN * found.sum[ENERGY_BOUND];
    bool grows = !has_energy || !(column->change < SETTLED_CHANGE_MAX);
    /* Refinement with LU shows that x is right by itself. An iteration may only have got stuck. */
    bool has_settled = !grows && (method == METHOD_DIRECT || worst < SETTLED_RESIDUAL_MAX);
    bool is_at_rounding = has_settled && !it->direct.is_singular && backward_error <= BACKWARD_ERROR_MAX;
    column->is_solved = column->limited_by_rounding =
        is_at_rounding && column->tolerances->may_stop_at_rounding;
    if (column->is_solved || column->stalls < STALLS_MAX) return OK;
    *is_final |= is_at_rounding;
    if (is_at_rounding)
        return fail(err, ERR_NOT_CONVERGED,
                    "the residual stays at %.2g, above the tolerance of %g, with a backward error of %.1g: "
                    "float64 can do no better on this system; raise tolerance, or leave it out",
                    worst, column->tolerances->relative, backward_error);
    if (it->direct.is_singular ||
        (grows && found.max[LARGEST_R] < HUGE_X_RESIDUAL_SHARE * found.max[LARGEST_TERMS]))
        return fail(err, ERR_INCONSISTENT,
                    "the system has no solution: the matrix is singular to float64 precision, and the "
                    "residual stays at %.2g, so rhs is not in its range",
                    worst);
    return fail(err, ERR_NOT_CONVERGED,
                "%s has stalled at a residual of %.2g; the matrix may be singular, or need another method",
                method_names[method], worst);
}

enum status column_judge(struct column *column, const struct iteration *it, int index, bool *is_final) {
    enum method method = it->attempt->method;
    enum stop stop = it->loop.state[index].stop;
    struct error *err = column->run->err;
    if (column->is_solved) return OK;
    if (stop == STOP_INDEFINITE)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite or singular, and cg needs a positive definite one: iteration "
                    "%lld met a direction p with p'Ap <= 0",
                    (long long)column->iterations + 1);
    if (stop == STOP_BREAKDOWN && method == METHOD_CG)
        return fail(err, ERR_NOT_DEFINITE,
                    "the preconditioner is not positive definite, which cg needs; the matrix may be "
                    "indefinite or singular");
    if (stop == STOP_DIVERGED || isinf(worst_of(column)))
        return fail(err, ERR_DIVERGED,
                    "the residual of %s blew up by iteration %lld; the matrix may be singular, or need "
                    "another method",
                    method_names[method], (long long)column->iterations);
    return column->stalls > 0 && stop != STOP_LIMIT ? stall_judge(column, it, is_final) : OK;
}

enum status column_export(const struct column *column, const struct iteration *it, int index,
                          struct user_column to) {
    struct tally largest;
    TRY(solution_sum(column, it, index, column->op->order,
                     scaled_by(to, column->exponent - column->op->exponent), &largest));
    bool is_lost = isinf(largest.max[LARGEST_X]) || largest.max[LARGEST_X] < DBL_MIN / DBL_EPSILON;
    if (is_lost && column->is_solved && column->residual < 1 && column->b_norms.sum[NORM_PLAIN] > 0)
        return fail_field(column->run->err, "rhs",
                          "the solution is too large or too small for float64; rescale the system");
    return OK;
}

double column_fraction(const struct column *column) {
    double goal = fmax(column->tolerances->relative, absolute_share(column));
    return column->is_solved ? 1 : fmin(1, fmax(0, log(fmin(column->lowest, column->residual)) / log(goal)));
}
