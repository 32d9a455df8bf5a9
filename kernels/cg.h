/* Conjugate gradient (Hestenes and Stiefel). x is updated while p is being read for the next direction, which
 * saves a pass over p. `cg` applies a diagonal preconditioner on the way; `pcg` is the same phases around any
 * other. Start with x = p = 0 and, for `cg`, rho = r·z. */
#pragma once

#include "kernels/method.h"

/* x += alpha p;  p = z + beta p */
BODY struct terms cg_turn(const struct krylov_vectors *v, const struct krylov_state *s, int64_t i,
                          struct krylov_point at, real z) {
    v->p[i] = z + s->beta * at.p;
    store_once(v->x + i, at.x + s->owed * at.p);
    return terms_of(0, 0, 0);
}

PHASE(cg_direction) {
    return cg_turn(v, s, i, at, at.inverse_diagonal * at.r);
}

/* q = A p;  alpha = r·z / p·q */
PHASE(cg_curvature) {
    return terms_of(at.p * at.q, 0, 0);
}

BODY void cg_curvature_then(struct krylov_state *s, struct terms totals) {
    double pq = totals.term[0], curvature = s->sign * pq;
    s->owed = curvature > 0 ? s->rho / pq : 0;
    if (!(curvature > 0)) s->stop = curvature <= 0 ? STOP_INDEFINITE : STOP_DIVERGED;
}

/* r -= alpha q */
PHASE(cg_residual) {
    real r = at.r - s->owed * at.q;
    v->r[i] = r;
    return terms_of(r * r, (at.weight * r) * (at.weight * r), r * (at.inverse_diagonal * r));
}

/* beta = r·z / (r·z before) */
BODY void cg_align(struct krylov_state *s, double rz) {
    s->beta = s->rho != 0 ? rz / s->rho : 0;
    s->rho = rz;
}

BODY void cg_residual_then(struct krylov_state *s, struct terms totals) {
    cg_align(s, totals.term[2]);
    iteration_end(s, totals.term[0], totals.term[1]);
}

#define cg_PHASES(UPDATE, SUM, PRODUCT, PRECONDITION)                                                        \
    UPDATE(cg, cg_direction)                                                                                 \
    PRODUCT(cg, cg_curvature, 1, p, q)                                                                       \
    SUM(cg, cg_residual, 3)

/* Vectors whose element i only index i touches, the busiest first. A driver may hold them on the chip. */
#define CG_PRIVATE(X)                                                                                        \
    X(r)                                                                                                     \
    X(q)                                                                                                     \
    X(x)

/* z is kept in q, which is free until the product. */
PHASE(pcg_align) {
    return terms_of(at.r * at.q, 0, 0);
}

BODY void pcg_align_then(struct krylov_state *s, struct terms totals) {
    cg_align(s, totals.term[0]);
    if (!(s->sign * totals.term[0] > 0)) s->stop = STOP_BREAKDOWN;
}

PHASE(pcg_direction) {
    return cg_turn(v, s, i, at, at.q);
}

PHASE(pcg_residual) {
    return cg_residual_at(v, s, i, at);
}

BODY void pcg_residual_then(struct krylov_state *s, struct terms totals) {
    iteration_end(s, totals.term[0], totals.term[1]);
}

#define pcg_PHASES(UPDATE, SUM, PRODUCT, PRECONDITION)                                                       \
    PRECONDITION(r, q)                                                                                       \
    SUM(pcg, pcg_align, 1)                                                                                   \
    UPDATE(pcg, pcg_direction)                                                                               \
    PRODUCT(pcg, cg_curvature, 1, p, q)                                                                      \
    SUM(pcg, pcg_residual, 2)
