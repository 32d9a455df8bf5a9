/* Preconditioned conjugate gradient (Hestenes and Stiefel), as three phases. x is updated while p is being
 * read for the next direction, which saves a pass over p: when the iteration stops, alpha p is still owed. */
#pragma once

#include "kernels/method.h"

struct cg_vectors {
    real *x, *r, *p, *q;
    const real *inverse_diagonal; /* NULL for no preconditioner */
    const real *weight;
};

/* Start with x = p = 0, alpha = beta = 0, and rz from cg_begin. */
struct cg_state {
    struct progress progress;
    struct goal goal;
    double alpha, beta, rz;
    double rz_ceiling;
    bool weigh; /* the scaled norm costs a vector's traffic, so it is taken only near the end */
};

struct cg_point {
    real x, r, p, q, inverse_diagonal, weight;
};

BODY struct cg_point cg_load(const struct cg_vectors *v, const struct cg_state *s, int64_t i) {
    struct cg_point at = {v->x[i],
                          v->r[i],
                          v->p[i],
                          v->q[i],
                          v->inverse_diagonal ? v->inverse_diagonal[i] : 1,
                          s->weigh ? v->weight[i] : 0};
    return at;
}

/* x += alpha p;  p = M⁻¹ r + beta p */
BODY struct terms cg_direction_at(const struct cg_vectors *v, const struct cg_state *s, int64_t i,
                                  struct cg_point at) {
    v->p[i] = at.inverse_diagonal * at.r + s->beta * at.p;
    store_once(v->x + i, at.x + s->alpha * at.p);
    return terms_of(0, 0, 0);
}

/* q = A p;  alpha = r·z / p·q */
BODY struct terms cg_curvature_at(const struct cg_vectors *v, const struct cg_state *s, int64_t i,
                                  struct cg_point at) {
    (void)v, (void)s, (void)i;
    return terms_of(at.p * at.q, 0, 0);
}

BODY void cg_curvature_then(struct cg_state *s, struct terms totals) {
    double pq = totals.term[0];
    s->alpha = pq > 0 ? s->rz / pq : 0;
    if (!(pq > 0)) s->progress.stop = pq <= 0 ? STOP_INDEFINITE : STOP_DIVERGED;
}

/* r -= alpha q;  beta = r·z / (r·z before) */
BODY struct terms cg_residual_at(const struct cg_vectors *v, const struct cg_state *s, int64_t i,
                                 struct cg_point at) {
    real r = at.r - s->alpha * at.q;
    v->r[i] = r;
    return terms_of(r * r, r * (at.inverse_diagonal * r), (at.weight * r) * (at.weight * r));
}

BODY void cg_residual_then(struct cg_state *s, struct terms totals) {
    double plain = totals.term[0], rz = totals.term[1], scaled = totals.term[2];
    s->beta = rz / s->rz;
    s->rz = rz;
    s->progress.residual_squared = plain;
    s->progress.iterations++;
    bool underflowing = rz < 1e-280;
    if ((plain <= s->goal.plain && scaled <= s->goal.scaled) || plain <= s->goal.absolute || underflowing)
        s->progress.stop = STOP_CONVERGED;
    else if (!(rz < s->rz_ceiling))
        s->progress.stop = STOP_DIVERGED;
    else if (s->progress.iterations >= s->progress.limit)
        s->progress.stop = STOP_LIMIT;
    if (plain <= 1e3 * s->goal.plain) s->weigh = true;
}

#define cg_PHASES(UPDATE, SUM, PRODUCT)                                                                      \
    UPDATE(cg, cg_direction) PRODUCT(cg, cg_curvature, 1, p, q) SUM(cg, cg_residual, 3)
#define cg_PRIVATE(X)                                                                                        \
    X(r)                                                                                                     \
    X(q)                                                                                                     \
    X(x)

/* Clears x and p; the tally's first sum is r·z. */
struct cg_begin_args {
    struct cg_vectors v;
};

BODY void cg_begin_at(const struct cg_begin_args *k, int64_t i, struct tally *t) {
    real r = k->v.r[i];
    k->v.x[i] = k->v.p[i] = 0;
    t->sum[0] += r * (k->v.inverse_diagonal ? k->v.inverse_diagonal[i] * r : r);
}

#define CG_KERNELS(MAP, FOLD) FOLD(cg_begin)
