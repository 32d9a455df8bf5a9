#include "src/linalg/strategy.h"

#include <sys/param.h>

enum {
    DIRECT_ROWS = 5000, /* up to here LU takes milliseconds, so nothing else is worth a long try */
    SMALL_ROWS = 20000, /* up to here hundreds of plain iterations cost less than setting up multigrid */
};
/* Where this share of the rows has excess, there is no slow, smooth error for multigrid to remove. */
#define EXCESS_ENOUGH 0.5
/* Jacobi costs two vectors' traffic an iteration, and gains little on a diagonal this even. */
#define EVEN_DIAGONAL_SPREAD 1.5

struct choosing {
    const struct linear_operator *op;
    struct strategy *strategy;
    bool symmetric, has_definite_diagonal;
};

static struct attempt *add(struct choosing *c, enum method method, enum preconditioner preconditioner,
                           int64_t budget, const char *reason) {
    struct attempt *attempt = &c->strategy->attempts[c->strategy->count++];
    *attempt = (struct attempt){method, preconditioner, reason, budget};
    return attempt;
}

/* The preconditioners that are worth a limited try, cheapest first. */
static void quick_tries_add(struct choosing *c, enum method method) {
    const struct linear_operator *op = c->op;
    const struct traits *traits = &op->traits;
    bool is_small = op->a.rows <= SMALL_ROWS, is_easy = traits->excess >= EXCESS_ENOUGH,
         has_hubs = op->a.layout == LAYOUT_CSR;
    bool is_even = !is_small && traits->diagonal_spread <= EVEN_DIAGONAL_SPREAD;
    if (is_small || is_easy || has_hubs)
        add(c, method, is_even ? PRECONDITIONER_NONE : PRECONDITIONER_JACOBI,
            is_small && method == METHOD_CG ? 5000 : 200,
            is_small  ? "the system is small"
            : is_easy ? "the diagonal dominates, so the system should be well conditioned"
                      : "some rows are long, as in a well-connected graph");
    if (op->a.rows > DIRECT_ROWS && c->has_definite_diagonal)
        add(c, method, PRECONDITIONER_AMG, 500,
            "the system is large, with a diagonal of one sign, like a discretised diffusion");
}

static void least_squares_add(struct choosing *c) {
    struct attempt *attempt = add(c, METHOD_DIRECT, PRECONDITIONER_NONE, 0,
                                  "the matrix may be singular, which least squares allows");
    attempt->only_if = ERR_ILL_CONDITIONED;
    attempt->is_least_squares = true;
}

static void all_auto(struct choosing *c) {
    bool is_large = c->op->a.rows > DIRECT_ROWS;
    if (c->symmetric) {
        if (c->has_definite_diagonal) quick_tries_add(c, METHOD_CG);
        add(c, METHOD_MINRES, PRECONDITIONER_JACOBI, is_large ? 20000 : MIN(200, 3 * c->op->a.rows),
            "the matrix is symmetric and indefinite")
            ->only_if = c->has_definite_diagonal ? ERR_NOT_DEFINITE : OK;
    } else {
        if (c->op->traits.zero_diagonal_row < 0) quick_tries_add(c, METHOD_BICGSTAB);
        if (is_large)
            add(c, METHOD_GMRES, PRECONDITIONER_ILU, 2000,
                "the matrix is not symmetric, and nothing cheaper suits it");
    }
    add(c, METHOD_DIRECT, PRECONDITIONER_NONE, 0, "LU solves what iterations cannot");
    add(c, c->symmetric ? METHOD_MINRES : METHOD_GMRES,
        c->symmetric ? PRECONDITIONER_JACOBI : PRECONDITIONER_ILU, 0, "LU does not fit in memory")
        ->only_if = ERR_MEMORY;
}

static void preconditioner_auto(struct choosing *c, enum method method) {
    bool needs_symmetry = method == METHOD_CG || method == METHOD_MINRES;
    if (c->op->traits.zero_diagonal_row < 0 && (!needs_symmetry || c->op->a.rows > DIRECT_ROWS))
        quick_tries_add(c, method);
    add(c, method, needs_symmetry ? PRECONDITIONER_JACOBI : PRECONDITIONER_ILU, 0,
        needs_symmetry ? "Jacobi is always definite" : "ILU suits any matrix");
}

static void method_auto(struct choosing *c, enum preconditioner preconditioner) {
    if (c->symmetric && c->has_definite_diagonal)
        add(c, METHOD_CG, preconditioner, 0, "the matrix is symmetric, with a diagonal of one sign");
    if (!c->symmetric) add(c, METHOD_BICGSTAB, preconditioner, 5000, "the matrix is not symmetric");
    if (c->symmetric && preconditioner <= PRECONDITIONER_JACOBI)
        add(c, METHOD_MINRES, preconditioner, 0, "the matrix is symmetric and indefinite")->only_if =
            c->has_definite_diagonal ? ERR_NOT_DEFINITE : OK;
    else
        add(c, METHOD_GMRES, preconditioner, 0, "GMRES asks nothing of the matrix or the preconditioner");
}

static enum status method_check(const struct traits *traits, enum method method, struct error *err) {
    if (method != METHOD_CG && method != METHOD_MINRES) return OK;
    long long row = traits->asymmetry.row, column = traits->asymmetry.column;
    if (row >= 0)
        return fail(err, ERR_NOT_SYMMETRIC,
                    "the matrix is not symmetric, which %s needs: A[%lld][%lld] differs from A[%lld][%lld] "
                    "(counting from 0); leave method out, or use gmres",
                    method_names[method], row, column, column, row);
    if (method == METHOD_CG && traits->zero_diagonal_row >= 0)
        return fail(err, ERR_NOT_DEFINITE,
                    "the matrix is indefinite, and cg needs a positive definite one: the diagonal is zero in "
                    "row %lld (counting from 0); leave method out, or use minres",
                    (long long)traits->zero_diagonal_row);
    if (method == METHOD_CG && traits->positive_row >= 0 && traits->negative_row >= 0)
        return fail(
            err, ERR_NOT_DEFINITE,
            "the matrix is indefinite, and cg needs a positive definite one: the diagonal is positive in row "
            "%lld and negative in row %lld (counting from 0); leave method out, or use minres",
            (long long)traits->positive_row, (long long)traits->negative_row);
    return OK;
}

enum status strategy_choose(const struct linear_operator *op, enum method method,
                            enum preconditioner preconditioner, struct strategy *strategy,
                            struct error *err) {
    const struct traits *traits = &op->traits;
    TRY(method_check(traits, method, err));
    strategy->count = 0;
    struct choosing c = {op, strategy, traits->asymmetry.row < 0,
                         traits->zero_diagonal_row < 0 &&
                             (traits->positive_row < 0 || traits->negative_row < 0)};
    if (method == METHOD_DIRECT)
        add(&c, method, PRECONDITIONER_NONE, 0, "as requested");
    else if (method != METHOD_AUTO && preconditioner != PRECONDITIONER_AUTO)
        add(&c, method, preconditioner, 0, "as requested");
    else if (method != METHOD_AUTO)
        preconditioner_auto(&c, method);
    else if (preconditioner != PRECONDITIONER_AUTO)
        method_auto(&c, preconditioner);
    else
        all_auto(&c);
    if (method == METHOD_DIRECT || (method == METHOD_AUTO && preconditioner == PRECONDITIONER_AUTO))
        least_squares_add(&c);
    return OK;
}

struct attempt *strategy_next(struct strategy *strategy, const struct attempt *failed) {
    /* A limit on entries is as final as one on memory. */
    enum status cause = failed->outcome.status == ERR_TOO_LARGE ? ERR_MEMORY : failed->outcome.status;
    for (struct attempt *next = strategy->attempts + (failed - strategy->attempts) + 1;
         next < strategy->attempts + strategy->count; next++)
        if ((next->only_if == OK || next->only_if == cause) &&
            !(next->method == METHOD_CG && cause == ERR_NOT_DEFINITE))
            return next;
    return NULL;
}
