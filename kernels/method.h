/* An iterative method is a list of phases over one state struct, and the back ends are drivers of that list.
 *
 * M_PHASES lists one iteration of the method M, from these:
 * - UPDATE(M, phase): PHASE_at(v, s, i, at) does the work at one index.
 * - SUM(M, phase, terms): PHASE_at also returns terms, and PHASE_then(s, totals) takes the scalar step.
 * - PRODUCT(M, phase, terms, in, out): a SUM that first sets out = A in.
 * - PRECONDITION(in, out): out = M⁻¹ in, through the loop's callback.
 *
 * `at` holds every vector's element i; the compiler drops those that a phase does not use. Drivers load
 * several indices before they store any, to keep memory busy. */
#pragma once

#include "kernels/matrix.h"

enum { TERMS_MAX = 3, COLUMNS_MAX = 8 };

struct terms {
    double term[TERMS_MAX];
};

BODY struct terms terms_of(double first, double second, double third) {
    struct terms terms = {{first, second, third}};
    return terms;
}

/* x is the correction and r the residual; a method uses as many of the rest as it needs, and the others alias
 * q. Several right-hand sides lie one after the other in each. */
#define KRYLOV_VECTORS(X)                                                                                    \
    X(x)                                                                                                     \
    X(r)                                                                                                     \
    X(p)                                                                                                     \
    X(q)                                                                                                     \
    X(y)                                                                                                     \
    X(z)                                                                                                     \
    X(u)                                                                                                     \
    X(w)
#define VECTOR_MEMBER(name) real *name;
struct krylov_vectors {
    KRYLOV_VECTORS(VECTOR_MEMBER)
    const real *inverse_diagonal; /* for a method that applies Jacobi itself; NULL for no preconditioner */
    const real *weight;
};

#define VECTOR_SHIFT(name) v.name += offset;
SHARED struct krylov_vectors krylov_shifted(struct krylov_vectors v, int64_t offset) {
    KRYLOV_VECTORS(VECTOR_SHIFT)
    return v;
}

enum stop {
    STOP_NONE,
    STOP_CONVERGED,
    STOP_LIMIT,
    STOP_RESTART,
    STOP_INDEFINITE,
    STOP_BREAKDOWN,
    STOP_DIVERGED
};

struct krylov_state {
    int64_t iterations, limit;
    double residual_squared; /* by the recurrence */
    enum stop stop;          /* no phase runs once it is set */
    bool weigh;              /* the scaled norm costs a vector's traffic, so CG takes it only near the end */
    struct {
        double plain, scaled,
            absolute; /* squared norms to reach: ‖r‖² and ‖weight × r‖² both, or else ‖r‖² alone */
        double ceiling;
    } goal;
    double sign; /* -1 for a matrix with a negative diagonal */
    double owed; /* x lacks this multiple of p */
    double alpha, beta, omega, rho;
    struct {
        double beta_before, cosine, sine, delta_bar, epsilon, epsilon_before, delta, gamma, phi, phi_bar,
            norm;
    } minres;
};

#define POINT_MEMBER(name) real name;
struct krylov_point {
    KRYLOV_VECTORS(POINT_MEMBER)
    real inverse_diagonal, weight;
};

#define POINT_LOAD(name) v->name[i],
BODY struct krylov_point krylov_load(const struct krylov_vectors *v, const struct krylov_state *s,
                                     int64_t i) {
    struct krylov_point at = {KRYLOV_VECTORS(POINT_LOAD) v->inverse_diagonal ? v->inverse_diagonal[i] : 1,
                              s->weigh ? v->weight[i] : 0};
    return at;
}

#define PHASE(name)                                                                                          \
    BODY struct terms name##_at(__attribute__((unused)) const struct krylov_vectors *v,                      \
                                __attribute__((unused)) const struct krylov_state *s,                        \
                                __attribute__((unused)) int64_t i, struct krylov_point at)

SHARED bool goal_is_met(const struct krylov_state *s, double plain, double scaled) {
    bool underflowing = plain < 1e-280;
    return (plain <= s->goal.plain && scaled <= s->goal.scaled) || plain <= s->goal.absolute || underflowing;
}

SHARED void iteration_end(struct krylov_state *s, double plain, double scaled) {
    s->residual_squared = plain;
    s->iterations++;
    if (goal_is_met(s, plain, scaled))
        s->stop = STOP_CONVERGED;
    else if (!(plain < s->goal.ceiling))
        s->stop = STOP_DIVERGED;
    else if (s->iterations >= s->limit)
        s->stop = STOP_LIMIT;
    if (plain <= 1e3 * s->goal.plain) s->weigh = true;
}

/* Clears the first `count` vectors but r. The tally's first sum is r·z for CG's own preconditioner. */
struct krylov_clear_args {
    struct krylov_vectors v;
    int count;
};

BODY void krylov_clear_at(const struct krylov_clear_args *k, int64_t i, struct tally *t) {
    real r = k->v.r[i];
    k->v.x[i] = k->v.p[i] = 0;
    if (k->count > 4) k->v.q[i] = k->v.y[i] = k->v.z[i] = k->v.u[i] = 0;
    if (k->count > 7) k->v.w[i] = 0;
    t->sum[0] += r * (k->v.inverse_diagonal ? k->v.inverse_diagonal[i] * r : r);
}

/* to = a × first × weight^power + b × second, for the few steps outside an iteration. No `second` counts as
 * zero. */
struct vector_mix_args {
    real *to;
    real a;
    const real *first, *weight;
    int power; /* 0 or 2 */
    real b;
    const real *second;
};

BODY void vector_mix_at(const struct vector_mix_args *k, int64_t i) {
    real first = k->power ? k->first[i] * k->weight[i] * k->weight[i] : k->first[i];
    k->to[i] = k->a * first + (k->second ? k->b * k->second[i] : 0);
}

struct vector_fill_args {
    real *to, value;
};

BODY void vector_fill_at(const struct vector_fill_args *k, int64_t i) {
    k->to[i] = k->value;
}

struct vector_dot_args {
    const real *first, *second;
};

BODY void vector_dot_at(const struct vector_dot_args *k, int64_t i, struct tally *t) {
    t->sum[0] += k->first[i] * k->second[i];
}

#define METHOD_KERNELS(MAP, FOLD)                                                                            \
    FOLD(krylov_clear)                                                                                       \
    MAP(vector_mix)                                                                                          \
    MAP(vector_fill)                                                                                         \
    FOLD(vector_dot)
