/* BiCGStab (van der Vorst), preconditioned on the right. Inner products are weighted by the rows' scales, so
 * that scaling a row changes nothing.
 *
 * u is the shadow residual, with its weights; y is what the preconditioner last gave; q = A M⁻¹p; z = A M⁻¹r.
 * Start with u = weight² r, rho = u·r, and the rest 0. */
#pragma once

#include "kernels/method.h"

PHASE(bicgstab_direction) {
    v->p[i] = at.r + s->beta * (at.p - s->omega * at.q);
    return terms_of(0, 0, 0);
}

PHASE(bicgstab_project) {
    return terms_of(at.u * at.q, 0, 0);
}

BODY void bicgstab_project_then(struct krylov_state *s, struct terms totals) {
    s->alpha = s->rho / totals.term[0];
    if (!isfinite(s->alpha)) s->stop = STOP_BREAKDOWN;
}

PHASE(bicgstab_half) {
    real r = at.r - s->alpha * at.q;
    v->x[i] = at.x + s->alpha * at.y;
    v->r[i] = r;
    return terms_of(r * r, (at.weight * r) * (at.weight * r), 0);
}

BODY void bicgstab_half_then(struct krylov_state *s, struct terms totals) {
    if (goal_is_met(s, totals.term[0], totals.term[1])) iteration_end(s, totals.term[0], totals.term[1]);
}

PHASE(bicgstab_smooth) {
    return terms_of((at.weight * at.z) * (at.weight * at.r), (at.weight * at.z) * (at.weight * at.z),
                    (at.weight * at.r) * (at.weight * at.r));
}

/* Where z is nearly orthogonal to r, the minimising step is too short to keep the coefficients accurate, so
 * it is lengthened (Sleijpen and van der Vorst, 1995). */
BODY void bicgstab_smooth_then(struct krylov_state *s, struct terms totals) {
    double z_norm = sqrt(totals.term[1]), r_norm = sqrt(totals.term[2]),
           cosine = totals.term[0] / (z_norm * r_norm);
    s->omega = copysign(larger(fabs(cosine), 0.7), cosine) * r_norm / z_norm;
    if (!isfinite(s->omega)) s->stop = STOP_BREAKDOWN;
}

PHASE(bicgstab_step) {
    real r = at.r - s->omega * at.z;
    v->x[i] = at.x + s->omega * at.y;
    v->r[i] = r;
    return terms_of(r * r, (at.weight * r) * (at.weight * r), at.u * r);
}

BODY void bicgstab_step_then(struct krylov_state *s, struct terms totals) {
    s->beta = totals.term[2] / s->rho * (s->alpha / s->omega);
    s->rho = totals.term[2];
    iteration_end(s, totals.term[0], totals.term[1]);
    if (!s->stop && s->rho == 0) s->stop = STOP_BREAKDOWN;
}

#define bicgstab_PHASES(UPDATE, SUM, PRODUCT, PRECONDITION)                                                  \
    UPDATE(bicgstab, bicgstab_direction)                                                                     \
    PRECONDITION(p, y)                                                                                       \
    PRODUCT(bicgstab, bicgstab_project, 1, y, q)                                                             \
    SUM(bicgstab, bicgstab_half, 2)                                                                          \
    PRECONDITION(r, y)                                                                                       \
    PRODUCT(bicgstab, bicgstab_smooth, 3, y, z)                                                              \
    SUM(bicgstab, bicgstab_step, 3)
