#include "src/linalg/singular.h"

#include "src/linalg/algebra.h"
#include "src/linalg/shelf.h"

enum { NULL_PASSES_MAX = 40 };
/* Each pass lowers the residual by this factor. */
#define PASS_DEPTH 1e-2
/* Of a first guess of size 1. */
#define VANISHED 1e-8
/* A x counts as 0 within this many units of roundoff of its terms, since assembly rounds several times. */
#define NULL_ROUNDINGS 16
/* Where the rows' scales differ by more, rounding in the large ones hides what ties them to the small ones.
 */
#define NULL_CONTRAST_MAX 1e7
#define UNCANCELLED_MAX 0.1

static double null_level(const struct linear_operator *op) {
    return ldexp(NULL_ROUNDINGS, -op->traits.digits);
}

/* The blocks of a saddle point's unknowns are in unrelated units. And the coupling between them has entries
 * that are only what assembly left of a zero, which elsewhere could not be told from weak links. */
static bool is_saddle_point(const struct traits *traits) {
    return traits->zero_diagonal_row >= 0 || (traits->positive_row >= 0 && traits->negative_row >= 0);
}

struct search {
    real *x;
    real *scale;  /* brings the elements of x to like sizes; NULL for 1 */
    double size;  /* of x, in those units */
    double gain;  /* likewise */
    double level; /* the ‖W A x‖₂ that rounding explains */
};

/* An ill-conditioned matrix has vectors that it nearly annihilates too. But those are not set apart from the
 * rest of the spectrum, or they fade away instead of ending, or they span rows of very different scales. */
static enum status verdict_reach(const struct iteration *it, const struct search *search,
                                 struct null_vector *found) {
    const struct linear_operator *op = it->op;
    /* The gain counts each move at the end of its pass, and the middle is likelier. */
    found->uncertainty = sqrt(PASS_DEPTH) * search->gain * search->level / search->size;
    struct tally seen;
    TRY(RUN_FOLD(it->run, null_survey, op->a.rows, &seen, .a = op->a, .x = search->x,
                 .weight = op->row_weight, .scale = search->scale, .pinned = op->pinned,
                 .negligible = fmax(1e-9, found->uncertainty) * search->size,
                 .noise = is_saddle_point(&op->traits) ? 100 * null_level(op) * search->size : 0));
    bool is_apart = found->uncertainty <= 30 * sqrt(null_level(op));
    bool is_clear = seen.max[NULL_UNCANCELLED] <= UNCANCELLED_MAX &&
                    seen.max[NULL_LARGEST_WEIGHT] * seen.max[NULL_LARGEST_SCALE] <= NULL_CONTRAST_MAX;
    found->verdict = is_apart && is_clear ? NULL_FOUND : NULL_DOUBTFUL;
    return OK;
}

enum status null_vector_find(struct corrector *corrector, real *x, struct null_vector *found) {
    const struct iteration *it = corrector->it;
    const struct linear_operator *op = it->op;
    *found = (struct null_vector){.verdict = NULL_NONE};
    SCRATCH(scratch, it->run->device);
    struct search search = {.x = x};
    RUN_MAP(it->run, probe_fill, op->a.rows, .mean = 0.5, .spread = 1, .pinned = op->pinned, .to = x);
    if (is_saddle_point(&op->traits)) {
        TRY(ALLOC(&scratch, search.scale, op->a.rows));
        RUN_MAP(it->run, columns_scale, op->a.rows, .a = op->a, .weight = op->row_weight,
                .scale = search.scale, .x = x);
    }
    /* A direct solve gets there at once, and only a second one shows how well. */
    int passes_min = it->attempt->method == METHOD_DIRECT ? 2 : 1;
    for (int pass = 0; pass < NULL_PASSES_MAX; pass++) {
        struct norms scaled;
        double terms;
        TRY(vector_measure(it->run, op->a.rows, x, search.scale, &scaled, NULL));
        search.size = scaled.largest;
        if (search.size < VANISHED) return OK;
        TRY(corrector_load_residual(corrector, NULL, x, &terms));
        search.level = null_level(op) * fmax(terms, search.size);
        if (corrector->r_norms.two <= search.level && pass >= passes_min)
            return verdict_reach(it, &search, found);
        double goal = fmax(PASS_DEPTH * corrector->r_norms.two, search.level / 2);
        struct correction made;
        TRY(correction_solve(corrector, (struct norms){.two = goal}, &made));
        correction_add(corrector, x);
        TRY(vector_measure(it->run, op->a.rows, corrector->d, search.scale, &scaled, NULL));
        search.gain = fmax(search.gain, scaled.largest / goal);
        found->gain = fmax(found->gain, made.d.largest / goal);
    }
    found->verdict = NULL_DOUBTFUL;
    return OK;
}

double inconsistency_min(const struct linear_operator *op) {
    return 16 * null_level(op);
}

/* The corrector's matrix is Aᵀ, and `order` leads from its rows to those of b. */
static enum status left_null_share(struct corrector *corrector, const real *b, const int32_t *order,
                                   double *share) {
    struct run *run = corrector->it->run;
    int64_t rows = corrector->it->op->a.rows;
    SCRATCH(scratch, run->device);
    real *y;
    struct null_vector found;
    TRY(ALLOC(&scratch, y, rows));
    TRY(null_vector_find(corrector, y, &found));
    if (found.verdict != NULL_FOUND) return OK;
    struct tally dot;
    struct norms y_norms, b_norms;
    TRY(vector_measure(run, rows, y, NULL, &y_norms, NULL));
    TRY(RUN_FOLD(run, ordered_dot, rows, &dot, .y = y, .b = b, .order = order));
    TRY(vector_measure(run, rows, b, NULL, &b_norms, NULL));
    double cosine = fabs(dot.sum[0]) / y_norms.two / b_norms.two;
    if (cosine > found.uncertainty) *share = cosine;
    return OK;
}

static enum status transpose_build(struct run *run, struct arena *arena, const struct linear_operator *op,
                                   struct linear_operator *transposed) {
    struct unpack_args how = {.a = op->a};
    struct csr a;
    TRY(csr_unpack(run, arena, &how));
    TRY(csr_transpose(run, arena, &how.to, op->a.rows, &a));
    csr_free(arena, &how.to);
    TRY(operator_build(run, arena, a, transposed));
    transposed->traits.digits = op->traits.digits;
    return OK;
}

/* By the same method, with a preconditioner of its own. */
static enum status transposed_share(struct corrector *corrector, const real *b, double *share) {
    struct run *run = corrector->it->run;
    SCRATCH(scratch, run->device);
    struct linear_operator op;
    TRY(transpose_build(run, &scratch, corrector->it->op, &op));
    struct attempt attempt = *corrector->it->attempt;
    double history[1][LOOP_STEPS_MAX];
    SCOPED(shelf_clear) struct shelf shelf;
    struct keeper keeper = shelf_open(&shelf, run);
    /* The original is stopped, so its vectors are free. */
    SCOPED(iteration_close)
    struct iteration it = {.run = run,
                           .op = &op,
                           .attempt = &attempt,
                           .loop = {.columns = 1, .vectors = corrector->it->loop.vectors, .history = history},
                           .size = {1}};
    TRY(iteration_open(&it, &keeper));
    struct corrector transposed = *corrector;
    transposed.it = &it;
    enum status status = left_null_share(&transposed, b, op.order, share);
    corrector->iterations = transposed.iterations;
    return status;
}

enum status inconsistency_prove(struct corrector *corrector, const real *b, double *share) {
    *share = 0;
    enum status status = corrector->it->op->traits.is_own_transpose
                             ? left_null_share(corrector, b, NULL, share)
                             : transposed_share(corrector, b, share);
    return is_numerical_failure(status) || status == ERR_MEMORY || status == ERR_TOO_LARGE ? OK : status;
}
