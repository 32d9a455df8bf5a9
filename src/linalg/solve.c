#include "src/linalg/solve.h"

#include <float.h>
#include <string.h>
#include <sys/param.h>

enum {
    SOLVE_VECTORS = 6,
    STALLS_MAX = 3, /* passes in a row that fail to halve the true residual */
};
/* A rounded exact solution has a backward error of 1e-16; computing its residual adds a few times that. */
#define BACKWARD_ERROR_MAX 2e-15
/* Below this share of |x|·|A||x|, x·A x is rounding noise: x has run off along a null vector. */
#define ENERGY_SHARE_MIN 1e-14
#define ROUNDING_RESIDUAL_MAX 1e-2

double solve_bytes(double rows) {
    return (SOLVE_VECTORS + 1) * sizeof(real) * rows + (256 << 10); /* the rest is the driver's */
}

static enum status cg_applies(const struct traits *traits, struct error *err) {
    if (traits->asymmetry.row >= 0)
        return fail(err, ERR_NOT_SYMMETRIC,
                    "the matrix is not symmetric, which CG needs: A[%lld][%lld] differs from A[%lld][%lld] "
                    "(counting from 0)",
                    (long long)traits->asymmetry.row, (long long)traits->asymmetry.column,
                    (long long)traits->asymmetry.column, (long long)traits->asymmetry.row);
    if (traits->zero_diagonal_row >= 0)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite, and CG needs a positive definite one: the diagonal is zero in "
                    "row %lld (counting from 0)",
                    (long long)traits->zero_diagonal_row);
    if (traits->positive_row >= 0 && traits->negative_row >= 0)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite, and CG needs a positive definite one: the diagonal is "
                    "positive in row %lld and negative in row %lld (counting from 0)",
                    (long long)traits->positive_row, (long long)traits->negative_row);
    return OK;
}

/* Makes room for `more` entries after the present one. */
static enum status history_reserve(struct solve *solve, int64_t more) {
    int64_t needed = solve->iterations + 1 + more;
    if (needed <= solve->history_room) return OK;
    double *larger_history;
    TRY(ALLOC(solve->run->host, larger_history, 2 * needed));
    if (solve->history)
        memcpy(larger_history, solve->history, sizeof *solve->history * (size_t)(solve->iterations + 1));
    arena_free(solve->run->host, solve->history);
    solve->history = larger_history;
    solve->history_room = 2 * needed;
    return OK;
}

static enum status vector_import(struct solve *solve, struct host_vector from, real sign, int exponent,
                                 real *to, struct tally *norms) {
    const struct linear_operator *op = solve->op;
    real *staged = from.values ? solve->vectors.q : NULL;
    if (staged) {
        run_enter(solve->run, STAGE_LOAD);
        UPLOAD(solve->run, staged, from.values, op->a.rows);
        run_enter(solve->run, STAGE_SETUP);
    }
    return RUN_FOLD(solve->run, vector_import, op->a.rows, norms, staged, op->row_weight, from.fill,
                    op->order, exponent, sign, to);
}

static double relative(const struct solve *solve, int norm, double squared) {
    return squared == 0 ? 0 : sqrt(squared / solve->b_norms.sum[norm]);
}

static enum status residual_measure(struct solve *solve) {
    const struct linear_operator *op = solve->op;
    struct tally norms;
    TRY(RUN_FOLD(solve->run, residual, op->a.rows, &norms, op->a, solve->b, solve->x, op->row_weight,
                 op->pinned, solve->vectors.r));
    solve->residual = solve->history[solve->iterations] = relative(solve, NORM_PLAIN, norms.sum[NORM_PLAIN]);
    solve->scaled_residual = relative(solve, NORM_SCALED, norms.sum[NORM_SCALED]);
    return OK;
}

static enum status guess_import(struct solve *solve, struct host_vector x0) {
    const struct linear_operator *op = solve->op;
    struct tally unused;
    TRY(vector_import(solve, x0, 1, op->exponent - solve->exponent, solve->x, &unused));
    if (op->pinned)
        RUN_MAP(solve->run, solution_pin, op->a.rows, op->pinned, solve->b, op->inverse_diagonal, solve->x);
    run_enter(solve->run, STAGE_SOLVE);
    return residual_measure(solve);
}

enum status solve_begin(struct solve *solve, struct run *run, const struct linear_operator *op,
                        const struct solve_request *request, struct host_vector b, struct host_vector x0,
                        const struct array *history) {
    *solve = (struct solve){.run = run, .op = op, .request = *request, .best = INFINITY};
    solve->loop.a = &op->a;
    solve->loop.arena = run->device;
    TRY(cg_applies(&op->traits, run->err));
    struct cg_vectors *v = &solve->vectors;
    real **vectors[SOLVE_VECTORS] = {&solve->b, &solve->x, &v->x, &v->r, &v->p, &v->q};
    for (int k = 0; k < SOLVE_VECTORS; k++) TRY(ALLOC(run->device, *vectors[k], op->a.rows));
    v->weight = op->row_weight;
    /* A constant diagonal only scales the system, and CG takes the same steps without it. */
    if (request->jacobi && op->diagonal_varies) v->inverse_diagonal = op->inverse_diagonal;

    solve->iterations = history ? array_count(history) - 1 : 0;
    TRY(history_reserve(solve, 0));
    for (int64_t k = 0; k < solve->iterations; k++) solve->history[k] = array_get(history, k);

    const struct host_vector zero = {0};
    solve->exponent = b.largest_magnitude > 0 ? ilogb(b.largest_magnitude) : 0;
    TRY(vector_import(solve, b, op->sign, -solve->exponent, solve->b, &solve->b_norms));
    if (!isfinite(solve->b_norms.sum[NORM_SCALED]))
        return fail_field(run->err, "matrix", "its rows differ in scale by more than 1e150; rescale them");
    TRY(guess_import(solve, b.largest_magnitude > 0 ? x0 : zero));
    /* A guess this far off holds no digit of the answer, and its square may overflow. */
    if (x0.largest_magnitude > 0 && !(solve->scaled_residual < 1 / DBL_EPSILON))
        TRY(guess_import(solve, zero));
    return OK;
}

/* The user's absolute tolerance, relative to ‖b‖. */
static double absolute_share(const struct solve *solve) {
    return ldexp(solve->request.absolute_tolerance, -solve->exponent) / sqrt(solve->b_norms.sum[NORM_PLAIN]);
}

static bool is_met(const struct solve *solve) {
    double tolerance = solve->request.tolerance;
    return (solve->residual <= tolerance && solve->scaled_residual <= tolerance) ||
           solve->residual <= absolute_share(solve);
}

static enum status pass_begin(struct solve *solve) {
    struct tally rz;
    TRY(RUN_FOLD(solve->run, cg_begin, solve->op->a.rows, &rz, solve->vectors));
    /* The margin keeps a little drift from forcing another pass. */
    double margin = solve->passes++ ? 0.5 : 0.99;
    /* At a stall, rounding in the large rows hides what is left in the small ones, so each pass digs deeper.
     */
    margin *= pow(1e-3, solve->stalls);
    double tolerance = margin * solve->request.tolerance, absolute = margin * absolute_share(solve);
    const double *norms = solve->b_norms.sum;
    solve->state = (struct cg_state){
        .progress = {.iterations = solve->iterations, .limit = solve->request.max_iterations},
        .goal = {.plain = tolerance * tolerance * norms[NORM_PLAIN],
                 .scaled = tolerance * tolerance * norms[NORM_SCALED],
                 .absolute = absolute * absolute * norms[NORM_PLAIN]},
        .rz = rz.sum[0],
        .rz_ceiling = rz.sum[0] / (DBL_EPSILON * DBL_EPSILON),
        .weigh = solve->passes > 1};
    if (rz.sum[0] == 0) solve->state.progress.stop = STOP_CONVERGED;
    solve->iterating = true;
    return OK;
}

static enum status solution_sum(struct solve *solve, const int32_t *order, int exponent, real *to,
                                struct tally *largest) {
    return RUN_FOLD(solve->run, solution_sum, solve->op->a.rows, largest, solve->x,
                    solve->iterating ? solve->vectors.x : NULL, solve->vectors.p, solve->state.alpha, order,
                    exponent, to);
}

static enum status pass_end(struct solve *solve) {
    struct tally unused;
    TRY(solution_sum(solve, NULL, 0, solve->x, &unused));
    solve->iterating = false;
    TRY(residual_measure(solve));
    double worst = larger(solve->residual, solve->scaled_residual);
    solve->stalls = worst < solve->best / 2 ? 0 : solve->stalls + 1;
    solve->best = fmin(solve->best, worst);
    return OK;
}

/* The true residual no longer falls. That is an answer if rounding x alone explains it. Leaves `finished`
 * unset if another pass may help. */
static enum status stall_judge(struct solve *solve) {
    struct tally found;
    TRY(RUN_FOLD(solve->run, backward_error, solve->op->a.rows, &found, solve->op->a, solve->b, solve->x,
                 solve->vectors.r));
    double worst = larger(solve->residual, solve->scaled_residual);
    bool sound =
        fabs(found.sum[ENERGY]) > ENERGY_SHARE_MIN * found.sum[ENERGY_BOUND] && worst < ROUNDING_RESIDUAL_MAX;
    solve->limited_by_rounding =
        sound && solve->request.may_stop_at_rounding && found.max[0] <= BACKWARD_ERROR_MAX;
    solve->finished = solve->limited_by_rounding || solve->stalls == STALLS_MAX;
    if (solve->limited_by_rounding || !solve->finished) return OK;
    if (!sound)
        return fail(solve->run->err, ERR_NOT_CONVERGED,
                    "the residual stays at %.2g while x grows: the matrix is singular to float64 precision, "
                    "and rhs is not in its range",
                    worst);
    return fail(solve->run->err, ERR_NOT_CONVERGED,
                "the residual stays at %.2g, above the tolerance of %g, with a backward error of %.1g: "
                "float64 can do no better on this system; raise tolerance%s",
                worst, solve->request.tolerance, found.max[0],
                solve->request.may_stop_at_rounding ? "" : ", or leave it out");
}

/* Between passes: ends the solve, or starts another. */
static enum status judge(struct solve *solve) {
    struct error *err = solve->run->err;
    enum stop stop = solve->state.progress.stop;
    solve->finished = true;
    if (is_met(solve)) return OK;
    if (stop == STOP_INDEFINITE)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite or singular, and CG needs a positive definite one: iteration "
                    "%lld met a direction p with p'Ap <= 0",
                    (long long)solve->iterations + 1);
    if (stop == STOP_DIVERGED || !isfinite(solve->residual))
        return fail(
            err, ERR_DIVERGED,
            "the residual blew up by iteration %lld: the matrix is singular, or not positive definite",
            (long long)solve->iterations);
    if (solve->iterations >= solve->request.max_iterations)
        return fail(err, ERR_NOT_CONVERGED,
                    "after %lld iterations the residual is %.3g and the row-scaled residual %.3g, against a "
                    "tolerance of %g; raise max_iterations",
                    (long long)solve->iterations, solve->residual, solve->scaled_residual,
                    solve->request.tolerance);
    solve->finished = false;
    if (solve->stalls > 0) TRY(stall_judge(solve));
    return solve->finished ? OK : pass_begin(solve);
}

enum status solve_advance(struct solve *solve) {
    if (!solve->iterating) return judge(solve);
    struct run *run = solve->run;
    TRY(history_reserve(solve, LOOP_STEPS_MAX));
    if (!solve->state.progress.stop)
        TRY(run->backend->cg_advance(run->stream, &solve->loop, &solve->vectors, &solve->state));
    for (int step = 0; solve->iterations < solve->state.progress.iterations; step++)
        solve->residual = solve->history[++solve->iterations] =
            relative(solve, NORM_PLAIN, solve->loop.history[step]);
    if (!solve->state.progress.stop) return OK;
    TRY(pass_end(solve));
    return judge(solve);
}

enum status solve_abandon(struct solve *solve) {
    solve->finished = true;
    return solve->iterating ? pass_end(solve) : OK;
}

enum status solve_export(struct solve *solve, double *x) {
    const struct linear_operator *op = solve->op;
    struct tally largest;
    TRY(solution_sum(solve, op->order, solve->exponent - op->exponent, solve->vectors.q, &largest));
    bool lost = isinf(largest.max[0]) ||
                (largest.max[0] < DBL_MIN / DBL_EPSILON && solve->b_norms.sum[NORM_PLAIN] > 0);
    if (lost && (is_met(solve) || solve->limited_by_rounding) && solve->residual < 1)
        return fail_field(solve->run->err, "rhs",
                          "the solution is too large or too small for float64; rescale the system");
    return DOWNLOAD(solve->run, x, solve->vectors.q, op->a.rows);
}

double solve_fraction(const struct solve *solve) {
    double by_count = (double)solve->iterations / (double)solve->request.max_iterations;
    double goal = fmax(solve->request.tolerance, absolute_share(solve));
    double by_residual = log(solve->residual / solve->history[0]) / log(goal / solve->history[0]);
    return fmin(1, fmax(by_count, by_residual));
}

void solve_close(struct solve *solve) {
    if (solve->run) solve->run->backend->loop_close(solve->run->stream, &solve->loop);
}
