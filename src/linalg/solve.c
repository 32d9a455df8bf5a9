#include "src/linalg/solve.h"

#include <string.h>
#include <sys/param.h>

enum { GROUP_VECTORS = 6, STAGED_ARRAYS = 3 };

double solve_bytes(double rows, double columns) {
    return sizeof(real) * rows * (GROUP_VECTORS * fmin(columns, COLUMNS_MAX) + STAGED_ARRAYS * columns) +
           (256 << 10);
}

/* ---- The history, which holds the worst column's residual. */

static enum status history_note(struct solve *solve, int64_t iteration, double residual) {
    if (iteration >= solve->history_room) {
        double *roomier;
        TRY(ALLOC(solve->run->host, roomier, 2 * iteration + 64));
        if (solve->history)
            memcpy(roomier, solve->history, sizeof *roomier * (size_t)(solve->iterations + 1));
        arena_free(solve->run->host, solve->history);
        solve->history = roomier;
        solve->history_room = 2 * iteration + 64;
    }
    bool is_own = iteration > solve->iterations || solve->request.b.columns == 1;
    solve->history[iteration] = is_own ? residual : fmax(residual, solve->history[iteration]);
    solve->iterations = MAX(solve->iterations, iteration);
    return OK;
}

/* ---- Groups of columns. */

static struct user_column user_column_of(real *staged, const struct host_columns *source, int64_t column) {
    return (struct user_column){staged ? staged + (source->columns > 1 ? column : 0) : NULL, source->columns,
                                source->fill};
}

static struct user_column x_column(const struct solve *solve, int64_t column) {
    return user_column_of(solve->staged_x, &solve->request.b, column);
}

static enum status column_restart(struct solve *solve, int index, bool from_guess) {
    const struct solve_request *request = &solve->request;
    int64_t which = solve->first_column + index;
    struct column *column = &solve->columns[index];
    TRY(column_start(column, user_column_of(solve->staged_b, &request->b, which),
                     from_guess ? user_column_of(solve->staged_x0, &request->x0, which)
                                : (struct user_column){0}));
    return column->iterations == solve->first_iteration
               ? history_note(solve, column->iterations, column->residual)
               : OK;
}

static enum status group_begin(struct solve *solve) {
    int64_t rows = solve->op->a.rows;
    solve->column_count = 0;
    for (int index = 0; index < MIN(COLUMNS_MAX, solve->request.b.columns - solve->first_column); index++) {
        struct tally largest = {.max = {solve->request.b.largest_magnitude}};
        if (solve->staged_b && solve->request.b.columns > 1)
            TRY(RUN_FOLD(solve->run, column_largest, rows, &largest,
                         user_column_of(solve->staged_b, &solve->request.b, solve->first_column + index)));
        solve->columns[solve->column_count++] =
            (struct column){.run = solve->run,
                            .op = solve->op,
                            .tolerances = &solve->request.tolerances,
                            .condition = &solve->condition,
                            .b = solve->b + index * rows,
                            .x = solve->x + index * rows,
                            .r = solve->vectors.r + index * rows,
                            .exponent = largest.max[0] > 0 ? ilogb(largest.max[0]) : 0,
                            .iterations = solve->first_iteration};
        TRY(column_restart(solve, index, true));
    }
    return OK;
}

static bool group_is_solved(const struct solve *solve) {
    for (int index = 0; index < solve->column_count; index++)
        if (!solve->columns[index].is_solved) return false;
    return true;
}

static enum status group_export(struct solve *solve) {
    for (int index = 0; index < solve->column_count; index++)
        TRY(column_export(&solve->columns[index], &solve->it, index,
                          x_column(solve, solve->first_column + index)));
    return OK;
}

/* A NaN counts as the worst. */
static void worst_keep(double *worst, double value) {
    if (!isnan(*worst) && !(value <= *worst)) *worst = value;
}

/* Adds the group's true residuals to the result. */
static enum status group_end(struct solve *solve) {
    for (int index = 0; index < solve->column_count; index++) {
        struct column *column = &solve->columns[index];
        if (column->in_pass) TRY(column_pass_end(column, &solve->it, index));
        worst_keep(&solve->residual, column->residual);
        worst_keep(&solve->scaled_residual, column->scaled_residual);
        worst_keep(&solve->error_estimate, column->error_estimate);
        solve->limited_by_rounding |= column->limited_by_rounding;
    }
    solve->attempt->residual = solve->history[solve->iterations] = solve->residual;
    return OK;
}

/* ---- Attempts. */

static enum status passes_begin(struct solve *solve) {
    for (int index = 0; index < solve->column_count; index++) {
        struct column *column = &solve->columns[index];
        if (!column_needs_pass(column))
            solve->it.loop.state[index].stop = STOP_CONVERGED;
        else if (!column->in_pass)
            TRY(column_pass_begin(column, &solve->it, index, solve->request.max_iterations));
    }
    return OK;
}

static enum status attempt_open(struct solve *solve) {
    struct attempt *attempt = solve->attempt;
    struct iteration *it = &solve->it;
    for (int index = 0; index < solve->column_count; index++) {
        const struct column *column = &solve->columns[index];
        solve->attempt_start[index] = column->iterations;
        /* A guess gains LU nothing, and a large one would cost it digits. */
        if (attempt->method == METHOD_DIRECT && column_needs_pass(column))
            TRY(column_restart(solve, index, false));
        it->size[index] = ldexp(1, ilogb(larger(1, column->b_norms.scaled)));
    }
    it->loop.columns = solve->column_count;
    if (it->run) return passes_begin(solve);
    it->run = solve->run;
    it->op = solve->op;
    it->attempt = attempt;
    it->loop.vectors = solve->vectors;
    it->loop.history = solve->step_history;
    run_enter(solve->run, STAGE_SETUP);
    enum status status = iteration_open(it, &solve->request.keeper);
    run_enter(solve->run, STAGE_SOLVE);
    solve->reused_coarsening |= it->reused_coarsening;
    return status == OK ? passes_begin(solve) : status;
}

/* An attempt with a budget ends early if it has got nowhere, and may take twice as long if it is nearly
 * there. */
static bool is_hopeless(const struct solve *solve, int index) {
    const struct column *column = &solve->columns[index];
    int64_t budget = solve->attempt->budget, spent = column->iterations - solve->attempt_start[index];
    if (budget == 0 || spent < budget / 8 + 10) return false;
    return column->lowest > 0.5 || spent >= 2 * budget || (spent >= budget && column_fraction(column) < 0.7);
}

static enum status iterations_fail(const struct column *column) {
    return fail(column->run->err, ERR_NOT_CONVERGED,
                "after %lld iterations the residual is %.3g, but x is not yet known to be accurate; raise "
                "max_iterations",
                (long long)column->iterations, column->residual);
}

/* Iterations are judged one by one, so that the outcome does not depend on how many an advance took. */
static enum status column_follow(struct solve *solve, int index, bool *is_final) {
    struct column *column = &solve->columns[index];
    const struct krylov_state *state = &solve->it.loop.state[index];
    bool gives_up = false;
    for (int step = 0; column->iterations < state->iterations && !gives_up; step++) {
        column->residual = column_relative(column, solve->step_history[index][step]);
        column->lowest = fmin(column->lowest, column->residual);
        TRY(history_note(solve, ++column->iterations, column->residual));
        gives_up = is_hopeless(solve, index) && !(state->stop && column->iterations == state->iterations);
    }
    if (gives_up)
        return fail(solve->run->err, ERR_NOT_CONVERGED,
                    "too slow: after %lld iterations the residual is %.3g",
                    (long long)(column->iterations - solve->attempt_start[index]), column->residual);
    if (!state->stop) return OK;
    TRY(column_pass_end(column, &solve->it, index));
    TRY(history_note(solve, column->iterations, column->residual));
    *is_final = column->iterations >= solve->request.max_iterations;
    TRY(column_judge(column, &solve->it, index, is_final));
    if (!column_needs_pass(column) || !*is_final) return OK;
    if (column_meets_tolerance(column)) return iterations_fail(column);
    return fail(solve->run->err, ERR_NOT_CONVERGED,
                "after %lld iterations the residual is %.3g and the row-scaled residual %.3g, against a "
                "tolerance of %g; raise max_iterations",
                (long long)column->iterations, column->residual, column->scaled_residual,
                solve->request.tolerances.relative);
}

static bool any_in_pass(const struct solve *solve) {
    for (int index = 0; index < solve->column_count; index++)
        if (solve->columns[index].in_pass) return true;
    return false;
}

static enum status passes_advance(struct solve *solve, bool *is_final) {
    int64_t before = solve->iterations;
    TRY(iteration_advance(&solve->it));
    enum status status = OK;
    for (int index = 0; index < solve->column_count && status == OK; index++) {
        if (!solve->columns[index].in_pass) continue;
        *is_final = false;
        status = column_follow(solve, index, is_final);
    }
    solve->attempt->iterations += solve->iterations - before;
    return status == OK ? passes_begin(solve) : status;
}

/* Each further system may take as long as the user's. */
static struct corrector corrector_of(struct solve *solve) {
    int64_t budget = solve->attempt->budget, most = solve->request.max_iterations;
    return (struct corrector){
        .it = &solve->it, .observer = solve->observer, .limit = budget ? MIN(2 * budget, most) : most};
}

static enum status columns_check(struct solve *solve, struct corrector *corrector, bool *is_final) {
    if (solve->condition.gain == 0)
        TRY(check_prepare(corrector, &solve->request.keeper, solve->attempt->iterations, &solve->condition,
                          is_final));
    /* Checks work in the first column's r, so that one goes last. */
    for (int index = solve->column_count - 1; index >= 0; index--) {
        struct column *column = &solve->columns[index];
        if (!column->awaits_check) continue;
        TRY(check_column(corrector, column, is_final));
        *is_final = column_needs_pass(column) && column->iterations >= solve->request.max_iterations;
        if (*is_final) return iterations_fail(column);
    }
    return OK;
}

static enum status attempt_advance(struct solve *solve, bool *is_final) {
    if (!any_in_pass(solve)) TRY(attempt_open(solve));
    if (any_in_pass(solve)) TRY(passes_advance(solve, is_final));
    if (any_in_pass(solve) || group_is_solved(solve)) return OK;
    *is_final = false;
    SCRATCH(scratch, solve->run->device);
    struct corrector corrector = corrector_of(solve);
    TRY(corrector_open(&corrector, &scratch));
    enum status status = columns_check(solve, &corrector, is_final);
    solve->check_iterations += corrector.iterations;
    return status == OK ? passes_begin(solve) : status;
}

static bool is_worth_another_attempt(enum status status) {
    return is_numerical_failure(status) || status == ERR_INCONSISTENT || status == ERR_MEMORY ||
           status == ERR_TOO_LARGE;
}

/* At the last attempt, and before it where a proof is cheap and the failure looks like a singular matrix. */
static bool may_be_inconsistent(const struct solve *solve, enum status status, bool is_last) {
    if (solve->attempt->method == METHOD_DIRECT)
        return solve->attempt->is_least_squares && solve->attempt->iterations > 0;
    bool has_broken_down = status == ERR_DIVERGED || status == ERR_NOT_DEFINITE;
    return is_numerical_failure(status) &&
           (is_last || (has_broken_down && solve->op->traits.is_own_transpose));
}

/* ERR_INCONSISTENT if that can be proved of the column with the largest residual. */
static enum status failure_explain(struct solve *solve) {
    const struct column *worst = NULL;
    for (int index = 0; index < solve->column_count; index++) {
        struct column *column = &solve->columns[index];
        if (column->in_pass) TRY(column_pass_end(column, &solve->it, index));
        if (!column->is_solved && (!worst || !(column->residual <= worst->residual))) worst = column;
    }
    SCRATCH(scratch, solve->run->device);
    struct corrector corrector = corrector_of(solve);
    corrector.limit = MIN(corrector.limit, 10 * solve->attempt->iterations + 100);
    TRY(corrector_open(&corrector, &scratch));
    enum status status = check_consistency(&corrector, worst);
    solve->check_iterations += corrector.iterations;
    return status;
}

static enum status attempt_fail(struct solve *solve, enum status status, bool is_final) {
    struct attempt *failed = solve->attempt;
    failed->outcome = *solve->run->err;
    struct attempt *next = is_final ? NULL : strategy_next(&solve->strategy, failed);
    enum status proof = !is_final && may_be_inconsistent(solve, status, !next) ? failure_explain(solve) : OK;
    if (proof == ERR_INCONSISTENT) return attempt_fail(solve, proof, true);
    if (proof != ERR_MEMORY) TRY(proof);
    *solve->run->err = failed->outcome;
    if (!next) {
        TRY(solve_abandon(solve));
        return status;
    }
    for (int index = 0; index < solve->column_count; index++) {
        worst_keep(&failed->residual, solve->columns[index].residual);
        if (!solve->columns[index].is_solved) TRY(column_restart(solve, index, true));
    }
    iteration_close(&solve->it);
    solve->attempt = next;
    next->was_tried = true;
    return OK;
}

/* ---- The whole. */

static enum status stage(struct solve *solve, const struct host_columns *source, real **staged) {
    if (!source->values) return OK;
    TRY(ALLOC(solve->run->device, *staged, solve->op->a.rows * source->columns));
    UPLOAD(solve->run, *staged, source->values, solve->op->a.rows * source->columns);
    return OK;
}

static enum status poll_only(void *run) {
    return run_poll(run);
}

enum status solve_begin(struct solve *solve, struct run *run, const struct linear_operator *op,
                        const struct solve_request *request) {
    *solve = (struct solve){
        .run = run, .op = op, .request = *request, .iterations = -1, .observer = {poll_only, run}};
    TRY(strategy_choose(op, request->method, request->preconditioner, &solve->strategy, run->err));
    solve->attempt = solve->strategy.attempts;
    solve->attempt->was_tried = true;
    run_enter(run, STAGE_LOAD);
    TRY(stage(solve, &request->b, &solve->staged_b));
    TRY(stage(solve, &request->x0, &solve->staged_x0));
    TRY(run->backend->wait(run->stream));

    run_enter(run, STAGE_SETUP);
    int64_t rows = op->a.rows, columns = request->b.columns, width = MIN(columns, COLUMNS_MAX);
    real **vectors[GROUP_VECTORS] = {&solve->b,         &solve->x,         &solve->vectors.x,
                                     &solve->vectors.r, &solve->vectors.p, &solve->vectors.q};
    for (int k = 0; k < GROUP_VECTORS; k++) TRY(ALLOC(run->device, *vectors[k], width * rows));
    TRY(ALLOC(run->device, solve->staged_x, columns * rows));
    TRY(ALLOC(run->host, solve->step_history, width));
    if (columns > width) TRY(RUN_FOLD(run, solution_sum, columns * rows, NULL, .to = {solve->staged_x, 1}));
    solve->first_iteration = request->history.data ? array_count(&request->history) - 1 : 0;
    for (int64_t k = 0; k < solve->first_iteration; k++)
        TRY(history_note(solve, k, array_get(&request->history, k)));
    run_enter(run, STAGE_SOLVE);
    return group_begin(solve);
}

enum status solve_advance(struct solve *solve) {
    bool is_final = false;
    enum status status = group_is_solved(solve) ? OK : attempt_advance(solve, &is_final);
    if (status != OK)
        return is_worth_another_attempt(status) ? attempt_fail(solve, status, is_final) : status;
    if (!group_is_solved(solve)) return OK;
    if (solve->first_column + solve->column_count == solve->request.b.columns) return solve_abandon(solve);
    TRY(group_end(solve));
    TRY(group_export(solve));
    /* LU's factors serve the next group. A loop's recorded launches hold this group's width and sizes. */
    if (solve->attempt->method != METHOD_DIRECT) iteration_close(&solve->it);
    solve->first_column += solve->column_count;
    return group_begin(solve);
}

enum status solve_abandon(struct solve *solve) {
    solve->finished = true;
    return group_end(solve);
}

enum status solve_export(struct solve *solve, double *x) {
    TRY(group_export(solve));
    return DOWNLOAD(solve->run, x, solve->staged_x, solve->op->a.rows * solve->request.b.columns);
}

double solve_fraction(const struct solve *solve) {
    double done = (double)solve->first_column;
    for (const struct column *column = solve->columns; column < solve->columns + solve->column_count;
         column++)
        done +=
            fmax(column_fraction(column), (double)column->iterations / (double)solve->request.max_iterations);
    return done / (double)solve->request.b.columns;
}

void solve_close(struct solve *solve) {
    iteration_close(&solve->it);
}
