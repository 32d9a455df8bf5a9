#include "src/linalg/correction.h"

/* A true residual within this factor of rounding's floor agrees with any smaller one of the recurrence. */
#define FLOOR_MARGIN 100

enum status corrector_open(struct corrector *corrector, struct arena *device) {
    iteration_stop(corrector->it);
    TRY(ALLOC(device, corrector->r, corrector->it->op->a.rows));
    return ALLOC(device, corrector->d, corrector->it->op->a.rows);
}

enum status corrector_load(struct corrector *corrector, double sum) {
    const struct iteration *it = corrector->it;
    residual_project(it->run, it->op, corrector->r, sum);
    return vector_measure(it->run, it->op->a.rows, corrector->r, it->op->row_weight, &corrector->r_norms,
                          NULL);
}

enum status corrector_load_residual(struct corrector *corrector, const real *b, const real *x,
                                    double *terms) {
    const struct linear_operator *op = corrector->it->op;
    struct tally found;
    TRY(RUN_FOLD(corrector->it->run, exact_residual, op->a.rows, &found, .a = op->a, .b = b, .x = x,
                 .weight = op->row_weight, .pinned = op->pinned, .r = corrector->r));
    if (terms) *terms = sqrt(found.sum[EXACT_TERMS]);
    return corrector_load(corrector, found.sum[EXACT_SUM]);
}

static void vector_add(const struct iteration *it, real *to, double factor, const real *addend) {
    RUN_MAP(it->run, vector_mix, it->op->a.rows, .to = to, .a = 1, .first = to, .b = factor,
            .second = addend);
}

void correction_add(const struct corrector *corrector, real *x) {
    vector_add(corrector->it, x, 1, corrector->d);
}

/* Iterates on the residual in the loop's r until the method stops, and adds what it found to d. */
static enum status pass_run(struct corrector *corrector, double norm, double goal, int64_t limit) {
    struct iteration *it = corrector->it;
    struct krylov_state *state = it->loop.state;
    double ceiling = norm / DBL_EPSILON;
    *state = (struct krylov_state){
        .iterations = corrector->iterations,
        .limit = limit,
        .weigh = true,
        .goal = {.plain = INFINITY, .scaled = goal * goal, .ceiling = ceiling * ceiling}};
    TRY(iteration_begin(it, 0, NAN));
    while (!state->stop) {
        TRY(iteration_advance(it));
        corrector->iterations = state->iterations;
        TRY(corrector->observer.notify(corrector->observer.context));
    }
    vector_add(it, corrector->d, 1, it->loop.vectors.x);
    if (state->owed != 0) vector_add(it, corrector->d, state->owed, it->loop.vectors.p);
    return it->op->traits.is_floating ? vector_centre(it->run, it->op->a.rows, corrector->d) : OK;
}

enum status refinement_fail(struct run *run) {
    return fail(
        run->err, ERR_ILL_CONDITIONED,
        "the matrix is too close to singular for float64: refining a solution does not converge, so no "
        "digit of x can be trusted");
}

static enum status failure_of(const struct iteration *it) {
    enum method method = it->attempt->method;
    enum stop stop = it->loop.state[0].stop;
    if (method == METHOD_DIRECT) return refinement_fail(it->run);
    bool is_indefinite = method == METHOD_CG && (stop == STOP_INDEFINITE || stop == STOP_BREAKDOWN);
    return fail(
        it->run->err, is_indefinite ? ERR_NOT_DEFINITE : ERR_NOT_CONVERGED,
        "the residual is small, but the error in x is unknown: on a test system with this matrix, %s %s",
        method_names[method],
        is_indefinite        ? "found it indefinite or singular"
        : stop == STOP_LIMIT ? "ran out of iterations"
                             : "stalled");
}

/* For an r whose norms are `left`, with d = 0. */
static enum status passes_run(struct corrector *corrector, struct norms left, struct norms goal,
                              struct correction *made) {
    struct iteration *it = corrector->it;
    int64_t limit = corrector->iterations + corrector->limit;
    struct progress progress = {.best = left.two};
    for (;;) {
        /* Methods follow only the 2-norm, so the other is taken to fall with it while that works. */
        double aim =
            progress.stalls ? goal.two : fmax(goal.two, 0.2 * goal.largest * left.two / left.largest);
        TRY(pass_run(corrector, left.two, 0.9 * aim, limit));
        struct residual measured;
        TRY(residual_compute(it->run, it->op, corrector->r, corrector->d, it->loop.vectors.r, &measured));
        left = measured.scaled;
        enum stop stop = it->loop.state[0].stop;
        *made = (struct correction){.d = measured.x,
                                    .left = left.two,
                                    .is_exact = left.two <= goal.two || left.largest <= goal.largest};
        if (!isfinite(left.two + measured.x.two)) return failure_of(it);
        bool is_at_floor = left.two <= FLOOR_MARGIN * residual_floor(it->op, measured.x);
        if (made->is_exact || (stop == STOP_CONVERGED && aim == goal.two && is_at_floor)) return OK;
        progress_note(&progress, left.two, stop);
        bool may_recover = stop != STOP_INDEFINITE && stop != STOP_DIVERGED;
        if (corrector->iterations >= limit || progress.stalls >= (may_recover ? STALLS_MAX : 1))
            return failure_of(it);
    }
}

enum status correction_solve(struct corrector *corrector, struct norms goal, struct correction *made) {
    struct iteration *it = corrector->it;
    int64_t rows = it->op->a.rows;
    struct norms norms = corrector->r_norms;
    *made = (struct correction){.is_exact = true};
    RUN_MAP(it->run, vector_fill, rows, .to = corrector->d, .value = 0);
    if (norms.two == 0) return OK;
    if (!isfinite(norms.two)) return failure_of(it);
    /* Multigrid works in float32, around the size that it was given for the column. */
    double scale = ldexp(it->size[0], -ilogb(norms.two));
    RUN_MAP(it->run, vector_mix, rows, .to = corrector->r, .a = scale, .first = corrector->r);
    RUN_MAP(it->run, vector_mix, rows, .to = it->loop.vectors.r, .a = 1, .first = corrector->r);
    TRY(passes_run(corrector, (struct norms){scale * norms.two, scale * norms.largest},
                   (struct norms){scale * goal.two, scale * goal.largest}, made));
    RUN_MAP(it->run, vector_mix, rows, .to = corrector->d, .a = 1 / scale, .first = corrector->d);
    made->d = (struct norms){made->d.two / scale, made->d.largest / scale};
    made->left /= scale;
    return OK;
}
